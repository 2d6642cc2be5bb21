// Attention for few queries, which is bound by reading the keys and values. A team has the queries
// of all the heads that share a key head, so it reads those once for them all. If the keys are
// split, each team walks over an equal share of all groups' keys and leaves its results for a
// merge. Otherwise it has one whole group. The keys may lie in pages.
#pragma once

#include "core/kernels/group_blocks.hpp"
#include "core/kernels/key_shares.hpp"
#include "core/kernels/key_walk.hpp"
#include "core/kernels/merge_problem.hpp"
#include "core/kernels/pages.hpp"
#include "core/kernels/score_rules.hpp"
#include "core/kernels/token_stager.hpp"

namespace quern::detail {

/// Where split attention leaves its results. Each array has a place for every row of a group in
/// every slot, and what share `s` has of group `g` goes to slot `g + s`.
template <class Real>
struct PartialResults {
  Index shares = 0;  ///< none if the keys are not split
  Real* outs = nullptr;
  Real* maxima = nullptr;
  Real* sums = nullptr;
  PartRange* ranges = nullptr;  ///< the shares of each group
};

template <class Backend, class T, AttentionTile Tile>
class GroupAttention {
  using Real = RealOf<T>;
  using Walk = KeyWalk<Backend, T, Tile>;
  using Rules = ScoreRules<Backend, T, GroupBlock, true>;
  using Shares = KeyShares<Backend, Tile.keys>;

 public:
  static constexpr int threads = Tile.subgroups * Backend::subgroup_width;
  static constexpr int resident_teams = Tile.resident_teams;
  using Scratch = Walk;

  GroupAttention(const AttentionProblem& problem, const PartialResults<Real>& partial)
      : problem_(problem),
        partial_(partial),
        heads_(problem.q.first.rows),
        key_heads_(problem.heads / problem.heads_per_key_head),
        blocks_(divide_up(problem.group_rows(), Tile.queries)),
        value_slices_(divide_up(problem.v.first.cols, Tile.dim)) {}

  Index teams() const {
    return (partial_.shares > 0 ? partial_.shares : problem_.groups()) * blocks_ * value_slices_;
  }
  double work() const {
    return double(problem_.groups() * blocks_ * value_slices_) * Tile.queries * Tile.dim *
           (problem_.k.first.rows + Tile.keys) / 4;
  }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Walk& walk) const {
    Piece piece{.share = team.rank()};
    piece.first_value = Tile.sliced ? take_digit(piece.share, value_slices_) * Tile.dim : 0;
    piece.first_row = take_digit(piece.share, blocks_) * Tile.queries;

    Index size = Index{1} << 62;  // of a share, in tiles
    Index left = 1;
    ShareStart at{.sequence = piece.share, .key_head = 0, .tile = 0};
    if (partial_.shares > 0) {
      const Shares shares(problem_, key_heads_, partial_.shares,
                          team.thread() % Backend::subgroup_width);
      size = shares.size();
      left = min(size, shares.total() - piece.share * size);
      if (left <= 0) return;
      at = shares.find(piece.share * size);
    } else {
      at.key_head = take_digit(at.sequence, key_heads_);
    }

    for (Index done = 0; done < left;) {
      const SequenceKeys keys(problem_, at.sequence);
      const Index tiles = Shares::tiles_of(keys);
      const Index taken = min(tiles - at.tile, size - done);
      attend(team, walk, piece, at, keys,
             at.tile + taken == tiles ? keys.length : keys.begin + (at.tile + taken) * Tile.keys);
      if (partial_.shares > 0 && at.tile == 0 && piece.is_first() && team.thread() == 0) {
        const Index last = piece.share + (done + tiles - 1) / size;
        partial_.ranges[group_of(at)] = {static_cast<int>(piece.share), static_cast<int>(last)};
      }
      done += taken;
      at = at.key_head + 1 < key_heads_ ? ShareStart{at.sequence, at.key_head + 1, 0}
                                        : ShareStart{at.sequence + 1, 0, 0};
    }
  }

 private:
  /// What a team has of every group that it visits.
  struct Piece {
    QUERN_INLINE bool is_first() const { return first_row == 0 && first_value == 0; }

    Index share;
    Index first_row = 0;
    Index first_value = 0;
  };

