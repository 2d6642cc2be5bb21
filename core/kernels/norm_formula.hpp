// The norms as a row formula; softmax_formula.hpp says what that is. rms_norm is layer_norm with
// the mean held at zero.
#pragma once

#include "core/kernels/moments.hpp"
#include "core/kernels/row_groups.hpp"
#include "core/kernels/row_slice.hpp"
#include "core/kernels/rows.hpp"

namespace quern::detail {

template <class Backend, class T, Fit Assumed>
class NormFormula {
  using Real = RealOf<T>;

 public:
  using Problem = NormProblem;
  using State = Moments<Backend, Real>;

  struct Summary {
    Real anchor;
    Real offset;
    Real rstd;
  };

  explicit NormFormula(const Problem& problem)
      : length_(static_cast<Real>(problem.along.extent)),
        per_element_(length_ > 0 ? 1 / length_ : not_a_number<Real>),
        eps_(static_cast<Real>(problem.eps)),
        centred_(problem.centred) {}

  QUERN_INLINE static T filler() { return {}; }

  template <class Slice, class Input, class Group>
  QUERN_INLINE void apply(const Slice& slice, const Input& x, const Group& group) const {
    Real values[Slice::size];
    read(slice, x, values, true);
    const auto value = [&](int i) { return values[i]; };
    const Real anchor = centred_ ? group.first(slice.add_up(value), Add{}) * per_element_ : 0;
    const auto sums =
        slice.add_up([&](int i) { return deviate(values[i], slice.has(i) ? anchor : 0); });
    write(slice, values, {summary_of(state_of(anchor, length_, group.second(sums)))});
  }

  QUERN_INLINE static void merge(State& state, const State& other) { state.merge(other); }

  template <class Slice, class Input>
  QUERN_INLINE void absorb(const Slice& slice, const Input& x, State (&states)[Slice::rows]) const {
    Real values[Slice::size];
    read(slice, x, values, false);
    int count = 0;
    Real anchors[Slice::rows] = {};
    slice.for_each([&](int i) {
      anchors[Slice::row_of(i)] += values[i];
      if (Slice::row_of(i) == 0 && slice.has(i)) ++count;
    });
    QUERN_UNROLL
    for (Real& anchor : anchors) anchor = centred_ ? State::share(anchor, Real(count)) : 0;

    TwoSums<Real> sums[Slice::rows] = {};
    slice.for_each([&](int i) {
      const int r = Slice::row_of(i);
      sums[r] = sums[r] + deviate(values[i], slice.has(i) ? anchors[r] : 0);
    });
    QUERN_UNROLL
    for (int r = 0; r < Slice::rows; ++r) {
      states[r].merge(state_of(anchors[r], Real(count), sums[r]));
    }
  }

  QUERN_INLINE Summary summary_of(const State& state) const {
    return {state.anchor, state.offset, Backend::rsqrt(state.squares * per_element_ + eps_)};
  }

  template <class Slice, class Input>
  QUERN_INLINE void finish(const Slice& slice, const Input& x,
                           const Summary (&rows)[Slice::rows]) const {
    Real values[Slice::size];
    read(slice, x, values, true);
    slice.for_each([&](int i) { values[i] -= rows[Slice::row_of(i)].anchor; });
    write(slice, values, rows);
  }

 private:
  /// `x + residual`. The sum may overwrite either, so only the `last` reading stores it.
  template <class Slice, class Input>
  QUERN_INLINE static void read(const Slice& slice, const Input& x, Real (&values)[Slice::size],
                                bool last) {
    const Problem& problem = slice.problem();
    if (!problem.has(Problem::residual)) {
      return slice.for_each([&](int i) { values[i] = Backend::widen(x[i]); });
    }
    const auto residual = slice.load(Problem::residual, T{});
    slice.for_each([&](int i) { values[i] = Backend::widen(x[i]) + Backend::widen(residual[i]); });
    if (last && problem.has(Problem::sum)) {
      slice.template store<T>(Problem::sum, [&](int i) { return values[i]; });
    }
  }

  /// Leaves `value` as its difference from `anchor`, and returns that and its square.
  QUERN_INLINE static TwoSums<Real> deviate(Real& value, Real anchor) {
    value -= anchor;
    return {value, value * value};
  }

  QUERN_INLINE State state_of(Real anchor, Real count, const TwoSums<Real>& sums) const {
    return State::around(anchor, count, centred_ ? sums.a : 0, sums.b);
  }

  /// `values` are differences from the anchors.
  template <class Slice>
  QUERN_INLINE void write(const Slice& slice, Real (&values)[Slice::size],
                          const Summary (&rows)[Slice::rows]) const {
    const Problem& problem = slice.problem();
    const auto normalised = [&](int i) {
      const Summary& row = rows[Slice::row_of(i)];
      return (values[i] - row.offset) * row.rstd;
    };
    if (problem.has(Problem::weight)) {
      slice.for_each_of(Problem::weight, [&](int i, Real w) { values[i] = normalised(i) * w; });
    } else {
      slice.for_each([&](int i) { values[i] = normalised(i); });
    }
    if (problem.has(Problem::bias)) {
      slice.for_each_of(Problem::bias, [&](int i, Real bias) { values[i] += bias; });
    }
    slice.output([&](int i) { return values[i]; });

    slice.record(Problem::mean, [&](int r) {
      return length_ > 0 ? rows[r].anchor + rows[r].offset : not_a_number<Real>;
    });
    slice.record(Problem::rstd, [&](int r) { return rows[r].rstd; });
  }

  Real length_;
  Real per_element_;
  Real eps_;
  bool centred_;
};

}  // namespace quern::detail
