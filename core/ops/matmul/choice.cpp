#include "core/ops/matmul/choice.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "core/runtime/schedule.hpp"

namespace quern::detail {
namespace {

constexpr std::array<std::string_view, 6> names = {"elements",       "vector",      "few_rows",
                                                   "small_matrices", "small_tiles", "tiles"};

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
    if (offer_.plan_tier != nullptr) {
      const MatmulTierQuestion question{
          .processors = offer_.processors,
          .needs_tiles = choice.schedule >= MatmulSchedule::small_tiles,
          .are_packed = is_packed(0) && is_packed(1),
          .is_worth_repacking = is_worth_repacking()};
      choice = offer_.plan_tier(problem_, question).value_or(choice);
    }
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (take_schedule(names[i], false)) choice = {static_cast<MatmulSchedule>(i)};
    }
    const bool repacks_all = take_schedule("repack", false);
    if (repacks_all) choice = {MatmulSchedule::tiles};
    if (choice.schedule == MatmulSchedule::few_rows) choose_for_few_rows(choice);
    for (const int operand : {0, 1}) {
      const bool wants_packs = choice.schedule == MatmulSchedule::tier ||
                               (choice.schedule > MatmulSchedule::vector && is_worth_repacking());
      const bool will_do = choice.shifts
                               ? is_contiguous(operand)
                               : stack_of(problem_, operand, choice.along_depth).has_packed_rows();
      choice.repacks[operand] = repacks_all || (wants_packs && !will_do);
    }
    const Index parts = parts_for(choice);
    choice.parts = take_schedule("split", parts > 1) ? max(parts, 2) : 1;
    if (choice.schedule != MatmulSchedule::elements) {
      choice.parts = max(choice.parts, divide_up(depth_, deepest_part(choice.schedule)));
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

    // Large tiles read the least, unless they are mostly empty or too few to occupy the processors.
    const MatmulTile& large = offer_.tiles;
    const bool is_small = problem_.c.rows <= large.rows / 2 || problem_.c.cols <= large.cols / 2 ||
                          teams(large.rows, large.cols) <= offer_.processors * 3 / 4;
    // In a short sum, a float result would show the error of split factors.
    const bool needs_exactness = problem_.type == ElementType::float32 &&
                                 problem_.precision == Precision::full && depth_ < 32 &&
                                 large.atom != AtomKind::plain;
    return is_small || needs_exactness ? MatmulSchedule::small_tiles : MatmulSchedule::tiles;
  }

  /// Whether one operand is a vector, and the other has lines along the depth that occupy a team.
  bool fills_vector() const {
    const Matrix<const void>& matrix = problem_.c.rows == 1 ? problem_.b : problem_.a;
    // It would load a large misaligned matrix element by element.
    const bool is_loose =
        offer_.gains_from_packs && longer_ * depth_ >= 1 << 22 && !(is_packed(0) && is_packed(1));
    return shorter_ == 1 && matrix.col_stride == 1 && !is_loose &&
           depth_ * size_of(problem_.type) >= offer_.vector.threads * pack_bytes / 4;
  }

  bool is_contiguous(int operand) const {
    return stack_of(problem_, operand).first.col_stride == 1;
  }

  /// To shift the matrix, the few rows must be contiguous too, if need be in a copy.
  void choose_for_few_rows(MatmulChoice& choice) const {
    const int matrix = problem_.c.cols < problem_.c.rows ? 0 : 1;
    const bool gains = is_contiguous(1 - matrix) ? !is_packed(0) || !is_packed(1)
                                                 : !is_packed(matrix) && is_worth_repacking();
    choice.shifts = offer_.gains_from_packs && is_contiguous(matrix) && gains;
    choice.is_wide = lies_across_depth(matrix == 0 ? problem_.a : problem_.b) &&
                     (choice.shifts || longer_ * problem_.batches.count >
                                           offer_.wide_rows.cols * offer_.processors / 2);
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

  /// As many as occupy the processors, if the tiles alone leave half of them idle. Shifting takes
  /// so many instructions that a processor needs several teams.
  Index parts_for(const MatmulChoice& choice) const {
    const MatmulSchedule schedule = choice.schedule;
    const auto parts = [&](Index tiles, int resident_teams, Index least_depth) {
      if (!choice.shifts && 2 * tiles > offer_.processors) return Index{1};
      return max(min(offer_.processors * resident_teams / tiles, depth_ / least_depth), 1);
    };
    if (schedule == MatmulSchedule::vector) {
      const Index tiles =
          divide_up(longer_, offer_.vector.cols) * shorter_ * problem_.batches.count;
      return parts(tiles, offer_.vector.resident_teams, 8192);
    }
    if (schedule == MatmulSchedule::few_rows) {
      const MatmulTile& tile = choice.is_wide ? offer_.wide_rows : offer_.few_rows;
      return parts(divide_up(longer_, tile.cols) * problem_.batches.count, tile.resident_teams,
                   choice.shifts ? 512 : 1024);
    }
    if (schedule == MatmulSchedule::small_tiles) {
      const MatmulTile& tile = offer_.small_tiles;
      return parts(teams(tile.rows, tile.cols), tile.resident_teams, 1024 / size_of(problem_.type));
    }
    return choice.parts;
  }

  /// A running sum drifts: matrix units truncate, and the roundings of equal terms all go one way.
  /// So a longer one is split, and its parts are added with compensation. At these depths a 16-bit
  /// result has drifted by less than its own rounding.
  Index deepest_part(MatmulSchedule schedule) const {
    constexpr Index additions = 256;
    const int size = size_of(problem_.type);
    const bool is_lone_thread = offer_.vector.threads == 1;
    if (schedule == MatmulSchedule::vector) {
      return additions * offer_.vector.threads * pack_bytes / size;
    }
    const MatmulTile& tile = schedule == MatmulSchedule::few_rows         ? offer_.few_rows
                             : schedule == MatmulSchedule::small_matrices ? offer_.small_matrices
                             : schedule == MatmulSchedule::small_tiles    ? offer_.small_tiles
                                                                          : offer_.tiles;
    if (tile.two_level_sum) return additions * inner_depth(size == 2 && !is_lone_thread);
    if (problem_.c_type == ElementType::bfloat16) return 1 << 17;
    return is_lone_thread ? 1 << 12 : size == 2 ? 1 << 15 : 1 << 13;
  }

  const MatmulProblem& problem_;
  const MatmulOffer& offer_;
  Index shorter_;
  Index longer_;
  Index depth_;
};

}  // namespace

std::string_view MatmulChoice::name() const {
  return schedule == MatmulSchedule::tier ? tier_schedule : names[static_cast<int>(schedule)];
}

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
