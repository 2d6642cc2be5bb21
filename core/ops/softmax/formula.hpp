// The softmaxes over rows, by online softmax. With `s = scale * x + bias`, `m = max(s)` and
// `l = sum(exp(s - m))`,
//
//   softmax = exp(s - m) / l        log_softmax = (s - m) - log(l)
//
// Where one score dominates, `l` is 1 and a little, and its logarithm is that little. So for
// log_softmax a state's sum leaves out the 1 of one maximum, and `log1p` ends it.
#pragma once

#include <type_traits>

#include "core/ops/softmax/scores.hpp"
#include "core/patterns/rows/problem.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

template <class Math, class V, bool General>
class SoftmaxFormula;

struct SoftmaxProblem : Rows<4, 1> {
  static constexpr int bias = 1;
  static constexpr int mask = 2;
  static constexpr int index = 3;  ///< holds no data: its offsets are the logical indices
  using MayBeFloat = TensorSet<bias, y>;
  static constexpr double filler = -infinity<double>;

  template <class Tuning>
  using Tiles = typename Tuning::Softmax;
  template <class Math, class V, bool General>
  using Formula = SoftmaxFormula<Math, V, General>;

  QUERN_INLINE bool is_general() const {
    return has(bias) || has(mask) || dropout.is_on() || is_extreme_scale(scale);
  }

  bool logarithm;
  double scale;
  DropoutDraw dropout;
};

/// The arguments must have passed their checks, and have at least one dimension.
SoftmaxProblem softmax_rows(const TensorRef& x, const TensorRef& y, const SoftmaxOptions& options,
                            bool logarithm);

template <class Math, class V, bool General>
class SoftmaxFormula {
  using Problem = SoftmaxProblem;
  using Real = ScalarOf<V>;
  using Running = SoftmaxState<Math, V>;

  /// Only this tells a row with nothing visible from one whose visible scores are all -inf.
  struct Masked : Running {
    V visible = V{};  ///< positive if any score is
  };

 public:
  using State = std::conditional_t<General, Masked, Running>;

  /// A result is its score's weight, or for the logarithm its half's distance from `max`, times
  /// `factor` plus `shift`.
  struct Summary {
    V max;
    V factor;
    V shift;
  };

  explicit SoftmaxFormula(const Problem& problem)
      : scoring_(problem.scale), is_plain_(!problem.logarithm) {}

  /// The two part ways only once, as each jump costs a short kernel a miss in its instruction
  /// cache.
  template <class Part>
  QUERN_INLINE void apply(const Part& part) const {
    const auto scores = scoring_.read(part);
    const auto maxima =
        part.per_row([&](const auto& row) { return row.max([&](auto i) { return scores[i]; }); });
    if (is_plain_) return apply_as<false>(part, scores, maxima);
    apply_as<true>(part, scores, maxima);
  }

  template <class Part>
  QUERN_INLINE void absorb(const Part& part, State* states) const {
    const auto scores = scoring_.read(part);
    part.for_each_row([&](const auto& row) {
      State state = states[row.index];
      const V largest = row.max([&](auto i) { return scores[i]; });
      const auto rises = state.max < half_of(largest);
      V factor = V{};
      if (row.may_hold(rises)) factor = state.update_max(half_of(largest), scoring_.scale_log2);

      const auto weight = [&](auto i) {
        return scoring_.weight_at(half_of(scores[i]) - state.max);
      };
      if (!is_plain_) {
        // A new maximum is left out in place of the old one, whose weight is now `factor`.
        const auto [ones, others] = row.sum([&](auto i) { return ones_apart(weight(i)); });
        state.sum += (rises ? (ones - 1) + factor : ones) + others;
      } else {
        state.sum += row.sum(weight);
      }
      add_visible(state, part, row, largest);
      states[row.index] = state;
    });
  }

