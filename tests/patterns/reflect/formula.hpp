// Rows in the shape of a norm's backward pass. With `d = sum(x * g)` over a row, `y = g - d * x`,
// and the totals over all rows are those of `d * x` and of `g`.
#pragma once

#include "core/math/values.hpp"
#include "core/patterns/rows/formula.hpp"
#include "core/patterns/rows/problem.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

struct ReflectProblem : SummedRows<2, 1, 2> {
  static constexpr int g = 1;
  using Streams = TensorSet<x, g, y>;
  using MayBeFloat = TensorSet<g>;

  template <class Math, class V, bool General>
  struct Formula {
    struct State {
      V dot = V{};
    };
    using Summary = State;

    explicit Formula(const ReflectProblem& /*problem*/) {}

    template <class Part>
    QUERN_INLINE void apply(const Part& part) const {
      finish(part, dots_of(part));
    }

    template <class Part>
    QUERN_INLINE void absorb(const Part& part, State* states) const {
      const auto dots = dots_of(part);
      part.for_each_row([&](const auto& row) { merge(states[row.index], dots[row.index]); });
    }

    QUERN_INLINE static void merge(State& state, const State& other) { state.dot += other.dot; }
    QUERN_INLINE static Summary summary_of(const State& state) { return state; }

    template <class Part>
    QUERN_INLINE static void record(const Part& /*part*/, const Summary* /*summaries*/) {}

    template <class Part, class Summaries>
    QUERN_INLINE void finish(const Part& part, const Summaries& summaries) const {
      const auto xs = part.input();
      const auto gs = part.load(g);
      part.add_to(0, [&](auto i) { return summaries[part.row_of(i)].dot * xs[i]; });
      part.add_to(1, [&](auto i) { return gs[i]; });
      part.output(summaries, [&](auto i, const Summary& row) { return gs[i] - row.dot * xs[i]; });
    }

    template <class Part>
    QUERN_INLINE static auto dots_of(const Part& part) {
      const auto xs = part.input();
      const auto gs = part.load(g);
      return part.per_row(
          [&](const auto& row) { return State{row.sum([&](auto i) { return xs[i] * gs[i]; })}; });
    }
  };
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
