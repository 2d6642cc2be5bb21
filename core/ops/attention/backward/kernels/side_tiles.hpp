// Some queries or keys in scratch, with all their operands.
#pragma once

#include "core/base/tuning.hpp"
#include "core/ops/attention/backward/problem.hpp"
#include "core/tile/stager.hpp"

namespace quern::detail {

/// A subgroup owns so many queries or keys.
inline constexpr int own_tokens = 16;

template <class Backend, class T, int Tokens, int Dim, int Order, Side Of>
class SideTiles {
  static constexpr int count = SideTensors::operands_of(Of, Order);

 public:
  /// Its outer index counts tokens.
  using Tile = OperandTile<Backend, T, Tokens, Dim, staged_as<Backend>(Contiguous::depth)>;

  QUERN_INLINE const Tile& operator[](int operand) const { return tiles_[operand]; }

  /// Starts to copy so many `tokens` from `row` on, from the dimension `deep` on.
  template <int Threads>
  QUERN_INLINE void stage(const AttentionBackwardProblem& problem, Index batch, Index head,
                          Index row, Index tokens, int deep, int thread) {
    QUERN_UNROLL_BY(1)
    for (int n = 0; n < count; ++n) {
      Matrix<const T> rows =
          problem.sides[Of].operands[n].template at<const T>(batch, head).from(row, deep);
      rows.rows = clamp_to(tokens, Tokens);
      Stager<Tile, Threads, int>(rows).stage(tiles_[n], 0, 0, thread);
    }
  }

 private:
  Tile tiles_[count];
};

}  // namespace quern::detail