  /// For the logarithm, the lesser of the two maxima is no longer left out. Its weight is the
  /// product of theirs, as the other's is 1.
  QUERN_INLINE void merge(State& state, const State& other) const {
    const V ours = state.update_max(other.max, scoring_.scale_log2);
    const V theirs = state.weight(other.max, scoring_.scale_log2);
    state.sum += other.sum * theirs;
    if (!is_plain_) state.sum += ours * theirs;
    if constexpr (General) state.visible += other.visible;
  }

  QUERN_INLINE Summary summary_of(const State& state) const {
    return summary_of(state, !is_plain_);
  }

  template <class Part>
  QUERN_INLINE static void record(const Part& /*part*/, const Summary* /*summaries*/) {}

  template <class Part>
  QUERN_INLINE void finish(const Part& part, const Summary* summaries) const {
    const auto scores = scoring_.read(part);
    write<General>(
        part, summaries, [&](auto i, const Summary& row) { return half_of(scores[i]) - row.max; },
        when(is_plain_, [&](V distance) { return scoring_.weight_at(distance); }));
  }

 private:
  template <bool Logarithm, class Part, class Scores, class Maxima>
  QUERN_INLINE void apply_as(const Part& part, const Scores& scores, const Maxima& maxima) const {
    auto kept = part.values();
    const auto summaries = part.per_row([&](const auto& row) {
      const V largest = maxima[row.index];
      State state;
      state.max = half_of(largest);
      const auto distance = [&](auto i) { return half_of(scores[i]) - state.max; };
      if constexpr (Logarithm) {
        const auto [ones, others] = row.sum(
            [&](auto i) { return ones_apart(scoring_.weight_at(kept.set(i, distance(i)))); });
        state.sum = (ones - 1) + others;
      } else {
        state.sum = row.sum([&](auto i) { return kept.set(i, scoring_.weight_at(distance(i))); });
      }
      add_visible(state, part, row, largest);
      return summary_of(state, Logarithm);
    });
    write<General && !Logarithm>(part, summaries,
                                 [&](auto i, const Summary& /*row*/) { return kept[i]; });
  }

  QUERN_INLINE Summary summary_of(const State& state, bool logarithm) const {
    V sum = state.sum;
    if constexpr (General) sum = state.visible == 0 ? (logarithm ? Real{0} : Real{1}) : sum;
    if (logarithm)
      return {state.max, spread<V>(2 * (General ? 1 : scoring_.scale)), -log1p<Math>(sum)};
    return {state.max, Math::reciprocal(sum), V{}};
  }

  /// Positive if any of the row's scores is visible. The mask is read again only if none is finite.
  template <class Part, class Row>
  QUERN_INLINE static V visible_in(const Part& part, const Row& row, V largest) {
    const V one = spread<V>(1);
    if (!row.any(largest <= lowest_finite<Real>)) return one;
    const auto is_visible = part.flags(Problem::mask);
    // The maximum over an empty part is negative.
    return Math::max(V{}, row.max([&](auto i) { return is_visible[i] ? one : 0; }));
  }

  /// Within a generic lambda, nvcc 12.1 would not discard the statement.
  template <class Part, class Row>
  QUERN_INLINE static void add_visible([[maybe_unused]] State& state, const Part& part,
                                       const Row& row, [[maybe_unused]] V largest) {
    if constexpr (General) state.visible += visible_in(part, row, largest);
  }

  template <bool MayDrop, class Part, class Summaries, class... Steps>
  QUERN_INLINE static void write(const Part& part, const Summaries& summaries,
                                 const Steps&... steps) {
    const auto normalised = [&](V value, const Summary& row) {
      return value * row.factor + row.shift;
    };
    if constexpr (MayDrop) {
      part.output(summaries, steps..., Dropped{part.problem().dropout, Problem::index}, normalised);
    } else {
      part.output(summaries, steps..., normalised);
    }
  }

  RowScores<Math, V, General> scoring_;
  bool is_plain_;  ///< not the logarithm; nvcc lays out the path of a true flag first
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
