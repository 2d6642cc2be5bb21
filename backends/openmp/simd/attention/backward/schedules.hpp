// How attention's backward pass is cut into tasks, so that no two add to one place. A task that
// owns a whole key head of a sequence takes five products for each pair. Where such tasks are too
// few or too large, blocks of queries go first and then blocks of keys, which takes seven.
#pragma once

#include "backends/openmp/simd/attention/backward/task.hpp"
#include "backends/portable/subgroup.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real, int Order>
class GradientSchedules {
  using Task = GradientTask<Real, Order>;
  using Shared = QueryStatistics<Real>;

 public:
  GradientSchedules(const Threads& threads, const AttentionBackwardProblem& problem)
      : threads_(threads),
        problem_(problem),
        forward_(problem.forward),
        most_keys_(static_cast<int>(Task::most_keys(forward_.widest_dim()))) {}

  void run() const {
    if (!problem_.sides[key_side].is_wanted()) return in_blocks_of_queries(nullptr);
    const Index tasks = forward_.sequences * problem_.key_heads();
    Index longest = 0;
    double largest = 0;
    double all = 0;
    for (Index number = 0; number < (forward_.q_offsets ? forward_.sequences : 1); ++number) {
      const auto [queries, keys] = Sequence(forward_, number).slots;
      const double pairs = static_cast<double>(queries) * static_cast<double>(keys);
      longest = max(longest, keys);
      largest = max(largest, pairs);
      all += pairs * static_cast<double>(forward_.q_offsets ? problem_.key_heads() : tasks);
    }
    const double even_share = all / static_cast<double>(threads_.count());
    const double rounds = static_cast<double>(divide_up(tasks, threads_.count()));
    const double longest_share = max(largest, all / static_cast<double>(tasks) * rounds);
    const bool is_tiny = nanoseconds() < 2e4;
    if (longest <= most_keys_ &&
        take_schedule("whole", is_tiny || 5 * longest_share <= 7 * even_share))
      return in_whole_heads(tasks);
    threads_.with_workspace(problem_.all_queries() * Index{sizeof(Shared)}, [&](void* workspace) {
      in_blocks_of_queries(static_cast<Shared*>(workspace));
      in_blocks_of_keys(static_cast<Shared*>(workspace));
    });
  }

 private:
  double nanoseconds() const {
    return problem_.pairs() * Order * static_cast<double>(forward_.widest_dim() + 8) / lanes<Real>;
  }

  void share(const char* name, Index tasks, Shared* shared, Callback<Task&, Index> take) const {
    const auto work = [&](Index first, Index last, Scratch& scratch) {
      Task task(problem_, scratch, shared);
      for (Index number = first; number < last; ++number) take(task, number);
    };
    threads_.share({problem_.operation, name}, tasks, nanoseconds(), work);
  }

  void in_whole_heads(Index tasks) const {
    share("whole", tasks, nullptr, [&](Task& task, Index number) {
      const Index key_head = divmod(number, problem_.key_heads());
      task.take_keys(Sequence(forward_, number), key_head, 0, most_keys_, true);
    });
  }

  void in_blocks_of_queries(Shared* shared) const {
    const TokenBlocks<portable::Subgroup, query_side> blocks(problem_, panel_width<Real>);
    share("tiles", blocks.count(), shared, [&](Task& task, Index number) {
      const auto [sequence, head, first] = blocks.at(forward_, number, 0);
      if (first < sequence.slots[query_side])
        task.take_queries(sequence.block(query_side, head, first, panel_width<Real>));
    });
  }

  /// Large blocks read the queries less often, and small ones even out the threads.
  void in_blocks_of_keys(Shared* shared) const {
    constexpr Index unit = PairPanel<Real, Order>::most_keys;
    const Index all = forward_.batches() * problem_.key_heads() * forward_.k.first.rows;
    const int keys =
        clamp_to(min(max(all / (4 * threads_.count() * unit), 1), 4) * unit, most_keys_);
    const TokenBlocks<portable::Subgroup, key_side> blocks(problem_, keys);
    share("tiles", blocks.count(), shared, [&](Task& task, Index number) {
      const auto [sequence, key_head, first] = blocks.at(forward_, number, 0);
      if (first < sequence.slots[key_side]) task.take_keys(sequence, key_head, first, keys, false);
    });
  }

  const Threads& threads_;
  const AttentionBackwardProblem& problem_;
  const AttentionProblem& forward_;
  int most_keys_;
};

template <class Real>
void schedule(const Threads& threads, const AttentionBackwardProblem& problem) {
  if (problem.order == 2) return GradientSchedules<Real, 2>(threads, problem).run();
  GradientSchedules<Real, 1>(threads, problem).run();
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
