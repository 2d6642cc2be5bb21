// What quern reads off a Kokkos View's type, and the conversion to a tensor reference.
#pragma once

#include <optional>
#include <type_traits>

#include <Kokkos_Core.hpp>

#include <quern/detail/basic_tensor_ref.hpp>

namespace quern::detail {

/// Kokkos' 16-bit types count as what they are: `float` in a build that lacks them.
template <class T>
constexpr std::optional<ElementType> view_element_type() {
  using Bare = std::remove_cv_t<T>;
  if (sizeof(Bare) == 2 && std::is_same_v<Bare, Kokkos::Experimental::half_t>) {
    return ElementType::float16;
  }
  if (sizeof(Bare) == 2 && std::is_same_v<Bare, Kokkos::Experimental::bhalf_t>) {
    return ElementType::bfloat16;
  }
  return element_type_of<Bare>();
}

template <class MemorySpace>
constexpr Memory memory_of() {
  using Gpu = Kokkos::DefaultExecutionSpace;
  using Host = Kokkos::DefaultHostExecutionSpace;
  if (!Kokkos::SpaceAccessibility<Host, MemorySpace>::accessible) return Memory::device;
  const bool gpu_too =
      !std::is_same_v<Gpu, Host> && Kokkos::SpaceAccessibility<Gpu, MemorySpace>::accessible;
  return gpu_too ? Memory::shared : Memory::host;
}

template <class View>
struct ViewAdapter {
  static constexpr auto type = view_element_type<typename View::value_type>();
  static constexpr Memory memory = memory_of<typename View::memory_space>();
  static constexpr int rank = static_cast<int>(View::rank());
  static constexpr bool writable = !std::is_const_v<typename View::value_type>;

  template <class Void>
  static BasicTensorRef<Void> convert(const View& view) {
    static_assert(type.has_value(),
                  "quern: a View must hold double, float, float16 or bfloat16; bool for a mask; "
                  "or 32- or 64-bit integers for lengths");
    static_assert(writable || std::is_const_v<Void>, "quern: an output cannot be a const View");
    Dims extents;
    Dims strides;
    if constexpr (rank > 0) {
      for (int dim = 0; dim < rank; ++dim) {
        extents.push_back(static_cast<Index>(view.extent(dim)));
        strides.push_back(static_cast<Index>(view.stride(dim)));
      }
    }
    return {view.data(), *type, memory, extents, strides};
  }
};

}  // namespace quern::detail
