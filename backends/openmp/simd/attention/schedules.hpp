// Which schedule attention takes, and how it is cut into tasks.
#pragma once

#include <string_view>
#include <type_traits>

#include "backends/openmp/simd/attention/grouped.hpp"
#include "backends/openmp/simd/attention/interleaved.hpp"
#include "backends/openmp/simd/attention/tiled.hpp"
#include "backends/openmp/simd/merge/schedules.hpp"
#include "backends/portable/subgroup.hpp"
#include "core/ops/attention/parts.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// Reads a sequence's page table once for all its blocks that come in a row. Once for each block
/// would take quadratic time, even where a window makes attention linear.
class PageCheck {
 public:
  explicit PageCheck(const PageTable& pages) : pages_(pages) {}

  /// The block is bad if any of its sequence's keys lies in a page that does not exist.
  QueryBlock<Index> checked(QueryBlock<Index> block) {
    if (!pages_) return block;
    if (block.batch != sequence_) is_whole_ = has_pages(block.batch, block.keys);
    sequence_ = block.batch;
    if (!is_whole_) {
      block.is_bad = true;
      block.keys = 0;
    }
    return block;
  }

 private:
  bool has_pages(Index sequence, Index keys) const {
    const Index count = divide_up(keys, pages_.slots.length());
    for (Index page = 0; page < count; ++page) {
      if (!pages_.has(pages_.number(sequence, page))) return false;
    }
    return true;
  }

  const PageTable& pages_;
  Index sequence_ = -1;
  bool is_whole_ = false;
};

template <class Real>
class AttentionSchedules {
  using Tiled = TiledAttention<Real>;
  using Grouped = GroupAttention<Real>;

 public:
  AttentionSchedules(const Threads& threads, const AttentionProblem& problem)
      : threads_(threads),
        problem_(problem),
        outputs_{problem.type, problem.out, problem.lse},
        group_blocks_(problem),
        heads_of_task_(heads_beside(clamp_to(problem.mean_queries(), Grouped::most_rows))),
        head_blocks_(divide_up(problem.heads_per_key_head, heads_of_task_)) {}

  void run() const {
    if (const InterleavedAttention<Real> bundles(problem_, threads_.count());
        bundles.can_run() && take_schedule("tiles", 2 * bundles.tasks() > threads_.count())) {
      return threads_.share({problem_.operation(), "tiles"}, bundles.tasks(), nanoseconds(),
                            bundles);
    }
    const Index queries = problem_.mean_queries();
    const bool is_few = queries <= few_queries;
    // If there are more packed sequences than queries, only one in so many has any.
    const Index dilution =
        problem_.q_offsets ? max(problem_.sequences / problem_.q.first.rows, 1) : 1;
    const Index keys = keys_of_query(dilution);
    const Index tasks = divide_up(group_tasks(), dilution);
    const bool is_short_of_tasks = tasks < (problem_.has_lengths() ? 4 : 2) * threads_.count();
    const Index parts = min(divide_up(8 * threads_.count(), tasks), keys / 256);
    const bool splits = is_short_of_tasks && parts > 1 && threads_.count() > 1;
    const bool lacks_tiles = 2 * blocks_of(panel_width<Real>) <= threads_.count();
    if (take_schedule("split", splits && (is_few || problem_.pages || lacks_tiles)))
      return split(max(parts, 2));
    const bool shares_keys = is_few && problem_.heads_per_key_head > 1;
    const bool groups = shares_keys || (wastes_lanes(queries) && !problem_.q_offsets);
    if (problem_.pages || take_schedule("groups", groups)) {
      return in_groups("groups", 1, [&](Index /*part*/) { return outputs_; });
    }
    if constexpr (std::is_same_v<Real, float>) {
      if (problem_.type == ElementType::bfloat16 &&
          take_schedule("pairs", queries >= 32 && keys >= 64 && pair_unit() != PairUnit::none))
        return in_tiles<TiledAttention<float, ProductsInPairs>>("pairs");
    }
    in_tiles<Tiled>("tiles");
  }

 private:
  /// Whether a lane for each of so few queries is slower than summing each score across lanes.
  bool wastes_lanes(Index queries) const {
    return queries <= (problem_.k.first.cols >= 4 * lanes<Real> ? lanes<Real> / 2 : 1);
  }

  /// Roughly how many a query sees, if only one in so many sequences has any.
  Index keys_of_query(Index dilution = 1) const {
    return min(problem_.mean_keys() * dilution, problem_.band.left + problem_.band.right + 1);
  }

  double nanoseconds() const {
    const auto queries = static_cast<double>(problem_.mean_queries() + 4);
    const auto keys = static_cast<double>(keys_of_query() + 16);
    return static_cast<double>(problem_.sequences * problem_.heads) * queries * keys *
           static_cast<double>(problem_.widest_dim() + 8) / (3 * lanes<Real>);
  }

  Index blocks_of(Index queries) const {
    return problem_.sequences * problem_.heads * divide_up(problem_.mean_queries(), queries);
  }

  /// Large blocks read the keys less often, and small ones even out the threads.
  template <class Kernel>
  void in_tiles(std::string_view name) const {
    if (blocks_of(Tiled::most_queries) >= 4 * threads_.count())
      return in_tiles_of<Kernel, Tiled::most_queries>(name);
    in_tiles_of<Kernel, panel_width<Real>>(name);
  }

