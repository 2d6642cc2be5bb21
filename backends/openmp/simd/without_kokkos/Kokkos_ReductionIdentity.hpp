// Stands in for Kokkos' header, which for a GPU only that GPU's compiler takes.
#pragma once

// NOLINTBEGIN(readability-identifier-naming): Kokkos' names
namespace Kokkos {

template <class T>
struct reduction_identity;

}  // namespace Kokkos
// NOLINTEND(readability-identifier-naming)
