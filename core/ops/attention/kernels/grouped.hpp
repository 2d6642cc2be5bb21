// Grouped-query attention for few queries, as in decoding, which is bound by reading the keys and
// values. A team has the queries of all the heads that share a key head, so it reads those once for
// them all. The keys may lie in pages, and may be split among teams (flash-decoding), which then
// leave their results for a merge. Scratch and registers hold what they do in tiled.hpp.
#pragma once

#include <type_traits>

#include "core/ops/attention/kernels/group_blocks.hpp"
#include "core/ops/attention/kernels/key_walk.hpp"
#include "core/ops/attention/kernels/token_stager.hpp"
#include "core/ops/attention/key_shares.hpp"
#include "core/ops/attention/pages.hpp"
#include "core/ops/attention/score_rules.hpp"
#include "core/ops/merge/problem.hpp"

namespace quern::detail {

/// Where split attention leaves its results. Each array has a place for every row of a group in
/// every slot.
template <class Real>
struct PartialResults {
  KeySharing sharing = {};
  Real* outs = nullptr;
  Real* maxima = nullptr;
  Real* sums = nullptr;
  PartRange* ranges = nullptr;  ///< the stretches that reach into each group
};

/// Unless it is `General`, the problem is small, has no general options, its inputs are made of
/// whole aligned packs, and no team has more keys than it can add up without a carry.
template <class Backend, class T, AttentionTile Tile, bool General>
class GroupAttention {
  using Real = RealOf<T>;
  using Position = std::conditional_t<General, Index, int>;
  using Walk = KeyWalk<Backend, T, Tile, General>;
  using Block = GroupBlock<Position>;
  using Rules = ScoreRules<Backend, T, Block, all_or_none(General)>;
  using Place = TilePlace<Position>;

 public:
  static constexpr int threads = Tile.subgroups * Backend::subgroup_width;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;
  using Scratch = Walk;

  GroupAttention(const AttentionProblem& problem, const PartialResults<Real>& partial)
      : partial_(partial),
        head_runs_(problem.q.first.rows),
        key_heads_(static_cast<Position>(problem.heads / problem.heads_per_key_head)),
        groups_(static_cast<Position>(problem.groups())),
        rows_(static_cast<Position>(problem.group_rows())),
        blocks_(static_cast<Position>(divide_up(rows_, Tile.queries))),
        value_slices_(static_cast<int>(divide_up(problem.v.first.cols, Tile.dim))),
        problem_(problem) {}

  Index teams() const {
    const KeySharing& sharing = partial_.sharing;
    return (sharing.stretches > 0 ? sharing.stretches : groups_ * sharing.parts) * blocks_ *
           value_slices_;
  }
  Footprints inputs() const { return problem_.inputs(); }
  double work() const {
    return double(problem_.groups() * blocks_ * value_slices_) * Tile.queries * Tile.dim *
           (problem_.k.first.rows + Tile.keys) / 4;
  }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Walk& walk) const {
    Piece piece{.share = static_cast<Position>(team.rank())};
    if (Tile.sliced)
      piece.first_value = static_cast<int>(divmod(piece.share, value_slices_)) * Tile.dim;
    piece.first_row = divmod(piece.share, blocks_) * Tile.queries;
    if (problem_.kv_lengths) team.await_inputs();

    Position left = 0;  // of the team's tiles
    Place at;
    const auto stretches = static_cast<Position>(partial_.sharing.stretches);
    if (stretches > 0) {
      const KeyTiles<Backend, Tile.keys, Position> all(problem_, key_heads_,
                                                       team.thread() % Backend::subgroup_width);
      const Position count = all.count();
      const Position size = (count - 1) / stretches + 1;
      left = min(size, count - piece.share * size);
      if (left <= 0) return;
      at = all[piece.share * size];
    } else {
      at.sequence = divmod(piece.share, groups_);
      at.key_head = divmod(at.sequence, key_heads_);
      const Position tiles = SequenceKeys<Position>(problem_, at.sequence).tiles(Tile.keys);
      left = (tiles - 1) / partial_.sharing.parts + 1;
      at.tile = min(piece.share * left, tiles);
      left = min(left, tiles - at.tile);
      piece.share *= groups_;
    }

    QUERN_UNROLL_BY(1)
    do {
      const SequenceKeys<Position> keys(problem_, at.sequence);
      const Position rest = keys.tiles(Tile.keys) - at.tile;
      attend(team, walk, piece, at, keys,
             rest <= left ? keys.length : keys.begin + (at.tile + left) * Tile.keys);
      if (stretches > 0 && piece.first_row == 0 && piece.first_value == 0 && team.thread() == 0) {
        PartRange& range = partial_.ranges[group_of(at)];
        if (at.tile == 0) range.first = static_cast<int>(piece.share);
        if (rest <= left) range.last = static_cast<int>(piece.share);
      }
      left -= rest;
      at = at.key_head + 1 < key_heads_ ? Place{at.sequence, at.key_head + 1}
                                        : Place{at.sequence + 1};
    } while (left > 0);
  }

