#pragma once

#include <type_traits>

#include "core/kernels/matmul.hpp"
#include "core/src/launch.hpp"
#include "core/src/schedule.hpp"

namespace quern::detail {

/// Calls `visit.operator()<Order>()` with the order in which to keep `operand` in scratch.
template <class Backend, class Visit>
void with_order(const Matrix<const void>& operand, const Visit& visit) {
  if (operand.row_stride == 1 && operand.col_stride != 1) {
    visit.template operator()<Contiguous::outer>();
  } else {
    visit.template operator()<staged_as<Backend>(Contiguous::depth)>();
  }
}

template <class Backend, class T, MatmulTile Tile, class Space>
void launch_matmul(const Space& exec, std::string_view schedule, const MatmulProblem& problem) {
  with_order<Backend>(problem.a, [&]<Contiguous AOrder>() {
    with_order<Backend>(problem.b, [&]<Contiguous BOrder>() {
      launch<Backend>(exec, {"matmul", schedule},
                      TiledMatmul<Backend, T, Tile, AOrder, BOrder>(problem));
    });
  });
}

template <class Backend, class T, class Space>
void schedule(const Space& exec, const MatmulProblem& problem) {
  using Tuning = typename Backend::template Tuning<T>;
  constexpr MatmulTile large = Tuning::matmul;

  // Large tiles read the least, unless they are mostly empty or too few to occupy the processors.
  const Matrix<void>& c = problem.c;
  const Index large_teams =
      divide_up(c.rows, large.rows) * divide_up(c.cols, large.cols) * problem.batches.count;
  const bool small = c.rows <= large.rows / 4 || c.cols <= large.cols / 2 ||
                     large_teams <= Backend::processors(exec) / 4;
  // A float result would show the drift of a longer sum in one level.
  const bool long_sum = std::is_same_v<T, float> && problem.a.cols > 1 << 16;
  if (take_schedule("small_tiles", small || long_sum)) {
    launch_matmul<Backend, T, Tuning::matmul_small>(exec, "small_tiles", problem);
  } else {
    launch_matmul<Backend, T, large>(exec, "tiles", problem);
  }
}

}  // namespace quern::detail
