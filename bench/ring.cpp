#include "bench/ring.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>

#include <quern/detail/execution.hpp>

#include "backends/serial/elements.hpp"
#include "core/kernels/numbers.hpp"

namespace quern::bench {

/// Uniform in [-1, 1), from a hash of the position.
template <class T>
void fill_randomly(T* data, Index count) {
  Kokkos::parallel_for(
      "bench::fill", Kokkos::RangePolicy<Space, Kokkos::IndexType<Index>>(0, count),
      KOKKOS_LAMBDA(Index i) {
        auto bits = static_cast<std::uint64_t>(i + 1);
        for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 29) * 0x9e3779b97f4a7c15;
        data[i] = static_cast<T>(static_cast<double>(bits >> 11) * 0x1p-52 - 1);
      });
}

namespace {

/// Several times the last-level cache of common processors.
constexpr Index ring_bytes = Index{on_gpu ? 512 : 256} << 20;

Dims strides_of(const Shape& shape) {
  if (!shape.column_major) return detail::row_major_strides(shape.extents);
  Dims strides;
  Index stride = 1;
  for (const Index extent : shape.extents)
    strides.push_back(std::exchange(stride, stride * extent));
  return strides;
}

/// The norm of the difference over the norm of `expected`.
double relative_error(const TensorRef& actual, const TensorRef& expected) {
  using namespace detail::serial;
  Wide difference = 0;
  Wide norm = 0;
  for_each_index(expected.extents(), [&](const Dims& index) {
    const Wide wanted = read(expected, offset_of(expected, index));
    difference += std::pow(read(actual, offset_of(actual, index)) - wanted, 2);
    norm += wanted * wanted;
  });
  return static_cast<double>(std::sqrt(difference / norm));
}

/// Two roundings to the type, and the drift of a sum of some thousand terms.
double tolerance(ElementType type) {
  return detail::with_type(type, [=]<class T>() -> double {
    return 2 * std::numeric_limits<T>::epsilon() +
           128 * std::numeric_limits<detail::RealOf<T>>::epsilon();
  });
}

}  // namespace

Ring::Ring(const Contest& contest) : starts_{0} {
  constexpr Index alignment = 512;
  for (const Shape& shape : contest.shapes) {
    Index bytes = size_of(contest.type);
    for (const Index extent : shape.extents) bytes *= extent;
    starts_.push_back(starts_.back() + detail::divide_up(bytes, alignment) * alignment);
  }
  const Index set_bytes = starts_.back();
  const Index count = detail::divide_up(ring_bytes, set_bytes);
  bytes_ = Bytes(Kokkos::view_alloc("bench::ring", Kokkos::WithoutInitializing), count * set_bytes);
  detail::with_type(contest.type, [&]<class T>() {
    fill_randomly(reinterpret_cast<T*>(bytes_.data()),
                  static_cast<Index>(bytes_.size() / sizeof(T)));
  });
  for (Index set = 0; set < count; ++set) {
    sets_.push_back(
        tensors_at(contest, bytes_.data() + set * set_bytes, detail::memory_reached_by<Space>));
  }
}

Tensors Ring::tensors_at(const Contest& contest, std::byte* base, Memory memory) const {
  Tensors tensors;
  for (const Shape& shape : contest.shapes) {
    tensors.emplace_back(base + starts_[tensors.size()], contest.type, memory, shape.extents,
                         strides_of(shape));
  }
  return tensors;
}

bool Ring::is_right(const Contest& contest, const Call& call) const {
  const auto set = Kokkos::subview(bytes_, std::pair{Index{0}, starts_.back()});
  const auto output = Kokkos::subview(bytes_, std::pair{starts_.end()[-2], starts_.back()});
  if (!contest.reads_output) Kokkos::deep_copy(output, std::byte{0xff});  // NaN in every type

  const auto on_host = [&] {
    auto copy = Kokkos::create_mirror(Kokkos::WithoutInitializing, Kokkos::HostSpace(), set);
    Kokkos::deep_copy(copy, set);
    return std::pair{copy, contest.sample(tensors_at(contest, copy.data(), Memory::host))};
  };
  const auto expected = on_host();
  contest.reference(expected.second);
  call(sets_.front());
  const auto actual = on_host();
  return relative_error(actual.second.back(), expected.second.back()) <= tolerance(contest.type);
}

}  // namespace quern::bench
