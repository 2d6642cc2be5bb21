// The two ways in which rows that are being reduced lie in vectors. *Along*, a row of the block is
// one of them, and a reduction ends across a vector's lanes. *Across*, the block is transposed:
// each lane has a row of its own, and lanes never meet. Either way, a *strand* is the vectors that
// are reduced together, and formulas see only strands.
#pragma once

#include <type_traits>

#include "backends/openmp/simd/vector/blocks.hpp"
#include "backends/openmp/simd/vector/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// The step of a strand at which its row ends within a vector. Other steps are just their numbers.
struct RaggedStep {
  operator Index() const { return number; }

  Index number;
  Index count;  ///< of the lanes that the row has
};

template <class T>
struct Strand {
  using Real = std::remove_const_t<T>;
  using V = Lanes<Real>;

  HWY_INLINE V operator[](Index step) const { return lanes_of(load(data + step * stride)); }
  HWY_INLINE V operator[](RaggedStep step) const {
    return lanes_of(load_some<Real>(data + step * stride, step.count));
  }

  HWY_INLINE void set(Index step, V values) const {
    store(vector_of(values), data + step * stride);
  }
  HWY_INLINE void set(RaggedStep step, V values) const {
    store_some(vector_of(values), data + step * stride, step.count);
  }

  T* data;
  Index stride;
};

template <class Real>
class Strands {
  using V = Lanes<Real>;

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

  /// Whether strands can run through an oriented block where it lies.
  template <class Void>
  bool reach(const Block<Void>& block) const {
    return block.template holds<Real>() && block.col_stride == 1 &&
           (!across_ || rows_ % lanes<Real> == 0);
  }

  /// A block of the rows, where it lies or else in `room`.
  Dense<const Real> view(const Source& rows, Real* room) const {
    const Source block = oriented(rows);
    if (reach(block)) return {static_cast<const Real*>(block.data), block.row_stride};
    return QUERN_SIMD_TARGET::view(block, in(room));
  }

  template <class Visit>
  HWY_INLINE void for_each_step(const Visit& visit) const {
    const Index end = whole_steps();
    HWY_UNROLL(2)
    for (Index step = 0; step < end; ++step) visit(step);
    if (end < steps()) visit(RaggedStep{end, length_ % lanes<Real>});
  }

  /// The rows that the block has in memory, as strands.
  Strands lines() const {
    return {false, across_ ? length_ : rows_, across_ ? in_whole_vectors<Real>(rows_) : length_};
  }

  /// Sets each vector of `to` to `function` of those of `from`.
  template <class Function, class... Blocks>
  HWY_INLINE void map(Dense<Real> to, const Function& function, Blocks... from) const {
    const Strands all = lines();
    for (Index line = 0; line < all.count(); ++line) {
      all.for_each_step(
          [&](auto step) { all.of(to, line).set(step, function(all.of(from, line)[step]...)); });
    }
  }

  /// The sum of `term(step)`, a vector or two, over each row of a strand, in all of that row's
  /// lanes.
  template <class Term>
  HWY_INLINE auto sum(const Term& term) const {
    using Sums = decltype(term(Index{}));
    const Sums parts = fold(Sums{}, term, [&](Sums a, Sums b) { return a + b; });
    return across_ ? parts : add_lanes(parts);
  }

  template <class Term>
  HWY_INLINE V max(const Term& term) const {
    const V most =
        fold(spread<V>(lowest_finite<Real>), term, [&](V a, V b) { return Math::max(a, b); });
    return across_ ? most : lanes_of(hn::MaxOfLanes(Tag<Real>(), vector_of(most)));
  }

  /// The sum of `term(strand)` over all the rows, when they lie across.
  template <class Term>
  HWY_INLINE Real sum_over_rows(const Term& term) const {
    V sums = V{};
    for (Index strand = 0; strand < count(); ++strand)
      sums += first_lanes(min(rows_ - strand * lanes<Real>, lanes<Real>), term(strand), V{});
    return add_lanes(sums)[0];
  }

  /// Stores a strand's value for each row in a column that has all the rows.
  void record(V values, Index strand, const Sink& column) const {
    const Index first = across_ ? strand * lanes<Real> : strand;
    store_some(vector_of(values), column.as<Real>(first * column.row_stride).data,
               across_ ? min(rows_ - first, lanes<Real>) : 1, column.row_stride);
  }

 private:
  HWY_INLINE static V first_lanes(Index count, V values, V others) {
    return lanes_of(
        hn::IfThenElse(hn::FirstN(Tag<Real>(), count), vector_of(values), vector_of(others)));
  }
  HWY_INLINE static TwoSums<V> first_lanes(Index count, TwoSums<V> sums, TwoSums<V> others) {
    return {first_lanes(count, sums.a, others.a), first_lanes(count, sums.b, others.b)};
  }

  HWY_INLINE static V add_lanes(V parts) {
    return lanes_of(hn::SumOfLanes(Tag<Real>(), vector_of(parts)));
  }
  HWY_INLINE static TwoSums<V> add_lanes(TwoSums<V> parts) {
    return {add_lanes(parts.a), add_lanes(parts.b)};
  }

  Index whole_steps() const { return across_ ? length_ : length_ / lanes<Real>; }

  /// In four chains, so that none waits for its last result, and in blocks, as a long chain of
  /// sums would drift.
  template <class Value, class Term, class Combine>
  HWY_INLINE Value fold(Value start, const Term& term, const Combine& combine) const {
    constexpr Index steps_of_a_block = 256;
    const Index end = whole_steps();
    Value blocks = start;
    Index step = 0;
    while (step + 4 <= end) {
      Value chains[] = {start, start, start, start};
      for (const Index last = min(step + steps_of_a_block, end) - 4; step <= last; step += 4) {
        HWY_UNROLL(4)
        for (int i = 0; i < 4; ++i) chains[i] = combine(chains[i], term(step + i));
      }
      blocks =
          combine(blocks, combine(combine(chains[0], chains[1]), combine(chains[2], chains[3])));
    }
    Value rest = start;
    for (; step < end; ++step) rest = combine(rest, term(step));
    if (end < steps()) {
      const RaggedStep last{end, length_ % lanes<Real>};
      rest = combine(rest, first_lanes(last.count, term(last), start));
    }
    return combine(blocks, rest);
  }

  bool across_;
  Index rows_;
  Index length_;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
