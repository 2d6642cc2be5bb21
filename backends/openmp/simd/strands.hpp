// The two ways in which rows that are being reduced lie in vectors. *Along*, a row of the block is
// one of them, and a reduction ends across a vector's lanes. *Across*, the block is transposed:
// each lane has a row of its own, and lanes never meet. Either way, a *strand* is the vectors that
// are reduced together, and the mathematics is written once, for strands.
#pragma once

#include <cmath>

#include "backends/openmp/simd/blocks.hpp"
#include "backends/openmp/simd/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real>
struct Strand {
  HWY_INLINE auto operator[](Index step) const { return load(data + step * stride); }

  template <class V>
  HWY_INLINE void set(Index step, V values) const {
    store(values, data + step * stride);
  }

  Real* data;
  Index stride;
};

template <class Real>
class Strands {
  using V = Vec<Real>;

 public:
  Strands(bool across, Index rows, Index length) : across_(across), rows_(rows), length_(length) {}

  bool across() const { return across_; }
  Index rows() const { return rows_; }
  Index length() const { return length_; }

  Index count() const { return across_ ? divide_up(rows_, lanes<Real>) : rows_; }
  Index steps() const { return across_ ? length_ : divide_up(length_, lanes<Real>); }

  /// A block of the rows as it lies in vectors.
  template <class Void>
  Block<Void> oriented(const Block<Void>& block) const {
    return across_ ? block.transposed() : block;
  }

  Dense<Real> in(Real* room) const { return {room, pitch_for<Real>(across_ ? rows_ : length_)}; }

  template <class T>
  HWY_INLINE Strand<T> of(Dense<T> block, Index strand) const {
    return across_ ? Strand<T>{block.data + strand * lanes<Real>, block.pitch}
                   : Strand<T>{block[strand], lanes<Real>};
  }

  /// Sets each vector of `to` to `function` of those of `from`.
  template <class Function, class... Blocks>
  HWY_INLINE void map(Dense<Real> to, const Function& function, Blocks... from) const {
    const Index height = across_ ? length_ : rows_;
    const Index width = across_ ? rows_ : length_;
    for (Index row = 0; row < height; ++row) {
      for (Index col = 0; col < width; col += lanes<Real>) {
        store(function(load(from[row] + col)...), to[row] + col);
      }
    }
  }

  /// Whether each strand's last vector has lanes beyond the end of its row.
  bool are_ragged() const { return !across_ && length_ % lanes<Real> != 0; }

  HWY_INLINE void fill_ragged_end(Strand<Real> strand, V filler) const {
    if (!are_ragged()) return;
    const auto within = hn::FirstN(Tag<Real>(), length_ % lanes<Real>);
    strand.set(steps() - 1, hn::IfThenElse(within, strand[steps() - 1], filler));
  }

  /// The sum of `term(step)` over each row of a strand, in all of that row's lanes.
  template <class Term>
  HWY_INLINE V sum(const Term& term) const {
    return total(fold(zeros<Real>(), term, [](V a, V b) { return a + b; }));
  }

  template <class T>
  HWY_INLINE V largest(Strand<T> strand) const {
    const V most = fold(
        splat(lowest_finite<Real>), [&](Index step) { return strand[step]; },
        [](V a, V b) { return Math::max(a, b); });
    return across_ ? most : hn::MaxOfLanes(Tag<Real>(), most);
  }

  HWY_INLINE V total(V parts) const { return across_ ? parts : hn::SumOfLanes(Tag<Real>(), parts); }

  /// Of a value for each row.
  V log(V values) const {
    const auto scalar = [](Real value) { return std::log(value); };
    return across_ ? lane_by_lane(values, scalar) : splat(scalar(hn::GetLane(values)));
  }

  /// Stores a strand's value for each row in a column that has all the rows.
  void record(V values, Index strand, const Sink& column) const {
    const Index first = across_ ? strand * lanes<Real> : strand;
    store_some(values, column.as<Real>(first * column.row_stride).data,
               across_ ? min(rows_ - first, lanes<Real>) : 1, column.row_stride);
  }

 private:
  /// In four chains, so that none waits for its last result.
  template <class Term, class Combine>
  HWY_INLINE V fold(V start, const Term& term, const Combine& combine) const {
    const Index end = steps();
    V chains[] = {start, start, start, start};
    Index step = 0;
    for (; step + 4 <= end; step += 4) {
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i) chains[i] = combine(chains[i], term(step + i));
    }
    for (; step < end; ++step) chains[3] = combine(chains[3], term(step));
    return combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
  }

  bool across_;
  Index rows_;
  Index length_;
};

/// Of values that still lack the factor `scale`.
template <class Real>
Vec<Real> log_sum_exp(const Strands<Real>& rows, const Weights<Real>& weights, double scale) {
  const Vec<Real> result =
      hn::MulAdd(weights.max, splat(static_cast<Real>(scale)), rows.log(weights.sum));
  return hn::IfThenElse(weights.sum == zeros<Real>(), splat(-infinity<Real>), result);
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
