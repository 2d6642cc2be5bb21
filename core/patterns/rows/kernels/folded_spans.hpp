// Folds of short rows that follow each other without gaps, and so do not begin on packs. A team
// copies a span of them to scratch at once. A thread then has a row, or for longer rows one of the
// pieces that the subgroups share. Each byte is read once.
#pragma once

#include "core/patterns/rows/kernels/folding.hpp"
#include "core/tile/stretch.hpp"

namespace quern::detail {

template <class Fold, LineTile Tile>
class FoldedSpans {
  using Backend = typename Fold::Backend;
  using T = typename Fold::Element;
  using Problem = typename Fold::Problem;
  using State = typename Fold::State;
  static constexpr int width = pack_width<T>;
  static constexpr int capacity = Tile.threads * Tile.packs * width;
  static constexpr int most_members = Tile.threads / Backend::subgroup_width;
  static constexpr int batch_size = 8;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;

  struct Scratch {
    alignas(pack_bytes) T span[capacity + width];
    State states[threads];
  };

  static bool holds(const Problem& rows) {
    Index size = rows.along.extent;
    for (int a = 0; a < rows.starts.rank; size *= rows.starts.axes[a++].extent) {
      if (rows.starts.axes[a].strides[Problem::x] != size) return false;
    }
    return rows.along.strides[Problem::x] == 1 && rows.along.extent > 0 &&
           rows.along.extent <= Tile.packs * width * most_members;
  }

  explicit FoldedSpans(const Fold& fold)
      : length_(static_cast<int>(fold.problem.along.extent)),
        members_(divide_up(length_, Tile.packs * width), most_members),
        at_once_(threads / members_, threads),
        rows_(members_.value() > 1 ? at_once_.value() : capacity / length_ / threads * threads),
        piece_(static_cast<int>(divide_up(length_, members_.value() * batch_size)) * batch_size),
        fold_(fold) {}

  Index teams() const { return divide_up(fold_.problem.starts.count, rows_); }
  Footprints inputs() const { return footprints_of_lines(fold_.problem); }
  double work() const { return 2 * fold_.problem.elements(); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int thread = team.thread();
    const Index first_row = team.rank() * rows_;
    const int rows = clamp_to(fold_.problem.starts.count - first_row, rows_);
    const T* const span = fold_.input(first_row * length_);
    const int skew = misalignment<width>(span);

    team.await_inputs();
    QUERN_UNROLL_BY(2)
    for (int at = thread * width - skew; at < rows * length_; at += threads * width)
      stage_pack<Backend>(scratch.span + skew + at, span, at, min(rows * length_ - at, width));
    Backend::commit_staging();
    Backend::template await_staging<0>();
    team.barrier();

    const int member = thread / at_once_;
    const int end = min((member + 1) * piece_, length_);
    QUERN_UNROLL_BY(1)
    for (int row = thread % at_once_; row < rows_; row += at_once_.value()) {
      const T* const x = scratch.span + skew + row * length_;
      State state;
      QUERN_UNROLL_BY(1)
      for (int first = member * piece_; row < rows && first < end; first += batch_size) {
        FoldBatch<Backend, T, batch_size> batch{first, 1, {}};
        batch.fill(end - first, Fold::filler(), [&](int i, bool is_there, Pack<T, 1>& element) {
          if (is_there) element = {x[first + i]};
        });
        fold_.formula.absorb(state, batch);
      }
      fold_.merge_apart(team, scratch.states, at_once_.value(), members_.value(), member, state);
      if (row < rows && member == 0) fold_.finish(first_row + row, state);
    }
  }

 private:
  int length_;
  PowerOfTwo members_;
  PowerOfTwo at_once_;  ///< rows
  int rows_;            ///< of a team
  int piece_;           ///< of a row, for each member
  Fold fold_;
};

}  // namespace quern::detail
