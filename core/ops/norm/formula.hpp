// The norms as a row formula; softmax_formula.hpp says what that is. rms_norm is layer_norm with
// the mean held at zero. Values that are out of range, as normaliser.hpp has it, are read again.
#pragma once

#include <type_traits>

#include <Kokkos_Core.hpp>

#include "core/math/moments.hpp"
#include "core/math/normaliser.hpp"
#include "core/patterns/rows/kernels/groups.hpp"
#include "core/patterns/rows/kernels/slice.hpp"
#include "core/patterns/rows/problem.hpp"

namespace quern::detail {

template <class Backend, class T, Fit Assumed>
class NormFormula {
  using Real = RealOf<T>;

  /// A float holds the square of every float16, and any sum of those.
  static constexpr bool may_need_scale = !std::is_same_v<T, float16>;

 public:
  using Problem = NormProblem;
  using State = Moments<Backend, Real>;
  using Summary = NormSummary<Real>;

  explicit NormFormula(const Problem& problem)
      : normaliser_(problem),
        length_(static_cast<Real>(problem.along.extent)),
        per_element_(1 / max(length_, Real{1})),
        centred_(problem.centred) {}

  QUERN_INLINE static T filler() { return {}; }

  template <class Slice, class Input, class Group>
  QUERN_INLINE void apply(const Slice& slice, const Input& x, const Group& group) const {
    Real values[Slice::size];
    read(slice, x, values);
    const State state = measure_row(slice, values, 1, group);
    if (may_need_scale && group.any(!normaliser_.is_in_range(state))) [[unlikely]] {
      return apply_scaled(slice, values, group);
    }
    store_sum(slice, values);
    conclude(slice, values, state);
  }

  QUERN_INLINE static void merge(State& state, const State& other) { state.merge(other); }

  template <class Slice, class Input>
  QUERN_INLINE void absorb(const Slice& slice, const Input& x, State (&states)[Slice::rows]) const {
    Real values[Slice::size];
    read(slice, x, values);
    State parts[Slice::rows];
    measure_slice(slice, values, parts);
    bool in_range = true;
    QUERN_UNROLL
    for (const State& part : parts) in_range &= normaliser_.is_in_range(part);
    if (may_need_scale && !in_range) {
      Real scales[Slice::rows];
      find_magnitudes(slice, values, scales);
      QUERN_UNROLL
      for (Real& scale : scales) scale = normaliser_.scale_for(scale);
      read_scaled(slice, values, scales, false);
      measure_slice(slice, values, parts);
      QUERN_UNROLL
      for (int r = 0; r < Slice::rows; ++r) parts[r].scale = scales[r];
    }
    QUERN_UNROLL
    for (int r = 0; r < Slice::rows; ++r) states[r].merge(parts[r]);
  }

  QUERN_INLINE Summary summary_of(const State& state) const {
    return normaliser_.summary_of(state);
  }

  template <class Slice>
  QUERN_INLINE void record(const Slice& slice, const Summary (&rows)[Slice::rows]) const {
    slice.record(Problem::mean, [&](int r) { return normaliser_.mean_of(rows[r]); });
    slice.record(Problem::rstd, [&](int r) { return rows[r].rstd; });
  }

  template <class Slice, class Input>
  QUERN_INLINE void finish(const Slice& slice, const Input& x,
                           const Summary (&rows)[Slice::rows]) const {
    Real scales[Slice::rows];
    bool is_scaled = false;
    QUERN_UNROLL
    for (int r = 0; r < Slice::rows; ++r) {
      scales[r] = rows[r].scale;
      is_scaled |= scales[r] != 1;
    }
    Real values[Slice::size];
    if (may_need_scale && is_scaled) {
      read_scaled(slice, values, scales, true);
    } else {
      read(slice, x, values);
      store_sum(slice, values);
    }
    write(slice, values, rows);
  }

 private:
  /// This shares no code with the ordinary path, which would cost that one registers.
  template <class Slice, class Group>
  QUERN_INLINE void apply_scaled(const Slice& slice, Real (&values)[Slice::size],
                                 const Group& group) const {
    Real magnitude[1];
    find_magnitudes(slice, values, magnitude);
    const Real scale = normaliser_.scale_for(group.largest(*magnitude));
    read_scaled(slice, values, {scale}, true);
    conclude(slice, values, measure_row(slice, values, scale, group));
  }

  template <class Slice>
  QUERN_INLINE void conclude(const Slice& slice, Real (&values)[Slice::size],
                             const State& state) const {
    const Summary row[] = {summary_of(state)};
    write(slice, values, row);
    record(slice, row);
  }

  /// `x + residual`.
  template <class Slice, class Input>
  QUERN_INLINE static void read(const Slice& slice, const Input& x, Real (&values)[Slice::size]) {
    if (!slice.problem().has(Problem::residual)) {
      return slice.for_each([&](int i) { values[i] = Backend::widen(x[i]); });
    }
    const auto residual = slice.load(Problem::residual, T{});
    slice.for_each([&](int i) { values[i] = Backend::widen(x[i]) + Backend::widen(residual[i]); });
  }

