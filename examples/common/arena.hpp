// Tensors of a type that is chosen at run time, for the best execution space that quern has.
#pragma once

#include <cstddef>
#include <functional>
#include <numeric>
#include <tuple>
#include <vector>

#include <Kokkos_Core.hpp>

#include <quern/quern.hpp>

namespace examples {

using Space = std::tuple_element_t<0, quern::WithSpaces<std::tuple>>;

template <class T>
using Vector = Kokkos::View<T*, Space>;

using Input = quern::TensorRef;
using Output = quern::MutableTensorRef;

/// `bytes` as a row-major tensor.
inline Output as_tensor(const Vector<char>& bytes, quern::ElementType type,
                        const quern::Dims& extents) {
  constexpr bool on_host = Kokkos::SpaceAccessibility<Space, Kokkos::HostSpace>::accessible;
  const Output flat(bytes.data(), type, on_host ? quern::Memory::host : quern::Memory::device,
                    {bytes.size() / quern::size_of(type)}, {1});
  return quern::reshaped(flat, extents);
}

template <class T>
void upload(const std::vector<T>& values, const Vector<T>& to) {
  Kokkos::deep_copy(to, Kokkos::View<const T*, Kokkos::HostSpace>(values.data(), values.size()));
}

template <class T>
std::vector<T> download(const Vector<T>& from) {
  std::vector<T> values(from.size());
  Kokkos::deep_copy(Kokkos::View<T*, Kokkos::HostSpace>(values.data(), values.size()), from);
  return values;
}

/// Owns tensors of one type. References to them last as long as it does.
class Arena {
 public:
  explicit Arena(quern::ElementType type) : type_(type) {}

  Output zeros(const quern::Dims& extents) {
    const quern::Index bytes = std::accumulate(
        extents.begin(), extents.end(), quern::Index{quern::size_of(type_)}, std::multiplies());
    return as_tensor(blocks_.emplace_back("examples::arena", bytes), type_, extents);
  }

 private:
  quern::ElementType type_;
  std::vector<Vector<char>> blocks_;
};

}  // namespace examples
