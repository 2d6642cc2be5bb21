#include "backends/cuda/hopper/matmul/plan.hpp"

#include "core/runtime/schedule.hpp"

namespace quern::detail::hopper {
namespace {

// Places in the table of shapes.
constexpr int largest = 0;
constexpr int smallest = 2;
constexpr int shallow = 3;

// A model of time, fitted on an H200. A tile's work is its area times the bytes of its depth.
constexpr double launch_microseconds = 3;
constexpr double epilogue_bytes = 400;          ///< the depth that takes as long as an epilogue
constexpr double work_per_microsecond = 6.8e6;  ///< of a processor, in the largest tiles

class Planner {
 public:
  Planner(const MatmulProblem& problem, int processors)
      : problem_(problem), processors_(processors) {}

  /// The kernels take 16-bit types and TF32. The copy engine has two batch axes, and counts in 32
  /// bits.
  bool holds() const {
    const bool is_tf32 =
        problem_.type == ElementType::float32 && problem_.precision == Precision::tf32;
    const Index longest =
        max(max(problem_.c.rows, problem_.c.cols), max(depth(), problem_.batches.count));
    return (size_of(problem_.type) == 2 || is_tf32) && depth() > 0 && problem_.batches.rank <= 2 &&
           longest < Index{1} << 30;
  }

  /// Split-K, if the smallest tiles alone would leave most processors idle.
  MatmulChoice choice_of(int shape) const {
    const Index count = tiles(shape, problem_.c.rows, problem_.c.cols);
    const bool splits = shape == smallest && 3 * count < processors_;
    return {.schedule = MatmulSchedule::tier,
            .parts = splits ? max(min(processors_ / count, depth() / 1024), 1) : 1,
            .along_depth = problem_.type == ElementType::float32,
            .tier_schedule = warpgroup_schedules[shape]};
  }

  /// The tiles that cover the output in the least time. Where the largest would leave their last
  /// wave mostly empty, a tail takes smaller ones.
  MatmulChoice fewest_waves() const {
    const Index rows = problem_.c.rows;
    const Index cols = problem_.c.cols;
    MatmulChoice best = choice_of(largest);
    double least = time_of(largest, rows, cols);
    const auto consider = [&](double time, const MatmulChoice& choice) {
      if (time < least) best = choice;
      least = min(least, time);
    };
    const auto with_tail = [&](int shape, Index row, Index col) {
      MatmulChoice choice = choice_of(largest);
      choice.tail = {row, col, warpgroup_schedules[shape]};
      return choice;
    };

    const Index in_full_waves = tiles(largest, rows, cols) / processors_ * processors_;
    const Index row = in_full_waves / tiles(largest, 1, cols) * warpgroup_shapes[largest].rows;
    const Index col = in_full_waves / tiles(largest, rows, 1) * warpgroup_shapes[largest].cols;
    for (int shape = largest + 1; shape <= smallest; ++shape) {
      consider(time_of(shape, rows, cols), choice_of(shape));
      if (row > 0 && row < rows) {
        consider(time_of(largest, row, cols) + time_of(shape, rows - row, cols),
                 with_tail(shape, row, 0));
      }
      if (col > 0 && col < cols) {
        consider(time_of(largest, rows, col) + time_of(shape, rows, cols - col),
                 with_tail(shape, 0, col));
      }
    }
    return best;
  }

 private:
  Index depth() const { return problem_.a.cols; }

  Index tiles(int shape, Index rows, Index cols) const {
    const WarpgroupShape& tile = warpgroup_shapes[shape];
    return divide_up(rows, tile.rows) * divide_up(cols, tile.cols) * problem_.batches.count;
  }

  double time_of(int shape, Index rows, Index cols) const {
    const WarpgroupShape& tile = warpgroup_shapes[shape];
    const double bytes = double(depth()) * size_of(problem_.type) + epilogue_bytes;
    const double tile_time =
        tile.rows * tile.cols * bytes / (work_per_microsecond / 100 * tile.speed);
    return launch_microseconds +
           double(divide_up(tiles(shape, rows, cols), processors_)) * tile_time;
  }

  const MatmulProblem& problem_;
  int processors_;
};

}  // namespace

std::optional<MatmulChoice> plan_matmul(const MatmulProblem& problem,
                                        const MatmulTierQuestion& question) {
  const Planner planner(problem, question.processors);
  if (!planner.holds()) return std::nullopt;
  for (int shape = 0; shape < std::ssize(warpgroup_shapes); ++shape) {
    if (take_schedule(warpgroup_schedules[shape], false)) return planner.choice_of(shape);
  }

  const Index depth = problem.a.cols;
  const Index longer = max(problem.c.rows, problem.c.cols);
  const bool needs_no_copy = question.are_packed && size_of(problem.type) == 2;
  if (!question.needs_tiles || depth <= 32 || !(needs_no_copy || question.is_worth_repacking))
    return std::nullopt;
  // With so little to do for each tile, two teams hide each other's waiting.
  const bool are_shallow =
      problem.batches.count >= question.processors && longer <= 128 && depth <= 128;
  if (are_shallow && question.are_packed) return planner.choice_of(shallow);
  return longer > 64 ? std::optional(planner.fewest_waves()) : std::nullopt;
}

}  // namespace quern::detail::hopper
