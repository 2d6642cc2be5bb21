#include "bench/ring.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>

#include <quern/detail/execution.hpp>

#include "backends/serial/elements.hpp"
#include "bench/views.hpp"
#include "core/base/numbers.hpp"

namespace quern::bench {

/// Uniform in [-1, 1), from a hash of the position.
template <class T>
void fill_randomly(T* data, Index count) {
  Kokkos::parallel_for(
      "bench::fill", Range(0, count), KOKKOS_LAMBDA(Index i) {
        auto bits = static_cast<std::uint64_t>(i + 1);
        for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 29) * 0x9e3779b97f4a7c15;
        data[i] = static_cast<T>(static_cast<double>(bits >> 11) * 0x1p-52 - 1);
      });
}

struct PlainLayout {
  Index extents[max_rank];
  Index strides[max_rank];
};

/// The elements of `tensor` in row-major order.
template <class T>
void gather(const TensorRef& tensor, T* dense) {
  PlainLayout layout{};
  std::ranges::copy(tensor.extents(), layout.extents);
  std::ranges::copy(tensor.strides(), layout.strides);
  const int rank = tensor.rank();
  const auto* data = static_cast<const T*>(tensor.data());
  Kokkos::parallel_for(
      "bench::gather", Range(0, tensor.size()), KOKKOS_LAMBDA(Index i) {
        Index offset = 0;
        Index rest = i;
        for (int dim = rank - 1; dim >= 0; --dim) {
          offset += rest % layout.extents[dim] * layout.strides[dim];
          rest /= layout.extents[dim];
        }
        dense[i] = data[offset];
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

/// Sets every bit, which is NaN in every type.
void poison(std::byte* first, std::byte* last) {
  using Word = std::uint64_t;
  const Unmanaged<Word*> words(reinterpret_cast<Word*>(first), (last - first) / sizeof(Word));
  Kokkos::deep_copy(words, ~Word{0});
}

/// The norm of the difference over the norm of `expected`.
double relative_error(const TensorRef& actual, const TensorRef& expected) {
  using namespace detail::serial;
  Wide difference = 0;
  Wide norm = 0;
  for_each_index(expected.extents(), [&](const Dims& index) {
    const Wide wanted = read(expected, offset_of(expected, index));
    const Wide error = read(actual, offset_of(actual, index)) - wanted;
    difference += error * error;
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

/// Dense copies of tensors, on the host.
struct Ring::HostCopies {
  explicit HostCopies(const Tensors& originals) {
    for (const TensorRef original : originals) {
      const Kokkos::View<std::byte*, Space> dense("bench::sample",
                                                  original.size() * size_of(original.type()));
      detail::with_type(original.type(),
                        [&]<class T>() { gather(original, reinterpret_cast<T*>(dense.data())); });
      storage.push_back(Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), dense));
      tensors.emplace_back(storage.back().data(), original.type(), Memory::host, original.extents(),
                           detail::row_major_strides(original.extents()));
    }
    Space().fence();
  }

  std::vector<Kokkos::View<std::byte*, Kokkos::HostSpace>> storage;
  Tensors tensors;
};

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
    Tensors& tensors = sets_.emplace_back();
    for (const Shape& shape : contest.shapes) {
      tensors.emplace_back(bytes_.data() + set * set_bytes + starts_[tensors.size()], contest.type,
                           detail::memory_reached_by<Space>, shape.extents, strides_of(shape));
    }
  }
}

bool Ring::is_right(const Contest& contest, const Call& call) const {
  if (!contest.reads_output)
    poison(bytes_.data() + starts_.end()[-2], bytes_.data() + starts_.back());
  const Tensors sample = contest.sample(sets_.front());
  if (!expected_ || contest.reads_output) {
    expected_ = std::make_shared<HostCopies>(sample);
    contest.reference(expected_->tensors);
  }
  call(sets_.front());
  const HostCopies actual(Tensors{sample.back()});
  return relative_error(actual.tensors.back(), expected_->tensors.back()) <=
         tolerance(contest.type);
}

}  // namespace quern::bench
