// Fused attention. A team owns a tile of one head's queries, which stays in scratch while the keys
// and values stream past: the values arrive during the first product, and the next keys during the
// second. Scores, softmax states and the output stay in each subgroup's registers. Keys and values
// are read once for each tile of queries, and not at all where no query of the tile sees them.
//
// If `Sliced`, the head dimensions may exceed the tile's. Scores then add up over slices of the
// queries and keys, and each slice of the values has a team of its own.
#pragma once

#include "core/kernels/attention_problem.hpp"
#include "core/kernels/operand_tile.hpp"
#include "core/kernels/register_tile.hpp"
#include "core/kernels/softmax_state.hpp"
#include "core/kernels/tiles.hpp"

namespace quern::detail {

/// The attention of one subgroup's queries over the keys so far.
template <class Backend, class T, int Queries, int Dim>
class AttentionState {
  using Real = RealOf<T>;
  using Output = RegisterTile<Backend, T, Queries, Dim>;

 public:
  QUERN_INLINE explicit AttentionState(int lane) : output_(lane) {}

  /// Takes in a tile of keys by their scores, which become their weights.
  template <class Scores, class Values>
  QUERN_INLINE void absorb(Scores& scores, const Values& values) {
    QUERN_UNROLL
    for (int i = 0; i < Output::lane_rows; ++i) {
      auto& state = rows_[i];
      Real largest = state.max;
      scores.for_each_in_row(i, [&](Real s, int) { largest = Backend::max(largest, s); });
      const Real shrink = state.raise(Output::across_row(largest, Larger<Backend>{}));
      output_.for_each_in_row(i, [&](Real& value, int) { value *= shrink; });
      Real added = 0;
      scores.for_each_in_row(i, [&](Real& s, int) { added += s = state.weight(s); });
      state.sum += added;
    }
    output_.add_product(scores, values);
  }

  QUERN_INLINE void store(const Matrix<T>& target) {
    Real scales[Output::lane_rows];
    QUERN_UNROLL
    for (int i = 0; i < Output::lane_rows; ++i) {
      const Real sum = Output::across_row(rows_[i].sum, Add{});
      scales[i] = sum == 0 ? 0 : 1 / sum;
    }
    output_.store(target, false, [&](int i, Real value, Real) { return value * scales[i]; });
  }

 private:
  SoftmaxState<Backend, Real> rows_[Output::lane_rows];  ///< each sum is over this lane's keys
  Output output_;
};

template <class Backend, class T, AttentionTile Tile, bool Sliced>
class TiledAttention {
  using Real = RealOf<T>;
  static constexpr int subgroup_queries = Tile.queries / Tile.subgroups;
  using Scores = RegisterTile<Backend, T, subgroup_queries, Tile.keys>;

 public:
  static constexpr int threads = Tile.subgroups * Backend::subgroup_width;
  static constexpr int resident_teams = Tile.resident_teams;

  struct Scratch {
    static constexpr Contiguous key_order = staged_as<Backend>(Contiguous::depth);

    OperandTile<Backend, T, Tile.queries, Tile.dim, key_order> queries;
    OperandTile<Backend, T, Tile.keys, Tile.dim, key_order> keys;
    OperandTile<Backend, T, Tile.dim, Tile.keys, Contiguous::outer> values;
  };

  explicit TiledAttention(const AttentionProblem& problem)
      : problem_(problem),
        query_tiles_(divide_up(problem.q.first.rows, Tile.queries)),
        value_slices_(divide_up(problem.v.first.cols, Tile.dim)) {}

  Index teams() const { return query_tiles_ * value_slices_ * problem_.heads * problem_.batches; }
  double work() const {
    return double(teams()) * Tile.queries * Tile.dim * (problem_.k.first.rows + Tile.keys) / 4;
  }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    // The last queries come first: under a causal mask they have the most work.
    Index rank = team.rank();
    const Index first_query = (query_tiles_ - 1 - take_digit(rank, query_tiles_)) * Tile.queries;
    const Index first_value = Sliced ? take_digit(rank, value_slices_) * Tile.dim : 0;
    const Index head = take_digit(rank, problem_.heads);
    const Index key_head = head / problem_.heads_per_key_head;
    const auto q = problem_.q.at<const T>(rank, head).from(first_query, 0);
    const auto k = problem_.k.at<const T>(rank, key_head);
    const auto v = problem_.v.at<const T>(rank, key_head).from(0, first_value).transposed();
    const Index keys =
        problem_.visibility.keys_seen_by(first_query + min(q.rows, Tile.queries) - 1);

    const int thread = team.thread();
    const int lane = thread % Backend::subgroup_width;
    const int row = thread / Backend::subgroup_width * subgroup_queries;

    const auto fetch_keys = [&](Index key, Index dim) {
      if (key == 0 || (Sliced && q.cols > Tile.dim)) {
        scratch.queries.template stage<threads>(thread, q.from(0, dim));
      }
      scratch.keys.template stage<threads>(thread, k.from(key, dim));
      Backend::commit_staging();
    };
    const auto synchronise = [&] {
      Backend::template await_staging<0>();
      team.barrier();
    };

    AttentionState<Backend, T, subgroup_queries, Tile.dim> state(lane);
    if (keys > 0) fetch_keys(0, 0);
    for (Index key = 0; key < keys; key += Tile.keys) {
      synchronise();  // the keys are here, and everybody has left the previous values
      scratch.values.template stage<threads>(thread, v.from(0, key));
      Backend::commit_staging();

      Scores scores(lane);
      for (Index dim = Tile.dim;; dim += Tile.dim) {
        scores.add_product(scratch.queries, row, scratch.keys, 0);
        synchronise();  // the values are here, and everybody has left the keys
        if (!Sliced || dim >= q.cols) break;
        fetch_keys(key, dim);
        synchronise();
      }
      if (key + Tile.keys < keys) fetch_keys(key + Tile.keys, 0);

      scale_and_mask(scores, first_query + row, key);
      state.absorb(scores, scratch.values);
    }
    state.store(problem_.out.at<T>(rank, head).from(first_query + row, first_value));
  }

 private:
  QUERN_INLINE void scale_and_mask(Scores& scores, Index first_query, Index first_key) const {
    const auto scale = static_cast<Real>(problem_.scale);
    QUERN_UNROLL
    for (int i = 0; i < Scores::lane_rows; ++i) {
      scores.for_each_in_row(i, [&](Real& score, int) { score *= scale; });
    }
    const Visibility& visibility = problem_.visibility;
    if (first_key + Tile.keys <= visibility.keys_seen_by(first_query)) return;
    QUERN_UNROLL
    for (int i = 0; i < Scores::lane_rows; ++i) {
      const int seen =
          clamp_to(visibility.keys_seen_by(first_query + scores.row(i)) - first_key, Tile.keys);
      scores.for_each_in_row(i, [&](Real& score, int j) {
        if (scores.col(j) >= seen) score = -infinity<Real>;
      });
    }
  }

  AttentionProblem problem_;
  Index query_tiles_;
  Index value_slices_;
};

}  // namespace quern::detail
