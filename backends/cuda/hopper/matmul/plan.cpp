#include "backends/cuda/hopper/matmul/plan.hpp"

#include <cmath>

#include "core/runtime/schedule.hpp"

namespace quern::detail::hopper {
namespace {

constexpr int shapes = std::ssize(warpgroup_shapes);
constexpr int shallow = 7;  ///< its place among them
static_assert(warpgroup_shapes[shallow].resident_teams == 2);

constexpr int step_bytes = 128;
constexpr double bytes_per_microsecond = 4.2e6;
constexpr double adding_microseconds = 2.4;  ///< of split-K's second launch, besides its bytes

class Planner {
 public:
  Planner(const MatmulProblem& problem, const MatmulTierQuestion& question)
      : problem_(problem),
        question_(question),
        processors_(question.processors),
        rows_(problem.c.rows),
        cols_(problem.c.cols),
        depth_(problem.a.cols) {}

  /// The kernels count in 32 bits, and the copy engine has two batch axes.
  bool holds(int shape) const {
    if (depth_ == 0 || max(max(rows_, cols_), max(depth_, problem_.batches.count)) >= 1 << 30)
      return false;
    const bool is_float = problem_.type == ElementType::float32;
    if (warpgroup_shapes[shape].splits_floats) {
      const Index steps = depth_ / 128 + 2;
      return is_float && double(tiles(shape, rows_, cols_)) * double(steps) < 0x1p30;
    }
    const Index parts = depth_ / 4096 + 2;
    if (double(tiles(shape, rows_, cols_)) * double(parts) >= 0x1p30) return false;
    const bool is_tf32 =
        is_float && problem_.precision == Precision::tf32 && takes_tf32(warpgroup_shapes[shape]);
    return (size_of(problem_.type) == 2 || is_tf32) && problem_.batches.rank <= 2;
  }

  MatmulChoice choice_of(int shape, Index parts = 1, int layers = 1) const {
    const bool takes_copy_engine = !warpgroup_shapes[shape].splits_floats;
    return {.schedule = MatmulSchedule::tier,
            .parts = parts,
            .along_depth = takes_copy_engine && problem_.type == ElementType::float32,
            .needs_packs = takes_copy_engine,
            .layers = layers,
            .tier_schedule = warpgroup_schedules[shape]};
  }

  /// The tiles and the parts of the depth that take the least time. Where tiles would leave their
  /// last wave mostly empty, a tail may take smaller ones.
  std::optional<MatmulChoice> quickest(bool splits_floats) {
    const auto is_candidate = [&](int shape) {
      const WarpgroupShape& tile = warpgroup_shapes[shape];
      return tile.times.step > 0 && tile.splits_floats == splits_floats && holds(shape);
    };
    int largest = -1;
    for (int shape = 0; shape < shapes; ++shape) {
      if (!is_candidate(shape)) continue;
      consider(time_of(shape, rows_, cols_), choice_of(shape));
      consider_layers(shape);
      consider_splits(shape);
      if (largest >= 0) consider_tails(largest, shape);
      if (largest < 0) largest = shape;
    }
    return best_;
  }

  /// Each has at least one step.
  bool may_have(int layers) const {
    return depth_ * size_of(problem_.type) >= Index{layers} * step_bytes &&
           depth_ <= question_.deepest * layers && layers <= most_layers;
  }

 private:
  void consider(double time, const MatmulChoice& choice) {
    if (best_ && time >= best_->microseconds) return;
    best_ = choice;
    best_->microseconds = time;
  }

  /// Split-K within clusters, which must all run at once.
  void consider_layers(int shape) {
    for (int layers = 2; layers <= most_layers && may_have(layers); ++layers) {
      if (tiles(shape, rows_, cols_) > question_.clusters[layers]) return;
      const double time = time_of(shape, rows_, cols_, layers, divide_up(depth_, layers));
      consider(time + warpgroup_shapes[shape].times.layers * (2 - 2.0 / layers),
               choice_of(shape, 1, layers));
    }
  }

  /// Split-K, into as many parts as fill some whole waves.
  void consider_splits(int shape) {
    for (Index waves = 1; waves <= 4; ++waves) {
      const Index wanted = waves * processors_ / tiles(shape, rows_, cols_);
      if (wanted < 2) continue;
      const DepthParts parts = partial_sums_of(problem_, wanted).parts;
      if (parts.count < 2) continue;
      const double sums = double(parts.count) * elements(rows_, cols_) * sizeof(float);
      const double adding = adding_microseconds + 2 * sums / bytes_per_microsecond;
      consider(time_of(shape, rows_, cols_, parts.count, parts.depth) + adding,
               choice_of(shape, parts.count));
    }
  }

