// Folds of many short rows that lie side by side. A thread owns a few whole rows, and its
// neighbours the neighbouring ones. All its elements are in flight at once. There is no scratch,
// and each byte is read once.
#pragma once

#include "core/patterns/rows/kernels/folding.hpp"

namespace quern::detail {

/// A thread has `Tile.packs` batches, of which each of its rows takes `Batches`.
template <class Fold, LineTile Tile, int Batches>
class FoldedShortRows {
  using Backend = typename Fold::Backend;
  using T = typename Fold::Element;
  using Problem = typename Fold::Problem;
  static constexpr int batch_size = 8;
  /// Costly formulas have no registers for many rows.
  static constexpr int own_rows = min(Tile.packs / Batches, Problem::is_costly ? 2 : Tile.packs);

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;
  struct Scratch {};

  static bool holds(const Problem& rows) {
    return rows.along.extent > 0 && rows.along.extent <= Batches * batch_size;
  }

  explicit FoldedShortRows(const Fold& fold)
      : length_(static_cast<int>(fold.problem.along.extent)), fold_(fold) {}

  Index teams() const { return divide_up(fold_.problem.starts.count, threads * own_rows); }
  Footprints inputs() const { return footprints_of_lines(fold_.problem); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& /*scratch*/) const {
    const Problem& problem = fold_.problem;
    const Index first_row = team.rank() * (threads * own_rows) + team.thread();
    Offsets<Problem::tensors> starts[own_rows];
    QUERN_UNROLL
    for (int r = 0; r < own_rows; ++r)
      starts[r] = problem.starts[min(first_row + r * threads, problem.starts.count - 1)];

    team.await_inputs();
    FoldBatch<Backend, T, batch_size> batches[own_rows][Batches];
    QUERN_UNROLL
    for (int r = 0; r < own_rows; ++r) {
      const T* x = fold_.input(starts[r][Problem::x]);
      QUERN_UNROLL
      for (int i = 0; i < Batches * batch_size; ++i) {
        batches[r][i / batch_size].packs[i % batch_size] = {i < length_ ? *x : Fold::filler()};
        x = Backend::step(x, problem.along.strides[Problem::x]);
      }
      QUERN_UNROLL
      for (int tensor = 1; tensor < Problem::inputs; ++tensor) {
        const int size = problem.types[tensor] == ElementType::int32 ? 4 : 8;
        Backend::prefetch(problem.template at<const char>(tensor, starts[r][tensor] * size));
      }
    }
    QUERN_UNROLL
    for (int r = 0; r < own_rows; ++r) {
      typename Fold::State state;
      QUERN_UNROLL
      for (int b = 0; b < Batches; ++b) {
        batches[r][b].first = b * batch_size;
        batches[r][b].step = 1;
        if (b == 0 || b * batch_size < length_) fold_.formula.absorb(state, batches[r][b]);
      }
      if (first_row + r * threads < problem.starts.count) fold_.finish(starts[r], state);
    }
  }

 private:
  int length_;
  Fold fold_;
};

}  // namespace quern::detail
