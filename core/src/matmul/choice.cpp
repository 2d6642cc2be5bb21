#include "core/src/matmul/choice.hpp"

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>

#include "core/src/schedule.hpp"

namespace quern::detail {
namespace {

constexpr std::array<std::string_view, 9> names = {"elements",
                                                   "vector",
                                                   "few_rows",
                                                   "small_matrices",
                                                   "small_tiles",
                                                   "tiles",
                                                   "smallest_warpgroups",
                                                   "small_warpgroups",
                                                   "warpgroups"};

/// The kernels count a part's depth in 32 bits.
constexpr Index deepest_part = Index{1} << 30;

bool takes_warpgroups(MatmulSchedule schedule) {
  return schedule >= MatmulSchedule::smallest_warpgroups;
}

class Chooser {
 public:
  Chooser(const MatmulProblem& problem, const MatmulOffer& offer)
      : problem_(problem),
        offer_(offer),
        shorter_(min(problem.c.rows, problem.c.cols)),
        longer_(max(problem.c.rows, problem.c.cols)),
        depth_(problem.a.cols) {}

  MatmulChoice choice() const {
    MatmulChoice choice{preferred()};
    if (takes_warpgroups(choice.schedule)) choice = fewest_waves();
    for (std::size_t i = 0; i < names.size(); ++i) {
      const auto other = static_cast<MatmulSchedule>(i);
      if (take_schedule(names[i], false) && (!takes_warpgroups(other) || warpgroups_hold())) {
        choice = {other};
      }
    }
    const bool repacks_all = take_schedule("repack", false);
    if (repacks_all) choice = {MatmulSchedule::tiles};
    for (const int operand : {0, 1}) {
      const bool wants_packs = takes_warpgroups(choice.schedule) ||
                               (choice.schedule > MatmulSchedule::vector && is_worth_repacking());
      choice.repacks[operand] = repacks_all || (wants_packs && !is_packed(operand));
    }
    const Index parts = parts_for(choice.schedule);
    if (take_schedule("split", parts > 1)) choice.parts = max(parts, 2);
    if (choice.schedule != MatmulSchedule::elements) {
      choice.parts = max(choice.parts, divide_up(depth_, deepest_part));
    }
    return choice;
  }

 private:
  MatmulSchedule preferred() const {
    if (shorter_ * longer_ <= 64 && depth_ <= 64) return MatmulSchedule::elements;
    const bool are_many = problem_.batches.count >= offer_.processors;
    if (longer_ <= offer_.small_matrices.cols && depth_ <= (are_many ? 4096 : 64)) {
      return MatmulSchedule::small_matrices;
    }
    if (fills_vector()) return MatmulSchedule::vector;
    if (shorter_ <= offer_.few_rows.rows) return MatmulSchedule::few_rows;

    const bool fills_warpgroups = longer_ > 64 && depth_ > 32;
    if (fills_warpgroups && warpgroups_hold() &&
        ((is_packed(0) && is_packed(1)) || is_worth_repacking())) {
      return MatmulSchedule::warpgroups;
    }

    // Large tiles read the least, unless they are mostly empty or too few to occupy the processors.
    const MatmulTile& large = offer_.tiles;
    const bool is_small = problem_.c.rows <= large.rows / 2 || problem_.c.cols <= large.cols / 2 ||
                          teams(large.rows, large.cols) <= offer_.processors * 3 / 4;
    // A float result would show the drift of a longer sum in one level, and in a shorter one the
    // error of split factors.
    const bool needs_exactness =
        problem_.type == ElementType::float32 && problem_.precision == Precision::full &&
        (depth_ > 1 << 16 || (depth_ < 32 && large.atom != AtomKind::plain));
    return is_small || needs_exactness ? MatmulSchedule::small_tiles : MatmulSchedule::tiles;
  }

  /// Whether one operand is a vector, and the other has lines along the depth that occupy a team.
  bool fills_vector() const {
    const Matrix<const void>& matrix = problem_.c.rows == 1 ? problem_.b : problem_.a;
    const bool drifts = offer_.vector.threads == 1 && depth_ > 8192;  // in a lone thread's one sum
    return shorter_ == 1 && matrix.col_stride == 1 && !drifts &&
           depth_ * size_of(problem_.type) >= offer_.vector.threads * pack_bytes / 4;
  }