  /// The sum may overwrite either of its terms, so this must follow their last reading.
  template <class Slice>
  QUERN_INLINE static void store_sum(const Slice& slice, const Real (&values)[Slice::size]) {
    if (!slice.problem().has(Problem::sum)) return;
    slice.template store<T>(Problem::sum, [&](int i) { return values[i]; });
  }

  /// `(x + residual) * scale`, piece by piece so as to need few registers. The `last` reading
  /// stores the sum.
  template <class Slice>
  QUERN_INLINE static void read_scaled(const Slice& slice, Real (&values)[Slice::size],
                                       const Real (&scales)[Slice::rows], bool last) {
    const Problem& problem = slice.problem();
    slice.for_each([&](int i) { values[i] = 0; });
    if (!slice.is_real()) return;
    slice.for_each_piece([&](int first, auto position, auto count) {
      const auto x = slice.template load_piece<T, count.value>(Problem::x, position);
      const auto residual =
          problem.has(Problem::residual)
              ? slice.template load_piece<T, count.value>(Problem::residual, position)
              : Pack<T, count.value>::filled({});
      QUERN_UNROLL
      for (int i = 0; i < count.value; ++i) {
        values[first + i] = Scales<Real>::sum(Backend::widen(x[i]), Backend::widen(residual[i]),
                                              scales[Slice::row_of(i)]);
      }
      if (!last || !problem.has(Problem::sum)) return;
      slice.store_piece(Problem::sum, position, narrow<Backend, T, count.value>([&](int i) {
                          return Backend::widen(x[i]) + Backend::widen(residual[i]);
                        }));
    });
  }

  template <class Slice>
  QUERN_INLINE static void find_magnitudes(const Slice& slice, const Real (&values)[Slice::size],
                                           Real (&magnitudes)[Slice::rows]) {
    QUERN_UNROLL
    for (Real& magnitude : magnitudes) magnitude = 0;
    slice.for_each([&](int i) {
      Real& magnitude = magnitudes[Slice::row_of(i)];
      magnitude = Backend::max(magnitude, Kokkos::fabs(values[i]));
    });
  }

  /// The moments of the row that `group` holds.
  template <class Slice, class Group>
  QUERN_INLINE State measure_row(const Slice& slice, const Real (&values)[Slice::size], Real scale,
                                 const Group& group) const {
    const auto value = [&](int i) { return values[i]; };
    const Real anchor = centred_ ? group.first(slice.add_up(value), Add{}) * per_element_ : 0;
    const auto sums =
        slice.add_up([&](int i) { return deviation_of(values[i], slice.has(i) ? anchor : 0); });
    return state_of(anchor, length_, group.second(sums), scale);
  }

  /// The moments of each row's part in `slice`, at a scale of 1.
  template <class Slice>
  QUERN_INLINE void measure_slice(const Slice& slice, const Real (&values)[Slice::size],
                                  State (&parts)[Slice::rows]) const {
    int count = 0;
    slice.for_each([&](int i) { count += Slice::row_of(i) == 0 && slice.has(i) ? 1 : 0; });
    Real anchors[Slice::rows];
    slice.add_up_by_row(anchors, [&](int i) { return values[i]; });
    QUERN_UNROLL
    for (Real& anchor : anchors) anchor = centred_ ? State::share(anchor, Real(count)) : 0;

    TwoSums<Real> sums[Slice::rows];
    slice.add_up_by_row(sums, [&](int i) {
      return deviation_of(values[i], slice.has(i) ? anchors[Slice::row_of(i)] : 0);
    });
    QUERN_UNROLL
    for (int r = 0; r < Slice::rows; ++r) parts[r] = state_of(anchors[r], Real(count), sums[r], 1);
  }

  /// The difference of `value` from `anchor`, and its square.
  QUERN_INLINE static TwoSums<Real> deviation_of(Real value, Real anchor) {
    const Real deviation = value - anchor;
    return {deviation, deviation * deviation};
  }

  QUERN_INLINE State state_of(Real anchor, Real count, const TwoSums<Real>& sums,
                              Real scale) const {
    return State::around(anchor, count, centred_ ? sums.a : 0, sums.b, scale);
  }

  /// `values` have their rows' scales.
  template <class Slice>
  QUERN_INLINE void write(const Slice& slice, Real (&values)[Slice::size],
                          const Summary (&rows)[Slice::rows]) const {
    const Problem& problem = slice.problem();
    const auto normalised = [&](int i) {
      const Summary& row = rows[Slice::row_of(i)];
      return (values[i] - row.anchor) * row.factor + row.shift;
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
  }

  Normaliser<Backend, Real> normaliser_;
  Real length_;
  Real per_element_;
  bool centred_;
};

}  // namespace quern::detail
