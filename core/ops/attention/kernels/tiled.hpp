// FlashAttention. For each tile of keys, with the running maximum `m` and sum `l` of each query,
//
//   s = q k^T,  m' = max(m, rowmax(s)),  p = exp(s - m'),  f = exp(m - m')
//   l = f l + rowsum(p),  o = f o + p v
//
// and the result is `o / l`. A team owns a block of one head's queries, and walks over the keys
// that any of them sees. So keys and values are read once for each block, and not at all where they
// are hidden. The queries and a tile each of keys and values are in scratch; the scores, states and
// output are in registers.
#pragma once

#include <type_traits>

#include "core/ops/attention/kernels/key_walk.hpp"
#include "core/ops/attention/score_rules.hpp"
#include "core/tile/stager.hpp"

namespace quern::detail {

/// What a kernel can do beyond the commonest attention. Each costs it registers or code.
struct AttentionForm {
  bool is_general = false;  ///< has the general options
  bool is_huge = false;     ///< takes problems that are not small
  bool carries = true;      ///< takes more than one period of keys
  bool splits = true;       ///< takes keys in parts
};

template <class Backend, class T, AttentionTile Tile, AttentionForm Form>
class TiledAttention {
  using Position = std::conditional_t<Form.is_huge, Index, int>;
  using Walk = KeyWalk<Backend, T, Tile, Form.carries>;
  using Rules = ScoreRules<Backend, T, QueryBlock<Position>, all_or_none(Form.is_general)>;
  static constexpr int promised_bytes = Tile.scratch_bytes(sizeof(T));
  static constexpr bool shares_plan = Tile.subgroups > 1;
  /// Whether a subgroup has a register left to know where its own keys end.
  static constexpr bool stops_early = Tile.queries <= 64 || (sizeof(T) == 2 && Tile.dim <= 64);

 public:
  static constexpr int threads = Tile.subgroups * Backend::subgroup_width;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;

  /// What all of a team's threads know alike.
  struct Plan {
    QueryBlock<Position> block;
    Stager<typename Walk::Queries, threads, Position> q;
    Stager<typename Walk::Keys, threads, Position> k;
    Stager<typename Walk::Values, threads, Position> v;
  };

  struct Scratch {
    Walk walk;
    Plan plan;  ///< if the team `shares_plan`
  };

  explicit TiledAttention(const AttentionProblem& problem)
      : problem_(problem),
        blocks_(problem),
        value_slices_(divide_up(problem.v.first.cols, Tile.dim)) {}

  Index teams() const { return blocks_.count() * value_slices_; }
  Footprints inputs() const { return problem_.inputs(); }
  double work() const {
    return double(teams()) * Tile.queries * Tile.dim * (problem_.k.first.rows + Tile.keys) / 4;
  }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    static_assert(sizeof(Scratch) <= promised_bytes);
    const int thread = team.thread();
    const int lane = thread % Backend::subgroup_width;
    const int row = Walk::first_query_of(thread);
    Index rank = team.rank();
    const int first_value =
        Tile.sliced ? static_cast<int>(divmod(rank, value_slices_)) * Tile.dim : 0;
    if (problem_.has_lengths()) team.await_inputs();
    const auto block = blocks_.at(problem_, static_cast<Position>(rank), lane);
    if (block.queries == 0) return;

    const Position end = block.end_of_keys(block.queries);
    const auto keys_in = [&](const Heads<const void>& tensor) {
      auto rows = tensor.at<const T>(block.batch, blocks_.key_head_of(block));
      rows.rows = block.key_row + end;
      return rows.from(block.key_row, 0);
    };
    const Plan own_plan{block, decltype(Plan::q)(block.template rows_in<const T>(problem_.q, 0)),
                        decltype(Plan::k)(keys_in(problem_.k)),
                        decltype(Plan::v)(keys_in(problem_.v).from(0, first_value).transposed())};
    if constexpr (shares_plan) {
      if (thread == 0) scratch.plan = own_plan;
      team.barrier();
    }
    const Plan& plan = shares_plan ? scratch.plan : own_plan;

    const Rules rules(problem_, plan.block, row);
    AttentionState<Backend, T, typename Walk::Output, Rules> state(rules, lane);
    const Position own_end = !stops_early          ? end
                             : row < block.queries ? block.end_of_keys(row + Walk::subgroup_queries)
                                                   : 0;
    const auto with_result = [&](int own, const auto& visit) {
      const auto place = [&]<class Element>(Element /*type*/) {
        return plan.block.template rows_in<Element>(problem_.out, Walk::first_query_of(own))
            .from(0, first_value + Walk::first_dim_of(own));
      };
      if constexpr (Form.splits && sizeof(T) == 2) {
        if (problem_.key_parts > 1) return visit(place(RealOf<T>{}));
      }
      visit(place(T{}));
    };
    team.await_inputs();
    scratch.walk.run(team, plan.q, plan.k, plan.v, problem_.q.first.cols,
                     KeyRange<Position>{block.first_key(), end}, own_end, state, with_result);
    state.finish(first_value + Walk::first_dim_of(thread) == 0);
    with_result(thread, [&](const auto& place) { state.output().store(place); });
  }

 private:
  AttentionProblem problem_;
  QueryBlocks<Backend, Tile.queries, Position, Form.splits> blocks_;
  Index value_slices_;
};

}  // namespace quern::detail
