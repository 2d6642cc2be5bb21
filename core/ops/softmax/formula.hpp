// The softmaxes as a row formula. The row kernels know an operation only by these members:
//
//   filler()                        the input's value in a slice's empty places
//   apply(slice, x, group)          the whole of it, where a group of threads holds a row
//   State                           what is known of a part of a row
//   merge(state, other)
//   absorb(slice, x, states)        takes a slice into the states of its rows
//   summary_of(state)               what is left to know, once the state is of a whole row
//   record(slice, summaries)        writes the rows' statistics, if the slice is their first
//   finish(slice, x, summaries)     writes a slice's results
//
// Where one score dominates, the sum of the weights is 1 and a little, and its logarithm is that
// little. So for log_softmax a state's sum leaves out the 1 of one maximum, and `log1p` ends it.
#pragma once

#include <cstdint>
#include <numbers>
#include <type_traits>

#include "core/math/softmax_state.hpp"
#include "core/patterns/rows/kernels/groups.hpp"
#include "core/patterns/rows/kernels/slice.hpp"
#include "core/patterns/rows/problem.hpp"

namespace quern::detail {

template <class Backend, class T, Fit Assumed>
class SoftmaxFormula {
  using Real = RealOf<T>;
  using Running = SoftmaxState<Backend, Real>;
  static constexpr bool fused = Assumed == Fit::general;

  /// Only this tells a row with nothing visible from one whose visible scores are all -inf.
  struct Masked : Running {
    Real visible = 0;  ///< positive if any score is
  };

 public:
  using Problem = SoftmaxProblem;
  using State = std::conditional_t<fused, Masked, Running>;

  /// A result is its score's weight, or for the logarithm its half's distance from `max`, times
  /// `factor` plus `shift`.
  struct Summary {
    Real max;
    Real factor;
    Real shift;
  };

  /// A lean kernel leaves the scores unscaled, and has the scale in the exponent's rate.
  explicit SoftmaxFormula(const Problem& problem)
      : scale_(static_cast<Real>(problem.scale)),
        scale_log2_(static_cast<Real>(2 * (fused ? 1 : problem.scale) * std::numbers::log2e)),
        gain_(static_cast<Real>(problem.dropout.gain)),
        drops_(problem.dropout.is_on()),
        logarithm_(problem.logarithm) {}

  QUERN_INLINE static T filler() { return static_cast<T>(-infinity<Real>); }

  template <class Slice, class Input, class Group>
  QUERN_INLINE void apply(const Slice& slice, const Input& x, const Group& group) const {
    State state[1];
    Real scores[Slice::size];
    read(slice, x, scores, state);
    slice.for_each([&](int i) { state->max = Backend::max(state->max, scores[i]); });
    state->max = half(group.first(state->max, Larger<Backend>{}));
    slice.for_each([&](int i) { scores[i] = half(scores[i]) - state->max; });
    if (logarithm_) {
      const auto term = [&](int i) { return ones_apart(weight_at(scores[i])); };
      state->sum = less_one(group.second(slice.add_up(term)));
      if constexpr (fused) {
        if (slice.problem().has(Problem::mask)) state->visible = group.largest(state->visible);
      }
    } else {
      state->sum = slice.add_up([&](int i) { return scores[i] = weight_at(scores[i]); });
      if constexpr (fused) {
        const auto [sum, visible] = group.second(TwoSums<Real>{state->sum, state->visible});
        state->sum = sum;
        state->visible = visible;
      } else {
        state->sum = group.second(state->sum);
      }
    }
    write(slice, scores, {summary_of(*state)});
  }

  QUERN_INLINE void merge(State& state, const State& other) const {
    merge_sums(state, other);
    if constexpr (fused) state.visible += other.visible;
  }

  template <class Slice, class Input>
  QUERN_INLINE void absorb(const Slice& slice, const Input& x, State (&states)[Slice::rows]) const {
    Real scores[Slice::size];
    read(slice, x, scores, states);
    Running parts[Slice::rows];
    slice.for_each([&](int i) {
      Real& largest = parts[Slice::row_of(i)].max;
      largest = Backend::max(largest, scores[i]);
    });
    QUERN_UNROLL
    for (Running& part : parts) part.max = half(part.max);
    const auto weight_in = [&](const auto& rows, int i) {
      return rows[Slice::row_of(i)].weight(half(scores[i]), scale_log2_);
    };

    if (logarithm_) {
      TwoSums<Real> sums[Slice::rows];
      slice.add_up_by_row(sums, [&](int i) { return ones_apart(weight_in(parts, i)); });
      QUERN_UNROLL
      for (int r = 0; r < Slice::rows; ++r)
        merge_sums(states[r], {parts[r].max, less_one(sums[r])});
    } else {
      QUERN_UNROLL
      for (int r = 0; r < Slice::rows; ++r) states[r].update_max(parts[r].max, scale_log2_);
      Real sums[Slice::rows];
      slice.add_up_by_row(sums, [&](int i) { return weight_in(states, i); });
      QUERN_UNROLL
      for (int r = 0; r < Slice::rows; ++r) states[r].sum += sums[r];
    }
  }

