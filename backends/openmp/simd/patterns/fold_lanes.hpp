// How a fold's formula meets vectors: along one row, whose lanes merge at the end, or across rows
// with one in each lane.
#pragma once

#include <array>
#include <cstddef>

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

  template <int Size>
  struct Batch {
    static constexpr int size = Size;

    HWY_INLINE V operator[](int i) const { return values[i]; }
    HWY_INLINE Ints offset(int i) const { return of_lanes + i * step; }

    Index first;
    Ints of_lanes;
    int step;
    V values[Size];
  };

 public:
  static constexpr int longest_batch = 8;

  /// Merges `count` contiguous elements into `total`. The first has the position `first`.
  template <class T>
  HWY_INLINE static void absorb_along(State& total, const T* x, Index first, Index count) {
    constexpr Index block = batches_of_a_block * longest_batch * lanes<Real>;
    const auto numbers = __builtin_bit_cast(Ints, hn::Iota(hn::RebindToSigned<Tag<Real>>(), 0));
    const auto absorb = [&](State& state, Index begin, Index vectors) {
      absorb_steps(state, first + begin, numbers, lanes<Real>, vectors, [&](Index step) {
        prefetch<Cache::first>(x + begin + step * lanes<Real>, 2048);
        return load_as<Real>(x + begin + step * lanes<Real>);
      });
    };
    Index begin = 0;
    for (; count - begin > 2 * block; begin += block) {
      State state;
      absorb(state, begin, block / lanes<Real>);
      Formula::merge(total, state);
    }
    absorb(total, begin, (count - begin) / lanes<Real>);

    const Index loose = count % lanes<Real>;
    if (loose == 0) return;
    // The last vector overlaps the one before, if there is one.
    const Index start = max(count - lanes<Real>, 0);
    const V last = lanes_of(start > 0 ? load_as<Real>(x + start) : load_some<Real>(x, count));
    const auto is_new = start > 0 ? numbers >= int(lanes<Real> - loose) : numbers < int(loose);
    const V values = is_new ? last : static_cast<Real>(Formula::filler);
    Formula::absorb(total, Batch<1>{first + start, numbers, 0, {values}});
  }

  /// Takes `steps` vectors of rows into their state. `next` is as far from `x` as what to fetch.
  HWY_INLINE static void absorb_across(State& state, Dense<const Real> x, Index first, Index steps,
                                       Index next) {
    absorb_steps(state, first, Ints{}, 1, steps, [&](Index step) {
      prefetch(x[step], next);
      return load(x[step]);
    });
  }

  /// From a state along each of some rows, which it spoils, to one with a row in each lane. Each
  /// level merges neighbouring lanes of two states at once.
  HWY_INLINE static State transposed(State (&states)[lanes<Real>]) {
    using Members = std::array<Vec<Real>, sizeof(State) / sizeof(V)>;
    for (Index count = lanes<Real> / 2; count > 0; count /= 2) {
      for (Index i = 0; i < count; ++i) {
        const auto low = __builtin_bit_cast(Members, states[2 * i]);
        const auto high = __builtin_bit_cast(Members, states[2 * i + 1]);
        Members even;
        Members odd;
        for (std::size_t member = 0; member < low.size(); ++member) {
          even[member] = hn::ConcatEven(Tag<Real>(), high[member], low[member]);
          odd[member] = hn::ConcatOdd(Tag<Real>(), high[member], low[member]);
        }
        auto both = __builtin_bit_cast(State, even);
        Formula::merge(both, __builtin_bit_cast(State, odd));
        states[i] = both;
      }
    }
    return states[0];
  }

 private:
  template <class Read>
  HWY_INLINE static void absorb_steps(State& state, Index first, Ints of_lanes, int step,
                                      Index steps, const Read& read) {
    Index done = 0;
    const auto absorb = [&]<int Size>(Batch<Size> batch) {
      batch.first = first + done * step;
      batch.of_lanes = of_lanes;
      batch.step = step;
      HWY_UNROLL(8)
      for (int i = 0; i < Size; ++i) batch.values[i] = lanes_of(read(done + i));
      Formula::absorb(state, batch);
      done += Size;
    };
    while (done + longest_batch <= steps) absorb(Batch<longest_batch>{});
    if (done + longest_batch / 2 <= steps) absorb(Batch<longest_batch / 2>{});
    while (done < steps) absorb(Batch<1>{});
  }
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