 private:
  /// What a team has of every group that it visits.
  struct Piece {
    Position share;  ///< once it is found, from the group's number to its slot
    Position first_row = 0;
    int first_value = 0;
  };

  template <class Panel, TokenIndex Along, template <class, class> class Tokens>
  using Stages = TokenStager<Panel, threads, Along, Tokens<T, Position>, General>;

  QUERN_INLINE Position group_of(const Place& at) const {
    return at.sequence * key_heads_ + at.key_head;
  }

  QUERN_INLINE Block block_of(const Piece& piece, const Place& at,
                              const SequenceKeys<Position>& keys) const {
    const RunPlace<Position> first = head_runs_[piece.first_row];
    return {
        QueryBlock<Position>{
            .batch = at.sequence,
            .output_batch = at.sequence,
            .head = at.key_head * static_cast<Position>(problem_.heads_per_key_head) + first.run,
            .query_row = first.place,
            .key_row = 0,
            .queries = clamp_to(rows_ - piece.first_row, Tile.queries),
            .keys = keys.length,
            .low = keys.low,
            .high = keys.high,
            .is_bad = keys.is_bad},
        head_runs_};
  }

  /// Attends to the group's keys from the tile `at` up to `end`.
  template <class Team>
  QUERN_INLINE void attend(const Team& team, Walk& walk, const Piece& piece, const Place& at,
                           const SequenceKeys<Position>& keys, Position end) const {
    const int thread = team.thread();
    const int lane = thread % Backend::subgroup_width;
    const int row = Walk::first_query_of(thread);
    Block block = block_of(piece, at, keys);

    // A block of one head may see less than the whole group does.
    const Position begin = keys.begin + at.tile * Tile.keys;
    const Position hidden = block.low + block.least_shift(0, block.queries) - begin;
    const Position seen = min(end, block.high + block.most_shift(0, block.queries));
    const KeyRange<Position> range{begin + max(hidden, 0) / Tile.keys * Tile.keys, seen};
    const auto tokens_in = [&](const Heads<const void>& tensor, int first_col) {
      auto rows =
          tensor.at<const T>(problem_.pages ? 0 : at.sequence, at.key_head).from(0, first_col);
      rows.rows = seen;
      return KeyTokens<T, Position>{rows, tensor.batch_stride, problem_.pages, at.sequence};
    };
    const Stages<typename Walk::Queries, TokenIndex::outer, QueryTokens> q(
        {block.template rows_in<const T>(problem_.q, 0)});
    const Stages<typename Walk::Keys, TokenIndex::outer, KeyTokens> k(tokens_in(problem_.k, 0));
    const Stages<typename Walk::Values, TokenIndex::depth, KeyTokens> v(
        tokens_in(problem_.v, piece.first_value));
    const Rules rules(problem_, block, row);
    AttentionState<Backend, T, typename Walk::Output, Rules> state(rules, lane);

    const auto slot_of = [&](int first) {
      return Index{group_of(at) + piece.share} * rows_ + piece.first_row + first;
    };
    const auto with_result = [&](int own, const auto& visit) {
      const int first = Walk::first_query_of(own);
      const int col = piece.first_value + Walk::first_dim_of(own);
      if (!partial_.sharing.is_split()) {
        return visit(block.template rows_in<T>(problem_.out, first).from(0, col));
      }
      const Index dim = problem_.v.first.cols;
      Real* const rows = partial_.outs + slot_of(first) * dim;
      visit(Matrix<Real>{rows, block.queries - first, dim, dim, 1}.from(0, col));
    };

    team.await_inputs();
    walk.run(team, q, k, v, problem_.q.first.cols, range, row < block.queries ? seen : 0, state,
             with_result);
    if (problem_.pages &&
        !has_pages<Backend>(problem_.pages, at.sequence, at.tile == 0 ? 0 : begin, end, lane)) {
      block.is_bad = true;
    }

    const bool records = piece.first_value + Walk::first_dim_of(thread) == 0;
    state.finish_with([&](int query, Real maximum, Real sum) {
      if (!records || row + query >= block.queries) return;
      if (!partial_.sharing.is_split()) return rules.record(query, maximum, sum);
      partial_.maxima[slot_of(row) + query] = maximum;
      partial_.sums[slot_of(row) + query] = block.is_bad ? not_a_number<Real> : sum;
    });
    with_result(thread, [&](const auto& place) { state.output().store(place); });
  }

  PartialResults<Real> partial_;
  Runs head_runs_;
  Position key_heads_;
  Position groups_;
  Position rows_;    ///< of a group
  Position blocks_;  ///< of those
  int value_slices_;
  AttentionProblem problem_;
};

}  // namespace quern::detail
