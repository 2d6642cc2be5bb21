// Fused attention. A team owns a block of one head's queries, which stays in scratch while the keys
// and values stream past: the values arrive during the first product, and the next keys during the
// second. Scores, softmax states and the output stay in each subgroup's registers. Keys and values
// are read once for each block of queries, and not at all where no query of the block sees them.
//
// If the tile is `sliced`, the head dimensions may exceed it. Scores then add up over slices of the
// queries and keys, and each slice of the values has a team of its own.
#pragma once

#include <type_traits>

#include "core/kernels/attention_state.hpp"
#include "core/kernels/operand_tile.hpp"
#include "core/kernels/score_rules.hpp"
#include "core/kernels/tiles.hpp"

namespace quern::detail {

/// Unless it is `General`, the problem is small and has no rare options.
template <class Backend, class T, AttentionTile Tile, bool General>
class TiledAttention {
  using Position = std::conditional_t<General, Index, int>;
  static constexpr int subgroup_queries = Tile.queries / Tile.subgroups;
  using Scores = RegisterTile<Backend, T, Tile.atom, subgroup_queries, Tile.keys>;
  using Output = RegisterTile<Backend, T, Tile.atom, subgroup_queries, Tile.dim>;
  using Rules = ScoreRules<Backend, T, Position, General>;

  static constexpr Contiguous key_order = staged_as<Backend>(Contiguous::depth);
  using Queries = OperandTile<Backend, T, Tile.queries, Tile.dim, key_order>;
  using Keys = OperandTile<Backend, T, Tile.keys, Tile.dim, key_order>;
  using Values = OperandTile<Backend, T, Tile.dim, Tile.keys, Contiguous::outer>;

 public:
  static constexpr int threads = Tile.subgroups * Backend::subgroup_width;
  static constexpr int resident_teams = Tile.resident_teams;

  struct Scratch {
    Queries queries;
    Keys keys;
    Values values;
  };

  explicit TiledAttention(const AttentionProblem& problem)
      : problem_(problem),
        blocks_(problem),
        value_slices_(divide_up(problem.v.first.cols, Tile.dim)) {}

  Index teams() const { return blocks_.count() * value_slices_; }
  double work() const {
    return double(teams()) * Tile.queries * Tile.dim * (problem_.k.first.rows + Tile.keys) / 4;
  }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int thread = team.thread();
    const int lane = thread % Backend::subgroup_width;
    const int row = thread / Backend::subgroup_width * subgroup_queries;
    Index rank = team.rank();
    const Index first_value = Tile.sliced ? take_digit(rank, value_slices_) * Tile.dim : 0;
    const auto block = blocks_.at(problem_, static_cast<Position>(rank), lane);
    if (block.queries == 0) return;

    const Position begin = block.first_key();
    const Position end = block.last_key(block.queries);
    const auto keys_in = [&](const Heads<const void>& tensor) {
      auto rows = tensor.at<const T>(block.batch, block.head / problem_.heads_per_key_head);
      rows.rows = block.key_row + end;
      return rows.from(block.key_row, 0);
    };
    const Stager<Queries, threads, Position> q(
        Rules(problem_, block, 0).template rows_in<const T>(problem_.q), thread);
    const Stager<Keys, threads, Position> k(keys_in(problem_.k), thread);
    const Stager<Values, threads, Position> v(keys_in(problem_.v).from(0, first_value).transposed(),
                                              thread);

    const bool has_slices = Tile.sliced && problem_.q.first.cols > Tile.dim;
    const auto fetch_keys = [&](Position key, int dim, bool with_queries) {
      if (with_queries) q.stage(scratch.queries, 0, dim);
      k.stage(scratch.keys, key, dim);
      Backend::commit_staging();
    };
    const auto synchronise = [&] {
      Backend::template await_staging<0>();
      team.barrier();
    };

    const Rules rules(problem_, block, row);
    AttentionState<Backend, T, Output, Rules> state(rules, lane);
    const Position own_end = row < block.queries ? block.last_key(row + subgroup_queries) : 0;
    if (begin < end) fetch_keys(begin, 0, true);
    for (Position key = begin; key < end; key += Tile.keys) {
      synchronise();  // the keys are here, and everybody has left the previous values
      v.stage(scratch.values, 0, key);
      Backend::commit_staging();

      const bool sees_any = key < own_end;
      Scores scores(lane);
      for (int dim = Tile.dim;; dim += Tile.dim) {
        if (sees_any) scores.template add_product<Tile.dim>(scratch.queries, row, scratch.keys, 0);
        synchronise();  // the values are here, and everybody has left the keys
        if (!has_slices || dim >= problem_.q.first.cols) break;
        fetch_keys(key, dim, true);
        synchronise();
      }
      if (key + Tile.keys < end) fetch_keys(key + Tile.keys, 0, has_slices);

      if (!sees_any) continue;
      state.weigh(scores, key);
      state.shrink();
      state.output().add_product(scores, scratch.values);
    }
    state.finish(first_value == 0);
    state.output().store(rules.template rows_in<T>(problem_.out).from(0, first_value));
  }

 private:
  AttentionProblem problem_;
  QueryBlocks<Backend, Tile.queries, Position> blocks_;
  Index value_slices_;
};

}  // namespace quern::detail
