// A team's walk over some keys, by the recurrence of state.hpp. Its queries stay in scratch while
// the keys and values stream past: the values arrive during the first product, and the next keys
// during the second. Scores, softmax states and the output stay in each subgroup's registers.
//
// An output too wide for one subgroup's registers is shared among `layers` of them. Each multiplies
// its share of the dimensions, and they add up their scores through scratch.
//
// If the tile is `sliced`, the head dimensions may exceed it. Scores then add up over slices of the
// queries and keys, and each slice of the values takes a walk of its own.
#pragma once

#include "core/base/tuning.hpp"
#include "core/ops/attention/state.hpp"
#include "core/tile/operand_tile.hpp"

namespace quern::detail {

template <class Position>
struct KeyRange {
  Position begin;
  Position end;
};

template <class Backend, class T, AttentionTile Tile>
using ScoresOf =
    RegisterTile<Backend, T, Tile.atom, Tile.queries * Tile.layers / Tile.subgroups, Tile.keys>;

/// Where each subgroup leaves its partial scores for the other layers.
template <class Backend, class T, AttentionTile Tile, bool Needed = (Tile.layers > 1)>
class ScoreExchange {
  using Real = RealOf<T>;
  using Scores = ScoresOf<Backend, T, Tile>;
  static constexpr int lanes = Backend::subgroup_width;

 public:
  QUERN_INLINE void give(Scores& scores, int thread) {
    scores.update([&](Real score, int i, int j) { return values_[i][j][thread] = score; });
  }

  /// Every layer adds in the same order, and so gets the same bits.
  QUERN_INLINE void add_up(Scores& scores, int thread) const {
    const int first = thread - thread / lanes % Tile.layers * lanes;
    scores.update([&](Real /*own*/, int i, int j) {
      Real sum = values_[i][j][first];
      QUERN_UNROLL
      for (int layer = 1; layer < Tile.layers; ++layer) sum += values_[i][j][first + layer * lanes];
      return sum;
    });
  }

 private:
  Real values_[Scores::lane_rows][Scores::lane_cols][Tile.subgroups * lanes];
};

template <class Backend, class T, AttentionTile Tile>
struct ScoreExchange<Backend, T, Tile, false> {
  QUERN_INLINE static void give(const auto& /*scores*/, int /*thread*/) {}
  QUERN_INLINE static void add_up(const auto& /*scores*/, int /*thread*/) {}
};

/// It lives in the team's scratch. Unless it `Carries`, it takes at most one period of keys.
template <class Backend, class T, AttentionTile Tile, bool Carries>
class KeyWalk : ScoreExchange<Backend, T, Tile> {
  static constexpr Contiguous key_order = staged_as<Backend>(Contiguous::depth);
  static constexpr int carry_period = keys_between_carries<Backend, T>(Tile);

 public:
  static constexpr int subgroup_queries = Tile.queries * Tile.layers / Tile.subgroups;
  static constexpr int subgroup_dim = Tile.dim / Tile.layers;
  using Queries = OperandTile<Backend, T, Tile.queries, Tile.dim, key_order>;
  using Keys = OperandTile<Backend, T, Tile.keys, Tile.dim, key_order>;
  using Values = OperandTile<Backend, T, Tile.dim, Tile.keys, Contiguous::outer>;
  using Output = RegisterTile<Backend, T, Tile.atom, subgroup_queries, subgroup_dim>;

  QUERN_INLINE static int first_query_of(int thread) {
    return thread / (Backend::subgroup_width * Tile.layers) * subgroup_queries;
  }
  QUERN_INLINE static int first_dim_of(int thread) {
    return thread / Backend::subgroup_width % Tile.layers * subgroup_dim;
  }

  /// Adds the keys to an `AttentionState`. `q`, `k` and `v` are stagers, and `dim` is the keys'.
  /// This subgroup's queries see none from `own_end` on.
  /// `with_result(thread, visit)` calls `visit` with the place of the subgroup's result, which a
  /// long walk uses to carry its sums.
  template <class Team, class Q, class K, class V, class Position, class State, class WithResult>
  QUERN_INLINE void run(const Team& team, const Q& q, const K& k, const V& v, Index dim,
                        const KeyRange<Position>& range, Position own_end, State& state,
                        const WithResult& with_result) {
    const bool has_slices = Tile.sliced && dim > Tile.dim;
    const auto fetch_keys = [&](Position key, int deep, bool with_queries) {
      const int thread = team.thread_afresh();
      if (with_queries) q.stage(queries_, 0, deep, thread);
      k.stage(keys_, key, deep, thread);
      Backend::commit_staging();
    };
    // Everybody must have left the previous values. A lone subgroup has barriers to spare, and so
    // asks for the next ones before it waits for the keys.
    const auto await_keys_and_fetch_values = [&](Position key) {
      constexpr bool is_alone = Tile.subgroups == 1;
      if (!is_alone) Backend::template await_staging<0>();
      team.barrier();
      v.stage(values_, 0, key, team.thread_afresh());
      Backend::commit_staging();
      if (is_alone) {
        Backend::template await_staging<1>();
        team.barrier();
      }
    };
    const auto synchronise = [&] {
      Backend::template await_staging<0>();
      team.barrier();
    };
    // At its end the values are here, and the next keys on their way.
    const auto queries_times_keys = [&](Position key, int thread) {
      const int first_dim = first_dim_of(thread);
      ScoresOf<Backend, T, Tile> scores(thread % Backend::subgroup_width);
      for (int deep = Tile.dim;; deep += Tile.dim) {
        if (key < own_end) {
          scores.template add_product_of<subgroup_dim, Tile.unroll>(
              queries_.from(first_query_of(thread), first_dim), keys_.from(0, first_dim));
          this->give(scores, thread);
        }
        synchronise();
        if (!has_slices || deep >= dim) break;
        fetch_keys(key, deep, true);
        synchronise();
      }
      if (key + Tile.keys < range.end) fetch_keys(key + Tile.keys, 0, has_slices);
      if (key < own_end) this->add_up(scores, thread);
      return scores;
    };

    const auto weights_of = [&](int thread) { return carried_[thread / Backend::subgroup_width]; };
    const auto carry = [&](bool is_last) {
      const int thread = team.thread_afresh();
      with_result(thread, [&](const auto& place) {
        state.carry(weights_of(thread), place, thread % Backend::subgroup_width, is_last);
      });
    };

    const bool is_long = Carries && range.end - range.begin > carry_period;
    if (is_long) state.start_carrying(weights_of(team.thread()));
    if (range.begin < range.end) fetch_keys(range.begin, 0, true);
    for (Position key = range.begin; key < range.end; key += Tile.keys) {
      if (is_long && ends_a_period<carry_period, Tile.keys>(key)) [[unlikely]] {
        carry(false);
      }
      await_keys_and_fetch_values(key);
      const int thread = team.thread_afresh();
      auto scores = queries_times_keys(key, thread);
      if (key >= own_end) continue;
      state.update_max(scores, key);
      state.rescale();
      state.exponentiate(scores, key);
      state.output().add_product(scores, values_.from(first_dim_of(thread)));
    }
    if (is_long) [[unlikely]] {
      carry(true);
    }
  }

 private:
  Queries queries_;
  Keys keys_;
  Values values_;
  CarriedWeight<RealOf<T>> carried_[Tile.subgroups][subgroup_queries];
};

}  // namespace quern::detail