  QUERN_INLINE Summary summary_of(const State& state) const {
    Real sum = state.sum;
    if constexpr (fused) {
      if (state.visible == 0) sum = logarithm_ ? 0 : 1;
    }
    if (logarithm_) return {state.max, 2 * (fused ? 1 : scale_), -log1p(sum)};
    return {state.max, Backend::reciprocal(sum), 0};
  }

  template <class Slice>
  QUERN_INLINE static void record(const Slice& /*slice*/, const Summary (&/*rows*/)[Slice::rows]) {}

  template <class Slice, class Input>
  QUERN_INLINE void finish(const Slice& slice, const Input& x,
                           const Summary (&rows)[Slice::rows]) const {
    State unused[Slice::rows];
    Real scores[Slice::size];
    read(slice, x, scores, unused);
    slice.for_each([&](int i) { scores[i] = half(scores[i]) - rows[Slice::row_of(i)].max; });
    if (!logarithm_) slice.for_each([&](int i) { scores[i] = weight_at(scores[i]); });
    write(slice, scores, rows);
  }

 private:
  /// States are of half the scores, whose differences cannot overflow before the scale has shrunk
  /// them. The halving fuses with the subtraction.
  QUERN_INLINE static Real half(Real score) { return score * Real{0.5}; }

  QUERN_INLINE Real weight_at(Real distance) const {
    return Running{0}.weight(distance, scale_log2_);
  }

  /// A weight as a term of two sums: of the maxima's, which are 1, and of the others.
  QUERN_INLINE static TwoSums<Real> ones_apart(Real weight) {
    const Real one = weight == 1 ? 1 : 0;
    return {one, weight - one};
  }

  QUERN_INLINE static Real less_one(const TwoSums<Real>& sums) { return (sums.a - 1) + sums.b; }

  /// The logarithm of `1 + value`, corrected for the rounding of that sum.
  QUERN_INLINE static Real log1p(Real value) {
    const Real sum = 1 + value;
    return Backend::log(sum) + (value - (sum - 1)) * Backend::reciprocal(sum);
  }

  /// For the logarithm, the lesser of the two maxima is no longer left out. Its weight is the
  /// product of theirs, as the other's is 1.
  QUERN_INLINE void merge_sums(Running& state, const Running& other) const {
    const Real ours = state.update_max(other.max, scale_log2_);
    const Real theirs = state.weight(other.max, scale_log2_);
    state.sum += other.sum * theirs;
    if (logarithm_) state.sum += ours * theirs;
  }

  /// `scale * x + bias`, or -inf where the mask hides it.
  template <class Slice, class Input>
  QUERN_INLINE void read(const Slice& slice, const Input& x, Real (&scores)[Slice::size],
                         [[maybe_unused]] State (&states)[Slice::rows]) const {
    if constexpr (fused) {
      const Problem& problem = slice.problem();
      const auto all_visible = [&](int /*i*/, Index /*position*/, auto count) {
        return Pack<Flag, count.value>::filled({1});
      };
      const auto mask = problem.has(Problem::mask) ? slice.load(Problem::mask, Flag{0})
                                                   : slice.gather(Flag{0}, all_visible);
      const auto score = [&](int i, Real bias) {
        const bool visible = mask[i].bits() != 0;
        scores[i] = visible ? scale_ * Backend::widen(x[i]) + bias : -infinity<Real>;
        Real& any_visible = states[Slice::row_of(i)].visible;
        any_visible = visible ? 1 : any_visible;
      };
      if (problem.has(Problem::bias)) return slice.for_each_of(Problem::bias, score);
      slice.for_each([&](int i) { score(i, 0); });
    } else {
      slice.for_each([&](int i) { scores[i] = Backend::widen(x[i]); });
    }
  }

  template <class Slice>
  QUERN_INLINE void write(const Slice& slice, Real (&values)[Slice::size],
                          const Summary (&rows)[Slice::rows]) const {
    if constexpr (fused) {
      if (drops_) drop(slice, values);
    }
    slice.output([&](int i) {
      return values[i] * rows[Slice::row_of(i)].factor + rows[Slice::row_of(i)].shift;
    });
  }

  template <class Slice>
  QUERN_INLINE void drop(const Slice& slice, Real (&values)[Slice::size]) const {
    const DropoutDraw& dropout = slice.problem().dropout;
    const std::uint64_t offset = dropout.read_offset();
    slice.for_each_piece([&](int first, Index position, auto count) {
      dropout.draw<count.value>(offset, slice.offset(Problem::index, position),
                                slice.spacing(Problem::index),
                                [&](int i, bool kept) { values[first + i] *= kept ? gain_ : 0; });
    });
  }

  Real scale_;
  Real scale_log2_;
  Real gain_;
  bool drops_;
  bool logarithm_;
};

}  // namespace quern::detail
