// One thread's share of attention's backward pass: panels of queries walk over their keys, by the
// formulas of core/ops/attention/backward/pairs.hpp.
#pragma once

#include "backends/openmp/simd/attention/backward/key_gradients.hpp"
#include "backends/openmp/simd/attention/backward/query_gradients.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real, int Order>
class GradientTask {
  using Panel = PairPanel<Real, Order>;
  using Queries = QueryGradients<Real, Order>;
  using Keys = KeyGradients<Real, Order>;
  using Shared = QueryStatistics<Real>;
  static constexpr int width = panel_width<Real>;

 public:
  /// Whose gradients fit a thread's scratch.
  static Index most_keys(Index dim) {
    const Index fixed = Panel::room_for(dim) + Queries::room_for(dim) + Keys::room_for(dim, 0);
    return (Arena<Real>::capacity - fixed) / (Keys::room_for(dim, 1) - Keys::room_for(dim, 0));
  }

  /// Tasks that take one side pass the statistics of all queries through `shared`, if the keys need
  /// them.
  GradientTask(const AttentionBackwardProblem& problem, Scratch& scratch, Shared* shared)
      : problem_(problem),
        arena_(scratch),
        panel_(problem, arena_),
        queries_(problem, arena_),
        shared_(shared) {}

  void take_queries(const TokenBlock& block) { take_panel(block, 0, block.others, true, nullptr); }

  /// Up to `most` keys from `first` on, and `with_queries` all of those that share them too.
  void take_keys(const Sequence& sequence, Index key_head, Index first, int most,
                 bool with_queries) {
    const TokenBlock block = sequence.block(key_side, key_head, first, most);
    Arena<Real> rest = arena_;
    Keys keys(problem_, rest, block);
    const Index heads = problem_.forward.heads_per_key_head;
    const Index end = with_queries ? block.others : block.end();
    for (Index head = key_head * heads; head < (key_head + 1) * heads; ++head) {
      keys.start_head();
      for (Index query = with_queries ? 0 : block.begin(); query < end; query += width) {
        take_panel(sequence.block(query_side, head, query, clamp_to(end - query, width)), first,
                   first + block.active, with_queries, &keys);
      }
      keys.finish_head(head);
    }
    keys.finish();
  }

 private:
  void take_panel(const TokenBlock& block, Index first_key, Index end_of_keys, bool owns_queries,
                  Keys* keys) {
    const Index begin = max(block.low, first_key);
    const Index end = min(block.end(), end_of_keys);
    // A lone step serves the survey too. Shorter ones suit the first cache.
    const Index step = end - begin <= Panel::most_keys ? Panel::most_keys : Panel::most_keys / 2;
    Index first = 0;
    Index count = 0;
    const auto walk = [&](const auto& visit) {
      for (first = begin; first < end; first += step) {
        count = min(step, end - first);
        panel_.take_keys(first, count);
        visit();
      }
    };

    panel_.take_queries(block);
    QueryStatistics<Lanes<Real>> statistics[panel_vectors] = {};
    if (owns_queries) {
      queries_.find_statistics(panel_, block, walk, statistics);
      queries_.start(block);
    }
    if (shared_ != nullptr) exchange(block, statistics, owns_queries);
    if (keys != nullptr) keys->take_queries(block);
    if (keys != nullptr || problem_.sides[query_side].is_wanted() || problem_.of_scores) {
      walk([&] {
        panel_.differentiate(statistics);
        if (owns_queries) queries_.add(panel_, block, first, count);
        if (keys != nullptr) keys->add(panel_, first - first_key, count);
      });
    }
    if (owns_queries) queries_.finish(block, statistics);
  }

  void exchange(const TokenBlock& block, QueryStatistics<Lanes<Real>>* strands, bool gives) const {
    Shared* const all = shared_ + problem_.number_of(block.batch, block.head, block.row);
    for (Index query = 0; query < block.count; ++query) {
      const auto move = [&, lane = query % lanes<Real>](Real& number, Lanes<Real>& numbers) {
        if (gives) {
          number = numbers[lane];
        } else {
          numbers[lane] = number;
        }
      };
      auto& strand = strands[query / lanes<Real>];
      move(all[query].max, strand.max);
      move(all[query].normaliser, strand.normaliser);
      move(all[query].delta, strand.delta);
      move(all[query].lse_tangent, strand.lse_tangent);
      move(all[query].delta_tangent, strand.delta_tangent);
    }
  }

  const AttentionBackwardProblem& problem_;
  Arena<Real> arena_;
  Panel panel_;
  Queries queries_;
  Shared* shared_;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
