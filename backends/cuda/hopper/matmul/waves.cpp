#include "backends/cuda/hopper/matmul/waves.hpp"

#include <span>

namespace quern::detail {
namespace {

// A model of time, fitted on an H200. A tile's work is its area times the bytes of its depth.
constexpr double launch_microseconds = 3;
constexpr double epilogue_bytes = 400;          ///< the depth that takes as long as an epilogue
constexpr double work_per_microsecond = 6.8e6;  ///< of a processor, in the largest tiles

}  // namespace

MatmulChoice fewest_waves(const MatmulProblem& problem, int processors) {
  const Index rows = problem.c.rows;
  const Index cols = problem.c.cols;
  const auto tiles = [&](const WarpgroupShape& shape, Index height, Index width) {
    return divide_up(height, shape.rows) * divide_up(width, shape.cols) * problem.batches.count;
  };
  const auto time_of = [&](const WarpgroupShape& shape, Index height, Index width) {
    const double bytes = double(problem.a.cols) * size_of(problem.type) + epilogue_bytes;
    const double tile_time =
        shape.rows * shape.cols * bytes / (work_per_microsecond / 100 * shape.speed);
    return launch_microseconds +
           double(divide_up(tiles(shape, height, width), processors)) * tile_time;
  };

  const WarpgroupShape& large = warpgroup_shapes.front();
  MatmulChoice best{large.schedule};
  double least = time_of(large, rows, cols);
  const auto consider = [&](double time, const MatmulChoice& choice) {
    if (time < least) best = choice;
    least = min(least, time);
  };

  const Index in_full_waves = tiles(large, rows, cols) / processors * processors;
  const Index row = in_full_waves / tiles(large, 1, cols) * large.rows;
  const Index col = in_full_waves / tiles(large, rows, 1) * large.cols;
  for (const WarpgroupShape& shape : std::span(warpgroup_shapes).subspan(1, 2)) {
    consider(time_of(shape, rows, cols), {shape.schedule});
    if (row > 0 && row < rows) {
      consider(time_of(large, row, cols) + time_of(shape, rows - row, cols),
               {.schedule = large.schedule, .tail_row = row, .tail = shape.schedule});
    }
    if (col > 0 && col < cols) {
      consider(time_of(large, rows, col) + time_of(shape, rows, cols - col),
               {.schedule = large.schedule, .tail_col = col, .tail = shape.schedule});
    }
  }
  return best;
}

}  // namespace quern::detail
