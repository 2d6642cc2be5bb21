// A team's walk over some keys. Its queries stay in scratch while the keys and values stream past:
// the values arrive during the first product, and the next keys during the second. Scores, softmax
// states and the output stay in each subgroup's registers.
//
// If the tile is `sliced`, the head dimensions may exceed it. Scores then add up over slices of the
// queries and keys, and each slice of the values takes a walk of its own.
#pragma once

#include "core/kernels/attention_state.hpp"
#include "core/kernels/operand_tile.hpp"
#include "core/kernels/tiles.hpp"

namespace quern::detail {

template <class Position>
struct KeyRange {
  Position begin;
  Position end;
  Position own_end;  ///< where this subgroup's queries see no more
};

/// It lives in the team's scratch.
template <class Backend, class T, AttentionTile Tile>
class KeyWalk {
  static constexpr Contiguous key_order = staged_as<Backend>(Contiguous::depth);

 public:
  static constexpr int subgroup_queries = Tile.queries / Tile.subgroups;
  using Queries = OperandTile<Backend, T, Tile.queries, Tile.dim, key_order>;
  using Keys = OperandTile<Backend, T, Tile.keys, Tile.dim, key_order>;
  using Values = OperandTile<Backend, T, Tile.dim, Tile.keys, Contiguous::outer>;
  using Output = RegisterTile<Backend, T, Tile.atom, subgroup_queries, Tile.dim>;

  QUERN_INLINE static int first_query_of(int thread) {
    return thread / Backend::subgroup_width * subgroup_queries;
  }

  /// Adds the keys to an `AttentionState`. `q`, `k` and `v` are stagers, and `dim` is the keys'.
  template <class Team, class Q, class K, class V, class Position, class State>
  QUERN_INLINE void run(const Team& team, const Q& q, const K& k, const V& v, Index dim,
                        const KeyRange<Position>& range, State& state) {
    const bool has_slices = Tile.sliced && dim > Tile.dim;
    const auto fetch_keys = [&](Position key, int deep, bool with_queries) {
      if (with_queries) q.stage(queries_, 0, deep);
      k.stage(keys_, key, deep);
      Backend::commit_staging();
    };
    const auto synchronise = [&] {
      Backend::template await_staging<0>();
      team.barrier();
    };

    if (range.begin < range.end) fetch_keys(range.begin, 0, true);
    for (Position key = range.begin; key < range.end; key += Tile.keys) {
      // Everybody must have left the previous values. A lone subgroup has barriers to spare, and so
      // asks for the next ones before it waits for the keys.
      constexpr bool is_alone = Tile.subgroups == 1;
      if (!is_alone) Backend::template await_staging<0>();
      team.barrier();
      v.stage(values_, 0, key);
      Backend::commit_staging();
      if (is_alone) {
        Backend::template await_staging<1>();
        team.barrier();
      }

      const bool sees_any = key < range.own_end;
      Scores scores(team.thread() % Backend::subgroup_width);
      for (int deep = Tile.dim;; deep += Tile.dim) {
        if (sees_any) {
          scores.template add_product<Tile.dim>(queries_, first_query_of(team.thread()), keys_, 0);
        }
        synchronise();  // the values are here, and everybody has left the keys
        if (!has_slices || deep >= dim) break;
        fetch_keys(key, deep, true);
        synchronise();
      }
      if (key + Tile.keys < range.end) fetch_keys(key + Tile.keys, 0, has_slices);

      if (!sees_any) continue;
      state.weigh(scores, key);
      state.shrink();
      state.output().add_product(scores, values_);
    }
  }

 private:
  using Scores = RegisterTile<Backend, T, Tile.atom, subgroup_queries, Tile.keys>;

  Queries queries_;
  Keys keys_;
  Values values_;
};

}  // namespace quern::detail