  void consider_tails(int head, int tail) {
    const auto consider_from = [&](Index row, Index col) {
      MatmulChoice choice = choice_of(head);
      choice.tail = {row, col, warpgroup_schedules[tail]};
      consider(time_of(head, row > 0 ? row : rows_, col > 0 ? col : cols_) +
                   time_of(tail, rows_ - row, cols_ - col),
               choice);
    };
    const Index in_full_waves = tiles(head, rows_, cols_) / processors_ * processors_;
    const Index row = in_full_waves / tiles(head, 1, cols_) * warpgroup_shapes[head].rows;
    const Index col = in_full_waves / tiles(head, rows_, 1) * warpgroup_shapes[head].cols;
    if (row > 0 && row < rows_) consider_from(row, 0);
    if (col > 0 && col < cols_) consider_from(0, col);
  }

  Index tiles(int shape, Index rows, Index cols) const {
    const WarpgroupShape& tile = warpgroup_shapes[shape];
    return divide_up(rows, tile.rows) * divide_up(cols, tile.cols) * problem_.batches.count;
  }

  double elements(Index rows, Index cols) const {
    return double(rows) * double(cols) * double(problem_.batches.count);
  }

  double time_of(int shape, Index rows, Index cols) const {
    return time_of(shape, rows, cols, 1, depth_);
  }

  /// Of one launch, whose waves and whose use of the memory mostly overlap.
  double time_of(int shape, Index rows, Index cols, Index parts, Index depth) const {
    const WarpgroupTimes& times = warpgroup_shapes[shape].times;
    const int size = size_of(problem_.type);
    const auto steps = double(divide_up(depth * size, step_bytes));
    const auto waves = double(divide_up(tiles(shape, rows, cols) * parts, processors_));
    const double multiplying = waves * steps * times.step + (waves - 1) * times.tile;
    // Teams that read the same operand drift apart, and some then miss the cache.
    const bool share = rows > warpgroup_shapes[shape].rows && cols > warpgroup_shapes[shape].cols;
    const double bytes = elements(rows + cols, depth_) * (share ? 1.1 : 1) + elements(rows, cols);
    const double moving = bytes * size / bytes_per_microsecond;
    return times.start + std::cbrt(std::pow(multiplying, 3) + std::pow(moving, 3));
  }

  const MatmulProblem& problem_;
  const MatmulTierQuestion& question_;
  int processors_;
  Index rows_;
  Index cols_;
  Index depth_;
  std::optional<MatmulChoice> best_;
};

}  // namespace

std::optional<MatmulChoice> plan_matmul(const MatmulProblem& problem,
                                        const MatmulTierQuestion& question) {
  Planner planner(problem, question);
  for (int shape = 0; shape < shapes; ++shape) {
    if (take_schedule(warpgroup_schedules[shape], false) && planner.holds(shape)) {
      const int layers = max(forced_variant(), 1);
      return planner.choice_of(shape, 1, planner.may_have(layers) ? layers : 1);
    }
  }

  // A tile takes too long to start for a few shallow ones. In a sum of very few terms, a float
  // result would show that the matrix units truncate.
  const Index depth = problem.a.cols;
  const double outputs =
      double(problem.c.rows) * double(problem.c.cols) * double(problem.batches.count);
  const bool is_full = min(problem.c.rows, problem.c.cols) > 64 && outputs >= 0x1p20;
  const Index least_depth = !is_full ? 33 : size_of(problem.type) == 2 ? 1 : 12;
  if (!question.needs_tiles || depth < least_depth) return std::nullopt;
  const bool needs_no_copy = question.are_packed && size_of(problem.type) == 2;
  if (!planner.holds(shallow) || !(needs_no_copy || question.is_worth_repacking))
    return planner.quickest(true);

  // With so little to do for each tile, two teams hide each other's waiting.
  const Index longer = max(problem.c.rows, problem.c.cols);
  const bool are_shallow =
      problem.batches.count >= question.processors && longer <= 128 && depth <= 128;
  if (are_shallow && question.are_packed) return planner.choice_of(shallow);
  return longer > 64 ? planner.quickest(false) : std::nullopt;
}

}  // namespace quern::detail::hopper
