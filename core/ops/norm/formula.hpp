// The norms over rows. With `s = x + residual`,
//
//   y = (s - mean(s)) / sqrt(variance(s) + eps) * weight + bias
//
// and rms_norm holds the mean at zero. A part's moments come from two passes over its registers or
// cache, and merge as in Welford's algorithm. Values that are out of range, as normaliser.hpp has
// it, are read again and scaled.
#pragma once

#include <type_traits>

#include "core/math/normaliser.hpp"
#include "core/patterns/rows/formula.hpp"
#include "core/patterns/rows/problem.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

template <class Math, class V>
class NormFormula;

struct NormProblem : Rows<4, 4> {
  static constexpr int residual = 1;
  static constexpr int weight = 2;
  static constexpr int bias = 3;
  static constexpr int sum = 4;
  static constexpr int mean = 5;
  static constexpr int rstd = 6;
  using Streams = TensorSet<x, residual, sum, y>;
  using Parameters = TensorSet<weight, bias>;
  using MayBeFloat = Parameters;

  template <class Math, class V, bool General>
  using Formula = NormFormula<Math, V>;

  bool centred;
  double eps;
};

/// The arguments must have passed their checks.
NormProblem norm_rows(const TensorRef& x, const TensorRef& y, const NormOptions& options,
                      bool centred);

template <class Math, class V>
class NormFormula {
  using Problem = NormProblem;

  /// A float holds the square of every float16, and any sum of those.
  template <class Part>
  static constexpr bool may_need_scale =
      !std::is_same_v<typename Part::Element, float16> || Part::adds_in_chains;

 public:
  using State = Moments<Math, V>;
  using Summary = NormSummary<V>;

  explicit NormFormula(const Problem& problem)
      : normaliser_(problem.along.extent, problem.eps), centred_(problem.centred) {}

  template <class Part>
  QUERN_INLINE void apply(const Part& part) const {
    const auto values = read(part);
    bool will_do = true;
    const auto summaries = part.per_row([&](const auto& row) {
      const State moments = measure(row, values, spread<V>(1));
      will_do &= is_sound<Part>(moments);
      return summary_of(moments);
    });
    if (may_need_scale<Part> && part.any(!will_do)) [[unlikely]] {
      return apply_scaled(part, values);
    }
    store_sum(part, values);
    write(part, values, summaries);
    record(part, summaries);
  }

  template <class Part>
  QUERN_INLINE void absorb(const Part& part, State* states) const {
    const auto values = read(part);
    bool will_do = true;
    auto parts = part.per_row([&](const auto& row) {
      const State moments = measure(row, values, spread<V>(1));
      will_do &= is_sound<Part>(moments);
      return moments;
    });
    if (may_need_scale<Part> && !will_do) [[unlikely]] {
      const auto scales = scales_for(part, values);
      const auto scaled = read_scaled(part, scales, no_tensor);
      parts = part.per_row(
          [&](const auto& row) { return measure_with_care<Part>(row, scaled, scales[row.index]); });
    }
    part.for_each_row([&](const auto& row) { states[row.index].merge(parts[row.index]); });
  }

  QUERN_INLINE static void merge(State& state, const State& other) { state.merge(other); }

  QUERN_INLINE Summary summary_of(const State& state) const {
    return normaliser_.summary_of(state);
  }

  template <class Part, class Summaries>
  QUERN_INLINE void record(const Part& part, const Summaries& summaries) const {
    part.record(Problem::mean, summaries,
                [&](const Summary& row) { return normaliser_.mean_of(row); });
    part.record(Problem::rstd, summaries, [&](const Summary& row) { return row.rstd; });
  }

  template <class Part>
  QUERN_INLINE void finish(const Part& part, const Summary* summaries) const {
    bool is_scaled = false;
    const auto scales = part.per_row([&](const auto& row) {
      is_scaled |= Math::somewhere(summaries[row.index].scale != 1);
      return summaries[row.index].scale;
    });
    const auto read_and_store_sum = [&] {
      if (may_need_scale<Part> && is_scaled) [[unlikely]] {
        return read_scaled(part, scales, Problem::sum);
      }
      const auto values = read(part);
      store_sum(part, values);
      return values;
    };
    write(part, read_and_store_sum(), summaries);
  }