  /// Stages from pages or not, as the problem has it.
  template <class Panel, TokenIndex Along>
  struct KeyStager {
    QUERN_INLINE void stage(Panel& tile, Index outer, Index deep) const {
      if (is_paged) return paged.stage(tile, outer, deep);
      plain.stage(tile, outer, deep);
    }

    bool is_paged;
    Stager<Panel, threads> plain;
    TokenStager<Panel, threads, Along, PagedTokens<T>> paged;
  };

  QUERN_INLINE Index group_of(const ShareStart& at) const {
    return at.sequence * key_heads_ + at.key_head;
  }

  template <class Panel, TokenIndex Along>
  QUERN_INLINE KeyStager<Panel, Along> stager_of(const Heads<const void>& tensor,
                                                 const ShareStart& at, Index end, Index first_col,
                                                 int thread) const {
    const bool is_paged = static_cast<bool>(problem_.pages);
    auto rows = tensor.at<const T>(is_paged ? 0 : at.sequence, at.key_head).from(0, first_col);
    rows.rows = end;
    return {is_paged,
            {Along == TokenIndex::outer ? rows : rows.transposed(), thread},
            {{rows, tensor.batch_stride, problem_.pages, at.sequence}, thread}};
  }

  /// To the group's keys from the tile `at` up to `end`.
  template <class Team>
  QUERN_INLINE void attend(const Team& team, Walk& walk, const Piece& piece, const ShareStart& at,
                           const SequenceKeys& keys, Index end) const {
    const int thread = team.thread();
    const int lane = thread % Backend::subgroup_width;
    const int row = Walk::first_query_of(thread);
    const Index begin = keys.begin + at.tile * Tile.keys;
    const RunPlace first = heads_[piece.first_row];
    GroupBlock block{{.batch = at.sequence,
                      .head = at.key_head * problem_.heads_per_key_head + first.run,
                      .query_row = first.place,
                      .key_row = 0,
                      .queries = clamp_to(problem_.group_rows() - piece.first_row, Tile.queries),
                      .keys = keys.length,
                      .low = keys.position - problem_.band.left,
                      .high = keys.position + problem_.band.right + 1,
                      .is_bad = keys.is_bad},
                     heads_};
    if (problem_.pages &&
        !has_pages<Backend>(problem_.pages, at.sequence, at.tile == 0 ? 0 : begin, end, lane)) {
      block.is_bad = true;
    }

    // A block of one head may see less than the whole group does.
    const Index hidden = block.low + block.least_shift(0, block.queries) - begin;
    const Index seen = min(end, block.high + block.most_shift(0, block.queries));
    const KeyRange<Index> range{begin + max(hidden, 0) / Tile.keys * Tile.keys, seen,
                                row < block.queries ? seen : 0};
    const TokenStager<typename Walk::Queries, threads, TokenIndex::outer, GroupTokens<T>> q(
        {block.rows_in<const T>(problem_.q, 0)}, thread);
    const auto k =
        stager_of<typename Walk::Keys, TokenIndex::outer>(problem_.k, at, seen, 0, thread);
    const auto v = stager_of<typename Walk::Values, TokenIndex::depth>(problem_.v, at, seen,
                                                                       piece.first_value, thread);
    const Rules rules(problem_, block, row);
    AttentionState<Backend, T, typename Walk::Output, Rules> state(rules, lane);
    walk.run(team, q, k, v, problem_.q.first.cols, range, state);

    if (partial_.shares == 0) {
      state.finish(piece.first_value == 0);
      return state.output().store(
          rules.template rows_in<T>(problem_.out).from(0, piece.first_value));
    }
    const Index place =
        (group_of(at) + piece.share) * problem_.group_rows() + piece.first_row + row;
    state.finish_with([&](int query, Real maximum, Real sum) {
      if (piece.first_value != 0 || row + query >= block.queries) return;
      partial_.maxima[place + query] = maximum;
      partial_.sums[place + query] = block.is_bad ? not_a_number<Real> : sum;
    });
    const Index dim = problem_.v.first.cols;
    const Matrix<Real> outs{partial_.outs + place * dim, block.queries - row, dim, dim, 1};
    state.output().store(outs.from(0, piece.first_value));
  }

  AttentionProblem problem_;
  PartialResults<Real> partial_;
  Runs heads_;
  Index key_heads_;
  Index blocks_;  ///< of a group's rows
  Index value_slices_;
};

}  // namespace quern::detail
