// How a fold's formula meets vectors: along one row, whose lanes merge at the end, or across rows
// with one in each lane.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "backends/openmp/simd/vector/blocks.hpp"
#include "backends/openmp/simd/vector/math.hpp"
#include "core/patterns/rows/fold.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real, class Formula>
class FoldLanes {
  using V = Lanes<Real>;
  using Ints = IntegersOf<V>;
  using State = typename Formula::State;

  template <int Size, class Read, class Offset>
  struct Batch {
    static constexpr int size = Size;

    HWY_INLINE V operator[](int i) const { return read(i); }

    Index first;
    const Read& read;
    const Offset& offset;
  };

 public:
  static constexpr int longest_batch = 8;

  /// Merges `count` contiguous elements into `total`. The first has the position `first`. Unless
  /// `ahead` is 0, it fetches what lies so many bytes from each vector.
  template <class T>
  HWY_INLINE static void absorb_along(State& total, const T* x, Index first, Index count,
                                      Index ahead) {
    constexpr int width = lanes<Real>;
    constexpr Index block = batches_of_a_block * longest_batch * width;
    const auto numbers = __builtin_bit_cast(Ints, hn::Iota(hn::RebindToSigned<Tag<Real>>(), 0));
    const auto offset = [&](int i) { return numbers + i * width; };

    // The vectors of a long row straddle no cache lines.
    const auto misplaced =
        static_cast<Index>(-reinterpret_cast<std::uintptr_t>(x) / sizeof(T) % width);
    Index begin = count < width ? count : count < 32 * width ? 0 : misplaced;
    if (begin > 0) {
      const V values = only(numbers < int(begin), load_up_to<Real>(x, count));
      absorb<1>(
          total, first, [&](int /*i*/) { return values; }, offset);
    }
    for (; count - begin > 2 * block; begin += block) {
      State state;
      absorb_fours(state, first + begin, width, offset, Dense<const T>{x + begin, width},
                   block / width, ahead);
      Formula::merge(total, state);
    }
    absorb_fours(total, first + begin, width, offset, Dense<const T>{x + begin, width},
                 (count - begin) / width, ahead);

    // The last few end with the row, and leave out the lanes that another has had.
    const auto loose = static_cast<int>((count - begin) % (4 * width));
    const auto shift = [&](int i) { return min(i * width, loose - width); };
    const auto read = [&](int i) {
      if (ahead != 0) prefetch<Cache::first>(x + count - loose + shift(i), ahead);
      return only(numbers >= i * width - shift(i), load_as<Real>(x + count - loose + shift(i)));
    };
    const auto shifted = [&](int i) { return numbers + shift(i); };
    if (loose > width) return absorb<4>(total, first + count - loose, read, shifted);
    if (loose > 0) absorb<1>(total, first + count - loose, read, shifted);
  }

  /// The same for `steps` vectors with a row in each lane.
  template <class T>
  HWY_INLINE static void absorb_across(State& state, Dense<const T> x, Index first, Index steps,
                                       Index ahead) {
    const auto offset = [&](int i) { return Ints{} + i; };
    absorb_fours(state, first, 1, offset, x, steps, ahead);
    for (Index step = steps & -4; step < steps; ++step)
      absorb<1>(
          state, first + step, [&](int /*i*/) { return lanes_of(load_as<Real>(x[step])); }, offset);
  }

  /// From a state along each row of some strands, which it spoils, to `totals` with a row in each
  /// lane. Each level merges the neighbouring lanes of two states at once.
  HWY_INLINE static void transpose(State* states, Index strands, State* totals) {
    constexpr Tag<Real> tag;
    constexpr int members = sizeof(State) / sizeof(V);
    for (Index count = strands * lanes<Real> / 2; count >= strands; count /= 2) {
      for (Index i = 0; i < count; ++i) {
        const auto* const two = reinterpret_cast<const std::byte*>(states + 2 * i);
        std::array<Vec<Real>, members> even;
        std::array<Vec<Real>, members> odd;
        HWY_UNROLL(4)
        for (int member = 0; member < members; ++member) {
          Vec<Real> low;
          Vec<Real> high;
          std::memcpy(&low.raw, two + member * sizeof(V), sizeof(V));
          std::memcpy(&high.raw, two + sizeof(State) + member * sizeof(V), sizeof(V));
          even[member] = hn::ConcatEven(tag, high, low);
          odd[member] = hn::ConcatOdd(tag, high, low);
        }
        auto both = __builtin_bit_cast(State, even);
        Formula::merge(both, __builtin_bit_cast(State, odd));
        (count == strands ? totals : states)[i] = both;
      }
    }
  }

 private:
  HWY_INLINE static V only(Ints where, Vec<Real> values) {
    return where ? lanes_of(values) : static_cast<Real>(Formula::filler);
  }

  template <int Size, class Read, class Offset>
  HWY_INLINE static void absorb(State& state, Index first, const Read& read, const Offset& offset) {
    Formula::absorb(state, Batch<Size, Read, Offset>{first, read, offset});
  }

  /// As many of `count` vectors as make whole fours. Their positions are `step` apart.
  template <class Offset, class T>
  HWY_INLINE static void absorb_fours(State& state, Index first, int step, const Offset& offset,
                                      Dense<const T> x, Index count, Index ahead) {
    const auto take = [&]<int Size>() {
      if (ahead != 0) {
        HWY_UNROLL(8)
        for (int i = 0; i < Size; ++i) prefetch<Cache::first>(x[i], ahead);
      }
      absorb<Size>(
          state, first, [&](int i) { return lanes_of(load_as<Real>(x[i])); }, offset);
      first += Size * step;
      x = x.from(Size);
    };
    for (Index n = count / longest_batch; n > 0; --n) take.template operator()<longest_batch>();
    if (count % longest_batch >= 4) take.template operator()<4>();
  }
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
