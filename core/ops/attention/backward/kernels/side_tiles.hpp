// Some queries or keys in scratch, with all their operands.
#pragma once

#include <algorithm>

#include "core/base/tuning.hpp"
#include "core/ops/attention/backward/problem.hpp"
#include "core/tile/stager.hpp"

namespace quern::detail {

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

  /// Whether `stage_whole` may be called.
  static bool are_regular(const AttentionBackwardProblem& problem) {
    constexpr int width = pack_width<T>;
    return std::all_of(problem.sides[Of].operands, problem.sides[Of].operands + count,
                       [](const Heads<const void>& operand) {
                         return operand.first.cols == Dim &&
                                has_packed_rows<width>(operand.at<const T>(0, 0)) &&
                                operand.batch_stride % width == 0 &&
                                operand.head_stride % width == 0;
                       });
  }

  /// The same for as many tokens as there is room for, with no branch.
  template <int Threads>
  QUERN_INLINE void stage_whole(const AttentionBackwardProblem& problem, Index batch, Index head,
                                Index row, int thread) {
    QUERN_UNROLL
    for (int n = 0; n < count; ++n) {
      Stager<Tile, Threads, int>(
          problem.sides[Of].operands[n].template at<const T>(batch, head).from(row, 0))
          .stage_whole(tiles_[n], 0, 0, thread);
    }
  }

 private:
  Tile tiles_[count];
};

}  // namespace quern::detail