  template <class Kernel, int Queries>
  void in_tiles_of(std::string_view name) const {
    const QueryBlocks<portable::Subgroup, Queries, Index> blocks(problem_);
    const auto work = [&](Index first, Index last, Scratch& scratch) {
      for (Index task = first; task < last; ++task) {
        const QueryBlock<Index> block = blocks.at(problem_, task, 0, true);
        if (block.queries == 0) continue;
        if (problem_.q_offsets && wastes_lanes(block.queries)) {
          scratch.as<Grouped>().attend(problem_, block, 1, max(block.low, 0),
                                       block.end_of_keys(block.queries), outputs_);
        } else {
          scratch.as<Kernel>().attend(problem_, block, outputs_);
        }
      }
    };
    threads_.share({problem_.operation(), name}, blocks.count(), nanoseconds(), work);
  }

  Index key_heads() const { return problem_.heads / problem_.heads_per_key_head; }
  Index group_tasks() const {
    return group_blocks_.count() / problem_.heads * key_heads() * head_blocks_;
  }

  /// How many heads of a group fit one pass over the keys, with so many queries each.
  Index heads_beside(int queries) const {
    return min(problem_.heads_per_key_head, Grouped::most_rows / max(queries, 1));
  }

  /// Each task takes one of `parts` equal parts of the keys that its queries see.
  template <class OutputsOf>
  void in_groups(std::string_view name, Index parts, const OutputsOf& outputs_of) const {
    const Index sharers = problem_.heads_per_key_head;
    const Index turns =
        problem_.q_offsets ? 1 : divide_up(problem_.q.first.rows, Grouped::most_rows);
    const auto work = [&](Index first, Index last, Scratch& scratch) {
      PageCheck pages(problem_.pages);
      for (Index task = first; task < last; ++task) {
        Index rest = task;
        const Index part = divmod(rest, parts);
        const Index turn = divmod(rest, turns);
        const Index sharer = divmod(rest, head_blocks_) * heads_of_task_;
        const Index head = divmod(rest, key_heads()) * sharers + sharer;
        const Index number = (rest * problem_.heads + head) * turns + turn;
        attend(pages.checked(group_blocks_.at(problem_, number, 0)),
               min(heads_of_task_, sharers - sharer), part, parts, outputs_of(part), scratch);
      }
    };
    threads_.share({problem_.operation(), name}, group_tasks() * parts, nanoseconds(), work);
  }

  void attend(QueryBlock<Index> block, Index heads, Index part, Index parts,
              const AttentionOutputs& outputs, Scratch& scratch) const {
    if (block.queries == 0) return;
    if (problem_.q_offsets && parts == 1 && block.queries > few_queries) {
      // A prompt that is packed among single queries.
      static_assert(Grouped::most_rows <= Tiled::most_queries);
      for (; heads > 0; --heads, ++block.head) scratch.as<Tiled>().attend(problem_, block, outputs);
      return;
    }
    const Index begin = max(block.low, 0);
    const Index end = block.end_of_keys(block.queries);
    const Index share = divide_up(max(end - begin, 0), 16 * parts) * 16;
    // A packed sequence with more queries than the mean may need several passes.
    for (const Index most = heads_beside(block.queries); heads > 0;
         heads -= most, block.head += most) {
      scratch.as<Grouped>().attend(problem_, block, min(most, heads), begin + part * share,
                                   min(begin + (part + 1) * share, end), outputs);
    }
  }

  /// The workspace holds the outputs, the maxima and the sums, each as `[part, batch, head,
  /// query]`.
  void split(Index parts) const {
    const Index queries = problem_.out.first.rows;
    const Index dim = problem_.out.first.cols;
    const Index rows = (problem_.q_offsets ? 1 : problem_.sequences) * problem_.heads * queries;
    const Index count = parts * rows;
    threads_.with_workspace(count * (dim + 2) * Index{sizeof(Real)}, [&](void* workspace) {
      Real* const outs = static_cast<Real*>(workspace);
      Real* const maxima = outs + count * dim;
      Real* const sums = maxima + count;
      const ElementType type = real_type_of(problem_.type);
      in_groups("split", parts, [&](Index part) {
        const auto dense = [&](Real* all, Index cols) {
          return Heads<void>{{all + part * rows * cols, queries, cols, cols, 1},
                             problem_.heads * queries * cols,
                             queries * cols};
        };
        return AttentionOutputs{type, dense(outs, dim), {}, dense(maxima, 1), dense(sums, 1)};
      });
      merge(merge_of_parts(problem_, parts, outs, maxima, sums, problem_.pending_scale()));
    });
  }

  /// Block by block, as a packed token that is in no sequence must stay as it is.
  void merge(const MergeProblem& parts) const {
    const Index queries = problem_.q.first.rows;
    const auto work = [&](Index first, Index last, Scratch& scratch) {
      for (Index task = first; task < last; ++task) {
        const QueryBlock<Index> block = group_blocks_.at(problem_, task, 0);
        const Index row = (block.batch * problem_.heads + block.head) * queries + block.query_row;
        for (int query = 0; query < block.queries; ++query) {
          for (Index col = 0; col < parts.outs.cols; col += MergeBuffers<Real>::width) {
            merge_columns(parts, parts.rows[row + query], col, scratch.as<MergeBuffers<Real>>());
          }
        }
      }
    };
    threads_.share({problem_.operation(), "split"}, group_blocks_.count(), nanoseconds_of(parts),
                   work);
  }

  const Threads& threads_;
  const AttentionProblem& problem_;
  AttentionOutputs outputs_;

  // How groups are cut.
  QueryBlocks<portable::Subgroup, Grouped::most_rows, Index> group_blocks_;
  Index heads_of_task_;
  Index head_blocks_;
};

template <class Real>
void schedule(const Threads& threads, const AttentionProblem& problem) {
  AttentionSchedules<Real>(threads, problem).run();
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
