#pragma once

#include <Kokkos_Core.hpp>

#include "bench/contest.hpp"
#include "bench/space.hpp"

namespace quern::bench {

template <class DataType, class Layout = Kokkos::LayoutRight>
using Unmanaged = Kokkos::View<DataType, Layout, Space, Kokkos::MemoryTraits<Kokkos::Unmanaged>>;

using Range = Kokkos::RangePolicy<Space, Kokkos::IndexType<Index>>;
using Teams = Kokkos::TeamPolicy<Space>;
using Team = Teams::member_type;

/// The View over a row-major tensor.
template <class DataType>
Unmanaged<DataType> view_of(const MutableTensorRef& tensor) {
  using View = Unmanaged<DataType>;
  Kokkos::LayoutRight layout;
  for (int dim = 0; dim < tensor.rank(); ++dim) layout.dimension[dim] = tensor.extent(dim);
  return View(static_cast<typename View::value_type*>(tensor.data()), layout);
}

/// The View over a matrix of any layout.
template <class T>
Unmanaged<T**, Kokkos::LayoutStride> matrix_of(const MutableTensorRef& tensor) {
  const Kokkos::LayoutStride layout(tensor.extent(0), tensor.stride(0), tensor.extent(1),
                                    tensor.stride(1));
  return Unmanaged<T**, Kokkos::LayoutStride>(static_cast<T*>(tensor.data()), layout);
}

}  // namespace quern::bench
