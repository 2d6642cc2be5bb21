// How a row formula and a traversal talk. The formula is `Problem::Formula<Math, V, General>`, is
// made from the problem, and has
//
//   apply(part)                 the whole operation, where a part holds whole rows
//   State                       what is known of some of a row's elements; at first, of none
//   absorb(part, states)        takes a part into the states of its rows
//   merge(state, other)
//   Summary, summary_of(state)  what is left to know, once a state is of a whole row
//   record(part, summaries)     writes the rows' statistics, if the part is their first
//   finish(part, summaries)     writes a part's results
//
// A *part* is some elements of a few rows: on a GPU those in one thread's registers, and on the
// host a block in the first cache. `i` stands for a place in it, which holds a value `V`.
//
//   input(steps...)             the values of the first tensor, after some steps
//   load(tensor), flags(mask)   those of another; a mask that is absent hides nothing
//   load_or(tensor, number)     the same for one that may be absent
//   kept(draw, index, first)    flags for dropout; `first` + an offset in `index` is logical
//   marks(tensor)               flags for the position that a tensor of integers names in each row;
//                               a GPU's may be `is_empty()`, in a part of one row
//   statistic(tensor)           each row's element, or 0 if it is absent, indexed as by `per_row`
//   of_integer(tensor, f(n))    likewise, a function of each row's integer
//   values()                    room for as many, with `set(i, value)`
//   for_each_row(visit(row))
//   per_row(function(row))      its result for each row, indexed by `row.index` or `row_of(i)`
//   any(condition)              whether it holds for any of the rows that must go the same way
//   store(tensor, value(i))
//   zip(a, b, target, f(i, a, b))   reads two tensors again, and stores the result in any target
//   output(summaries, value(i, summary), steps...)   writes the last tensor, and spoils `values()`
//   record(tensor, summaries, statistic(summary))
//   add_to(total, term(i))      sums across the rows, if that total is wanted
//
// A *row* has `sum(term(i))`, `max(term(i))` and `count()` over its elements in the part, or in
// `apply` over the whole of it; and `any(condition)`. Its `may_hold(condition)` lets the host skip
// work that a GPU would rather do than branch around. Terms also run over places for which `has(i)`
// is false, where the input is the problem's filler and all else is zero.
//
// A *step* changes every value. It is a function of the value and of its place, or in `output` of
// its row's summary; or one of these. The host fuses all steps into one pass, and a GPU takes them
// one by one, which saves it registers.
#pragma once

#include <type_traits>

#include "core/math/dropout.hpp"

namespace quern::detail {

/// The target of a `zip` that stores nothing.
inline constexpr int no_tensor = -1;

/// `function(value, element)` with the elements of a tensor, if the problem has that.
template <class Function>
struct With {
  int tensor;
  Function function;
};

/// `function(value)`, if a condition holds.
template <class Function>
struct When {
  bool holds;
  Function function;
};

/// Dropout, if it is on. The offsets of the tensor `index` are the elements' logical indices.
struct Dropped {
  const DropoutDraw& draw;
  int index;
};

template <class Step>
inline constexpr bool is_optional_step = std::is_same_v<Step, Dropped>;
template <class Function>
inline constexpr bool is_optional_step<With<Function>> = true;
template <class Function>
inline constexpr bool is_optional_step<When<Function>> = true;

template <class Function>
QUERN_INLINE With<Function> with(int tensor, const Function& function) {
  return {tensor, function};
}

template <class Function>
QUERN_INLINE When<Function> when(bool holds, const Function& function) {
  return {holds, function};
}

}  // namespace quern::detail
