// A thread combines one element of the list with the table, by compare-and-swap: extremes and
// integers come out the same in any order. Products of doubles do not, so there it takes a column.
#pragma once

#include <type_traits>

#include <Kokkos_Core.hpp>

#include "core/model/combine/problem.hpp"
#include "core/patterns/program/instructions.hpp"
#include "core/runtime/launch.hpp"

namespace quern::detail {

template <class Backend>
class Combine {
 public:
  static constexpr int threads = Backend::subgroup_width > 1 ? 128 : 1;
  static constexpr int resident_teams = 1;
  struct Scratch {};

  explicit Combine(const CombineProblem& problem)
      : problem_(problem),
        rows_of_thread_(problem.op == Op::multiply && !problem.is_integer ? problem.list.rows : 1) {
  }

  Index teams() const {
    return divide_up(problem_.list.rows / rows_of_thread_ * problem_.list.cols, threads);
  }
  double work() const { return 10 * static_cast<double>(problem_.list.rows * problem_.list.cols); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& /*scratch*/) const {
    const auto list = problem_.list.as<const Word>(0);
    const auto table = problem_.table.as<Index>(0);
    Index first = team.rank() * threads + team.thread();
    const Index col = divmod(first, list.cols);
    for (Index i = first * rows_of_thread_; i < min((first + 1) * rows_of_thread_, list.rows);
         ++i) {
      const Index row = problem_.indices[i];
      if (!is_below(row, table.rows)) continue;
      Index* const target = table.from(row, col).data;
      Index expected = 0;
      Index found = Kokkos::atomic_load(target);
      do {
        expected = found;
        found = Kokkos::atomic_compare_exchange(target, expected,
                                                combined({expected}, *list.from(i, col).data));
      } while (found != expected);
    }
  }

 private:
  QUERN_INLINE Index combined(Word old, Word update) const {
    if (problem_.is_integer) return evaluate(problem_.op, old.bits, update.bits, Index{0});
    double result = 0;
    with_plain<double>(problem_.op, [&](const auto& function) {
      result = function(old.as<double>(), update.as<double>(), 0.0) + 0.0;  // one kind of zero
    });
    return Kokkos::bit_cast<Index>(result);
  }

  CombineProblem problem_;
  Index rows_of_thread_;
};

template <class Backend, class T, class Space>
void schedule(const Space& exec, const CombineProblem& problem) {
  launch<Backend>(exec, {"model", "combine"}, Combine<Backend>(problem));
}

}  // namespace quern::detail
