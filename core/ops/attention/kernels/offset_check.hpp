// Follows attention over packed sequences on a device, where only a kernel can read the offsets.
// Every team reads them all. If they are bad it fills its share of the outputs with NaN, and
// otherwise it clears its share of the tokens that no sequence covers, if that is wanted.
#pragma once

#include "core/ops/attention/problem.hpp"
#include "core/tile/reduce.hpp"

namespace quern::detail {

/// Whether entry `i` lies within the tokens, and is no less than the one before.
QUERN_INLINE bool is_good_offset(const Integers& offsets, Index i, Index tokens) {
  const Index before = offsets[max(i - 1, 0)];
  const Index offset = offsets[i];
  return offset >= max(before, 0) && offset <= tokens;
}

/// Which of `count` workers this is.
struct Worker {
  Index rank = 0;
  Index count = 1;
};

/// Fills the rows of the tokens `[first, end)`. Subgroups share the rows, and lanes a row.
template <class Element>
QUERN_INLINE void fill_tokens(const Heads<void>& tensor, Index heads, Index first, Index end,
                              Element value, Worker subgroup, Worker lane) {
  for (Index row = first * heads + subgroup.rank; row < end * heads; row += subgroup.count) {
    Index token = row;
    const auto rows = tensor.at<Element>(0, divmod(token, heads));
    for (Index col = lane.rank; col < rows.cols; col += lane.count) {
      *rows.from(token, col).data = value;
    }
  }
}

/// The offsets are good.
template <class T>
QUERN_INLINE void clear_uncovered(const AttentionProblem& problem, Worker subgroup = {},
                                  Worker lane = {}) {
  const auto clear = [&](const Heads<void>& tensor, auto value) {
    fill_tokens(tensor, problem.heads, 0, problem.q_offsets[0], value, subgroup, lane);
    fill_tokens(tensor, problem.heads, problem.q_offsets[problem.sequences], problem.q.first.rows,
                value, subgroup, lane);
  };
  if (problem.cleared.out) clear(problem.out, T{});
  if (problem.cleared.lse) clear(problem.lse, -infinity<RealOf<T>>);
}

template <class Backend, class T, int Threads>
class OffsetCheck {
  static constexpr int lanes = Backend::subgroup_width;
  static constexpr int subgroups = Threads / lanes;

 public:
  static constexpr int threads = Threads;
  static constexpr int resident_teams = 1;

  struct Scratch {
    int faults[subgroups];
  };

  /// So few teams that reading the offsets costs far less than writing the output did.
  OffsetCheck(const AttentionProblem& problem, int processors)
      : problem_(problem),
        teams_(max(min(problem.out.first.rows * problem.heads * problem.out.first.cols /
                           (64 * (problem.sequences + threads)),
                       2 * processors),
                   1)) {}

  Index teams() const { return teams_; }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int thread = team.thread();
    int faults = 0;
    QUERN_UNROLL_BY(4)
    for (Index i = thread; i <= problem_.sequences; i += threads) {
      faults |= int{!is_good_offset(problem_.q_offsets, i, problem_.q.first.rows)} |
                int{!is_good_offset(problem_.kv_offsets, i, problem_.k.first.rows)};
    }
    faults = reduce_lanes<Backend>(faults, Add{}, lanes);
    if (thread % lanes == 0) scratch.faults[thread / lanes] = faults;
    team.barrier();
    for (const int others : scratch.faults) faults |= others;

    const Worker subgroup{team.rank() * subgroups + thread / lanes, teams_ * subgroups};
    const Worker lane{thread % lanes, lanes};
    if (faults == 0) return clear_uncovered<T>(problem_, subgroup, lane);
    const auto spoil = [&](const Heads<void>& tensor, auto value) {
      fill_tokens(tensor, problem_.heads, 0, problem_.q.first.rows, value, subgroup, lane);
    };
    constexpr auto nan = not_a_number<RealOf<T>>;
    spoil(problem_.out, static_cast<T>(nan));
    if (problem_.lse) spoil(problem_.lse, nan);
  }

 private:
  AttentionProblem problem_;
  Index teams_;
};

}  // namespace quern::detail