  /// Roughly the microseconds of a launch for so much of each output.
  double time_of(const WarpgroupShape& shape, Index rows, Index cols) const {
    const Index tiles =
        divide_up(rows, shape.rows) * divide_up(cols, shape.cols) * problem_.batches.count;
    const double tile_time = shape.rows * shape.cols / shape.speed * (double(depth_) + 200) / 3.4e6;
    return 3 + double(divide_up(tiles, offer_.processors)) * tile_time;
  }

  /// The quickest way to cover the output with warpgroup tiles.
  MatmulChoice fewest_waves() const {
    const Index rows = problem_.c.rows;
    const Index cols = problem_.c.cols;
    const WarpgroupShape& large = warpgroup_shapes.front();
    MatmulChoice best{large.schedule};
    double least = time_of(large, rows, cols);
    const auto consider = [&](double time, const MatmulChoice& choice) {
      if (time < least) best = choice;
      least = min(least, time);
    };

    const Index in_full_waves =
        teams(large.rows, large.cols) / offer_.processors * offer_.processors;
    const Index row = in_full_waves / teams(rows, large.cols) * large.rows;
    const Index col = in_full_waves / teams(large.rows, cols) * large.cols;
    for (const WarpgroupShape& shape : std::span(warpgroup_shapes).subspan(1)) {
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

  /// Their copy engine has two batch axes, and counts in 32 bits.
  bool warpgroups_hold() const {
    constexpr Index most = Index{1} << 30;
    return offer_.has_warpgroups && depth_ > 0 && problem_.batches.rank <= 2 &&
           max(max(longer_, depth_), problem_.batches.count) < most;
  }

  bool is_packed(int operand) const { return stack_of(problem_, operand).has_packed_rows(); }

  bool is_worth_repacking() const {
    const double products = double(teams(1, 1)) * double(depth_);
    return offer_.gains_from_packs && (shorter_ >= 64 ? products >= 0x1p24 : depth_ >= 1024);
  }

  Index teams(Index rows, Index cols) const {
    return divide_up(problem_.c.rows, rows) * divide_up(problem_.c.cols, cols) *
           problem_.batches.count;
  }

  /// As many as occupy the processors, if the tiles alone leave half of them idle.
  Index parts_for(MatmulSchedule schedule) const {
    const auto parts = [&](Index tiles, int resident_teams, Index least_depth) {
      if (2 * tiles > offer_.processors) return Index{1};
      return max(min(offer_.processors * resident_teams / tiles, depth_ / least_depth), 1);
    };
    if (schedule == MatmulSchedule::vector) {
      const Index tiles =
          divide_up(longer_, offer_.vector.cols) * shorter_ * problem_.batches.count;
      return parts(tiles, offer_.vector.resident_teams, 8192);
    }
    if (schedule == MatmulSchedule::few_rows) {
      const Index tiles = divide_up(longer_, offer_.few_rows.cols) * problem_.batches.count;
      return parts(tiles, offer_.few_rows.resident_teams, 1024);
    }
    if (schedule == MatmulSchedule::small_tiles) {
      const MatmulTile& tile = offer_.small_tiles;
      return parts(teams(tile.rows, tile.cols), tile.resident_teams, 1024 / size_of(problem_.type));
    }
    const WarpgroupShape& smallest = warpgroup_shapes.back();
    const Index tiles = teams(smallest.rows, smallest.cols);
    return schedule == smallest.schedule && 3 * tiles < offer_.processors ? parts(tiles, 1, 1024)
                                                                          : 1;
  }

  const MatmulProblem& problem_;
  const MatmulOffer& offer_;
  Index shorter_;
  Index longer_;
  Index depth_;
};

}  // namespace

std::string_view name_of(MatmulSchedule schedule) { return names[static_cast<int>(schedule)]; }

MatmulChoice choose(MatmulProblem& problem, const MatmulOffer& offer) {
  MatmulChoice choice = Chooser(problem, offer).choice();
  const bool wants_few_rows =
      choice.schedule == MatmulSchedule::vector || choice.schedule == MatmulSchedule::few_rows;
  if (wants_few_rows && problem.c.cols < problem.c.rows) {
    problem = problem.transposed();
    std::swap(choice.repacks[0], choice.repacks[1]);
  }
  return choice;
}

}  // namespace quern::detail
