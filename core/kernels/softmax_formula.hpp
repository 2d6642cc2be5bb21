// The softmaxes as a row formula. The row kernels know an operation only by these members:
//
//   filler()                        the input's value in a slice's empty places
//   apply(slice, x, group)          the whole of it, where a group of threads holds a row
//   State                           what is known of a part of a row
//   merge(state, other)
//   absorb(slice, x, states)        takes a slice into the states of its rows
//   summary_of(state)               what is left to know, once the state is of a whole row
//   finish(slice, x, summaries)     writes a slice's results
#pragma once

#include <cstdint>
#include <numbers>
#include <type_traits>

#include "core/kernels/row_groups.hpp"
#include "core/kernels/row_slice.hpp"
#include "core/kernels/rows.hpp"
#include "core/kernels/softmax_state.hpp"

namespace quern::detail {

template <class Backend, class T, Fit Assumed>
class SoftmaxFormula {
  using Real = RealOf<T>;
  using Running = SoftmaxState<Backend, Real>;
  static constexpr bool fused = Assumed == Fit::any;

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
        rate_(static_cast<Real>(2 * (fused ? 1 : problem.scale) * std::numbers::log2e)),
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
    state->sum = slice.add_up([&](int i) {
      const Real weight = state->weight(half(scores[i]), rate_);
      scores[i] = logarithm_ ? half(scores[i]) - state->max : weight;
      return weight;
    });
    if constexpr (fused) {
      const auto [sum, visible] = group.second(TwoSums<Real>{state->sum, state->visible});
      state->sum = sum;
      state->visible = visible;
    } else {
      state->sum = group.second(state->sum);
    }
    write(slice, scores, {summary_of(*state)});
  }

  QUERN_INLINE void merge(State& state, const State& other) const {
    state.merge(other, rate_);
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
    for (int r = 0; r < Slice::rows; ++r) states[r].raise(half(parts[r].max), rate_);
    slice.for_each([&](int i) {
      parts[Slice::row_of(i)].sum += states[Slice::row_of(i)].weight(half(scores[i]), rate_);
    });
    QUERN_UNROLL
    for (int r = 0; r < Slice::rows; ++r) states[r].sum += parts[r].sum;
  }

  QUERN_INLINE Summary summary_of(const State& state) const {
    Real sum = state.sum;
    if constexpr (fused) {
      if (state.visible == 0) sum = 1;
    }
    if (logarithm_) return {state.max, 2 * (fused ? 1 : scale_), -Backend::log(sum)};
    return {state.max, Backend::reciprocal(sum), 0};
  }

  template <class Slice, class Input>
  QUERN_INLINE void finish(const Slice& slice, const Input& x,
                           const Summary (&rows)[Slice::rows]) const {
    State unused[Slice::rows];
    Real scores[Slice::size];
    read(slice, x, scores, unused);
    slice.for_each([&](int i) { scores[i] = half(scores[i]) - rows[Slice::row_of(i)].max; });
    if (!logarithm_)
      slice.for_each([&](int i) { scores[i] = Running{0}.weight(scores[i], rate_); });
    write(slice, scores, rows);
  }

 private:
  /// States are of half the scores, whose differences cannot overflow before the scale has shrunk
  /// them. The halving fuses with the subtraction.
  QUERN_INLINE static Real half(Real score) { return score * Real{0.5}; }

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
  Real rate_;
  Real gain_;
  bool drops_;
  bool logarithm_;
};

}  // namespace quern::detail