 private:
  template <class Part>
  QUERN_INLINE bool is_sound(const State& moments) const {
    return normaliser_.is_in_range(moments) &&
           !(Part::adds_in_chains && normaliser_.has_cancelled(moments));
  }

  /// This shares no code with the ordinary path, which would cost that one registers.
  template <class Part, class Values>
  QUERN_INLINE void apply_scaled(const Part& part, const Values& values) const {
    const auto scales = scales_for(part, values);
    const auto scaled = read_scaled(part, scales, Problem::sum);
    const auto summaries = part.per_row([&](const auto& row) {
      return summary_of(measure_with_care<Part>(row, scaled, scales[row.index]));
    });
    write(part, scaled, summaries);
    record(part, summaries);
  }

  template <class Part>
  QUERN_INLINE static auto read(const Part& part) {
    return part.input(with(Problem::residual, [&](V x, V residual) { return x + residual; }));
  }

  /// The sum may overwrite either of its terms, so this must follow their last reading.
  template <class Part, class Values>
  QUERN_INLINE static void store_sum(const Part& part, const Values& values) {
    if (part.problem().has(Problem::sum))
      part.store(Problem::sum, [&](auto i) { return values[i]; });
  }

  template <class Part, class Values>
  QUERN_INLINE auto scales_for(const Part& part, const Values& values) const {
    return part.per_row([&](const auto& row) {
      return normaliser_.scale_for(row.max([&](auto i) { return Math::abs(values[i]); }));
    });
  }

  /// `(x + residual) * scale`. The plain sum goes to `target`.
  template <class Part, class RowScales>
  QUERN_INLINE static auto read_scaled(const Part& part, const RowScales& scales, int target) {
    auto values = part.values();
    part.zip(Problem::x, Problem::residual, target, [&](auto i, V x, V residual) {
      values.set(i, Scales<V>::sum(x, residual, scales[part.row_of(i)]));
      return x + residual;
    });
    return values;
  }

  /// The moments of values that have been multiplied by `scale`.
  template <class Row, class Values>
  QUERN_INLINE State measure(const Row& row, const Values& values, V scale) const {
    const V mean =
        centred_ ? State::share(row.sum([&](auto i) { return values[i]; }), row.count()) : V{};
    return measure_around(mean, row, values, scale);
  }

  template <class Row, class Values>
  QUERN_INLINE State measure_around(V anchor, const Row& row, const Values& values, V scale) const {
    const auto [sum, squares] = row.sum([&](auto i) {
      const V deviation = values[i] - (row.has(i) ? anchor : V{});
      return TwoSums<V>{deviation, deviation * deviation};
    });
    return State::around(anchor, row.count(), {centred_ ? sum : V{}, squares}, scale);
  }

  /// A mean from long chains of additions is too rough for an anchor, but leads to a good one.
  template <class Part, class Row, class Values>
  QUERN_INLINE State measure_with_care(const Row& row, const Values& values, V scale) const {
    const State rough = measure(row, values, scale);
    if constexpr (Part::adds_in_chains) {
      return measure_around(rough.anchor + rough.offset, row, values, scale);
    } else {
      return rough;
    }
  }

  /// `values` have their rows' scales.
  template <class Part, class Values, class Summaries>
  QUERN_INLINE static void write(const Part& part, const Values& values,
                                 const Summaries& summaries) {
    part.output(
        summaries,
        [&](auto i, const Summary& row) {
          return (values[i] - row.anchor) * row.factor + row.shift;
        },
        with(Problem::weight, [&](V y, V weight) { return y * weight; }),
        with(Problem::bias, [&](V y, V bias) { return y + bias; }));
  }

  Normaliser<Math, V> normaliser_;
  bool centred_;
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
