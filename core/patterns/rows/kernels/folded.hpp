// Folds of rows of any length and stride. Some threads of a team, the members, share a part of a
// row: they are neighbours if they lie along it, and otherwise the neighbours take neighbouring
// rows. Each holds one batch and a state, and scratch only the subgroups' states. Each byte is read
// once.
#pragma once

#include "core/patterns/rows/kernels/folding.hpp"
#include "core/tile/cut.hpp"

namespace quern::detail {

struct FoldPlan {
  Direction direction;
  PowerOfTwo members;
  PowerOfTwo rows;  ///< of a team
  Index parts = 1;
  Index part_length = 0;
};

/// A `Width` above 1 needs contiguous rows.
template <class Fold, int Width, LineTile Tile>
class FoldedRows {
  using Backend = typename Fold::Backend;
  using T = typename Fold::Element;
  using Problem = typename Fold::Problem;
  using State = typename Fold::State;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;

  struct Scratch {
    State states[threads];
  };

  FoldedRows(const Fold& fold, const FoldPlan& plan) : plan_(plan), fold_(fold) {}

  Index teams() const {
    return divide_up(fold_.problem.starts.count, plan_.rows.value()) * plan_.parts;
  }
  Footprints inputs() const { return footprints_of_lines(fold_.problem); }
  double work() const { return 2 * fold_.problem.elements(); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int thread = team.thread();
    const int member = lies_across() ? thread / plan_.rows : thread % plan_.members;
    Index strip = team.rank();
    const Index part = divmod(strip, plan_.parts);
    const Index row =
        strip * plan_.rows.value() + (lies_across() ? thread % plan_.rows : thread / plan_.members);
    const bool is_real = row < fold_.problem.starts.count;

    team.await_inputs();
    State state;
    if (is_real) absorb(fold_.input(fold_.problem.starts[row][Problem::x]), part, member, state);
    fold_.merge_members(team, scratch.states, lies_across() ? plan_.rows.value() : 1,
                        plan_.members.value(), member, state);
    if (is_real && member == 0) fold_.hand_in(row, part, state);
  }

 private:
  QUERN_INLINE bool lies_across() const {
    return Width == 1 && plan_.direction == Direction::across;
  }

  QUERN_INLINE void absorb(const T* x, Index part, int member, State& total) const {
    const auto& formula = fold_.formula;
    const Cut<Width, Index> cut(misalignment<Width>(x), fold_.problem.along.extent);
    const int step = plan_.members.value() * Width;
    const Index stride = Width > 1 ? 1 : fold_.problem.along.strides[Problem::x];
    const Index end = min(cut.begin + (part + 1) * plan_.part_length, cut.end);

    const Index begin = cut.begin + part * plan_.part_length + member * Width;
    QUERN_UNROLL_BY(1)
    for (Index first = begin; first < end;) {
      const bool is_first = first == begin;
      State state;
      QUERN_UNROLL_BY(1)
      for (int n = 0; n < batches_of_a_block && first < end; ++n, first += step * Tile.packs) {
        FoldBatch<Backend, T, Tile.packs, Width> batch{first, step, {}};
        const T* source = x + first * stride;
        batch.fill(clamp_to(end - first, step * Tile.packs), Fold::filler(),
                   [&](int /*p*/, bool is_there, Pack<T, Width>& pack) {
                     if (is_there) pack = Backend::template load<Width>(source);
                     source = Backend::step(source, step * stride);
                   });
        formula.absorb(state, batch);
      }
      is_first ? void(total = state) : formula.merge(total, state);
    }
    QUERN_UNROLL_BY(1)
    for (int n = member; Width > 1 && part == 0 && cut.loose(n) < cut.length;
         n += plan_.members.value())
      formula.absorb(total, FoldBatch<Backend, T, 1>{cut.loose(n), 0, {{x[cut.loose(n)]}}});
  }

  FoldPlan plan_;
  Fold fold_;
};

}  // namespace quern::detail
