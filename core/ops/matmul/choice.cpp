#include "core/ops/matmul/choice.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "core/runtime/schedule.hpp"

namespace quern::detail {
namespace {

constexpr std::array<std::string_view, 9> names = {"elements",      "shallow",     "vector",
                                                   "vector_across", "few_rows",    "small_matrices",
                                                   "narrow_tiles",  "small_tiles", "tiles"};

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
          .needs_tiles = choice.schedule >= MatmulSchedule::narrow_tiles,
          .are_packed = is_packed(0) && is_packed(1),
          .is_worth_repacking = is_worth_repacking()};
      choice = offer_.plan_tier(problem_, question).value_or(choice);
    }
    for (std::size_t i = 0; i < names.size(); ++i) {
      const auto schedule = static_cast<MatmulSchedule>(i);
      const bool holds = schedule != MatmulSchedule::shallow || depth_ <= offer_.shallow.depth;
      if (holds && take_schedule(names[i], false)) choice = {schedule};
    }
    const bool repacks_all = take_schedule("repack", false);
    if (repacks_all) choice = {MatmulSchedule::tiles};
    if (choice.schedule == MatmulSchedule::elements) choice.is_wide = is_thin();
    if (choice.schedule == MatmulSchedule::vector) choice.is_wide = !has_short_lines();
    if (choice.schedule == MatmulSchedule::vector_across) choice.lanes = lanes_across();
    if (choice.schedule == MatmulSchedule::few_rows) choose_for_few_rows(choice);
    for (const int operand : {0, 1}) {
      const bool wants_packs = choice.needs_packs || gains_from_copy(choice.schedule, operand);
      const bool will_do = choice.shifts
                               ? is_contiguous(operand)
                               : stack_of(problem_, operand, choice.along_depth).has_packed_rows();
      choice.repacks[operand] = repacks_all || (wants_packs && !will_do);
    }
    const Index parts = parts_for(choice);
    choice.parts = take_schedule("split", parts > 1) ? max(parts, 2) : 1;
    if (choice.schedule > MatmulSchedule::shallow) {
      choice.parts = max(choice.parts, divide_up(depth_, deepest_part(choice)));
    }
    return choice;
  }

 private:
  MatmulSchedule preferred() const {
    if (shorter_ * longer_ <= 64 && depth_ <= deepest_by_element()) return MatmulSchedule::elements;
    if (is_thin() && depth_ * size_of(problem_.type) <= 64) return MatmulSchedule::elements;
    if (is_shallow()) return MatmulSchedule::shallow;
    const bool are_many = problem_.batches.count >= offer_.processors;
    if (longer_ <= offer_.small_matrices.cols && depth_ <= (are_many ? 4096 : 64)) {
      return MatmulSchedule::small_matrices;
    }
    if (fills_vector()) return MatmulSchedule::vector;
    if (is_vector_across()) return MatmulSchedule::vector_across;
    if (shorter_ <= offer_.few_rows.rows) return MatmulSchedule::few_rows;

    // The subgroups of narrow tiles share the depth, so a few tiles still occupy their processors.
    const MatmulTile& narrow = offer_.narrow_tiles;
    const bool are_few =
        teams(narrow.rows, narrow.cols) <= offer_.processors * narrow.resident_teams &&
        depth_ <= 32 * narrow.depth;  // or split-K makes more of larger ones
    if (narrow.cols < offer_.small_tiles.cols && depth_ >= narrow.depth &&
        (problem_.c.cols <= narrow.cols || are_few)) {
      return MatmulSchedule::narrow_tiles;
    }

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

  /// A thread takes its depth term by term, which only many threads hide. Even then tiles are
  /// faster, unless they would multiply in double or load narrow elements one by one.
  Index deepest_by_element() const {
    const int size = size_of(problem_.type);
    const bool is_hidden = offer_.gains_from_packs && teams(1, 1) >= 64 * Index{offer_.processors};
    const bool tiles_are_slow = size == 8 || (size == 2 && !(is_packed(0) && is_packed(1)));
    return is_hidden && tiles_are_slow && shorter_ <= thinnest_product ? 256 : 64;
  }

  /// The operand with the longer side.
  int matrix() const { return problem_.c.cols < problem_.c.rows ? 0 : 1; }
  bool matrix_lies_across() const {
    return lies_across_depth(matrix() == 0 ? problem_.a : problem_.b);
  }

  /// The tiles of few rows stream a large matrix faster, if it is in packs.
  bool is_vector_across() const {
    const bool streams = is_packed(matrix()) && longer_ >= 1024 && depth_ >= 512;
    return offer_.gains_from_packs && shorter_ <= thinnest_product && matrix_lies_across() &&
           !streams;
  }

  Index teams_across(Index lanes) const {
    return divide_up(longer_, lanes * pack_bytes / size_of(problem_.type)) *
           divide_up(shorter_, thinnest_product) * problem_.batches.count;
  }

  /// A whole subgroup, unless the matrix is narrower, or is small and gives too few teams. Even
  /// then the lanes read whole sectors.
  int lanes_across() const {
    const int size = size_of(problem_.type);
    const int fewest = is_packed(matrix()) ? 4 : 32 / size;
    int lanes = PowerOfTwo(divide_up(longer_ * size, pack_bytes), offer_.subgroup_width).value();
    const Index at_once = Index{offer_.vector_across.threads} * offer_.vector_across.packs;
    const bool will_split = depth_ > at_once;
    while (!will_split && lanes > fewest && teams_across(lanes) < offer_.processors) lanes /= 2;
    return lanes;
  }

  bool is_thin() const { return shorter_ <= thinnest_product && longer_ >= 128; }

  /// Whether multiply-adds keep up with the memory, and the lanes of a row read whole lines: of an
  /// operand that lies across its depth, or of one that stays in the cache.
  bool is_shallow() const {
    const ShallowTile& tile = offer_.shallow;
    const int size = size_of(problem_.type);
    if (problem_.c.cols < (depth_ <= 8 ? 48 : 96) || depth_ > tile.depth) return false;
    if (size == 2 && offer_.plan_tier != nullptr && is_packed(0) && is_packed(1) && shorter_ > 64)
      return false;
    if (!lies_across_depth(problem_.b)) return depth_ <= 4 || (depth_ <= 8 && size == 4);
    // A team takes its steps one after another, which only many teams hide.
    const bool are_many = teams(tile.rows, 128) >= 4 * offer_.processors;
    const bool streams =
        problem_.c.rows > thinnest_product && problem_.c.rows <= 2 * tile.rows && are_many;
    return depth_ <= (size == 2 ? 8 : streams ? tile.depth : size == 4 ? 16 : 8);
  }

  /// Whether the depth gives few of a vector's threads more than one pack.
  bool has_short_lines() const {
    return depth_ * size_of(problem_.type) <= offer_.vector.threads * pack_bytes;
  }

  /// Whether one operand is a vector, and the other has lines along the depth that occupy a team.
  bool fills_vector() const {
    const Matrix<const void>& lines = problem_.c.rows == 1 ? problem_.b : problem_.a;
    // It would load a large misaligned matrix element by element.
    const bool is_loose =
        offer_.gains_from_packs && longer_ * depth_ >= 1 << 22 && !(is_packed(0) && is_packed(1));
    return shorter_ == 1 && lines.col_stride == 1 && !is_loose &&
           depth_ * size_of(problem_.type) >= offer_.vector.threads * pack_bytes / 8;
  }

  bool is_contiguous(int operand) const {
    return stack_of(problem_, operand).first.col_stride == 1;
  }

  /// To shift the matrix, the few rows must be contiguous too, if need be in a copy.
  void choose_for_few_rows(MatmulChoice& choice) const {
    const bool gains = is_contiguous(1 - matrix()) ? !is_packed(0) || !is_packed(1)
                                                   : !is_packed(matrix()) && is_worth_repacking();
    choice.shifts = offer_.gains_from_packs && is_contiguous(matrix()) && gains;
    choice.is_wide = matrix_lies_across() &&
                     (choice.shifts || longer_ * problem_.batches.count >
                                           offer_.wide_rows.cols * offer_.processors / 2);
  }

  bool is_packed(int operand) const { return stack_of(problem_, operand).has_packed_rows(); }

  bool is_worth_repacking() const {
    return offer_.gains_from_packs && (shorter_ >= 64 ? products() >= 0x1p24 : depth_ >= 1024);
  }

  /// Elements of 4 bytes or more are staged one by one at little cost, so their copy must serve
  /// many products.
  bool gains_from_copy(MatmulSchedule schedule, int operand) const {
    if (schedule <= MatmulSchedule::vector_across || schedule == MatmulSchedule::tier) return false;
    const bool is_staged_well = size_of(problem_.type) >= 4 && is_contiguous(operand) &&
                                schedule != MatmulSchedule::few_rows;
    const Index uses = operand == 0 ? problem_.c.cols : problem_.c.rows;
    return is_worth_repacking() && (!is_staged_well || (uses >= 1024 && products() >= 0x1p30));
  }

  double products() const { return double(teams(1, 1)) * double(depth_); }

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
    if (schedule == MatmulSchedule::vector_across) {
      const LineTile& tile = offer_.vector_across;
      return parts(teams_across(choice.lanes), tile.resident_teams,
                   2 * tile.threads * tile.packs / choice.lanes);
    }
    if (schedule == MatmulSchedule::few_rows) {
      const MatmulTile& tile = choice.is_wide ? offer_.wide_rows : offer_.few_rows;
      return parts(divide_up(longer_, tile.cols) * problem_.batches.count, tile.resident_teams,
                   (depth_ >= 2048 ? 2 : 4) * tile.depth);
    }
    if (schedule == MatmulSchedule::narrow_tiles || schedule == MatmulSchedule::small_tiles) {
      const MatmulTile& tile = tile_of(schedule);
      return parts(teams(tile.rows, tile.cols), tile.resident_teams, 8 * tile.depth);
    }
    return choice.parts;
  }

  /// A running sum drifts: matrix units truncate, and the roundings of equal terms all go one way.
  /// So a longer one is split, and its parts are added with compensation. At these depths a 16-bit
  /// result has drifted by less than its own rounding.
  Index deepest_part(const MatmulChoice& choice) const {
    const MatmulSchedule schedule = choice.schedule;
    constexpr Index additions = 256;
    const int size = size_of(problem_.type);
    const bool is_lone_thread = offer_.vector.threads == 1;
    if (schedule == MatmulSchedule::vector) {
      return additions * offer_.vector.threads * pack_bytes / size;
    }
    if (schedule == MatmulSchedule::vector_across)
      return additions * offer_.vector_across.threads / choice.lanes;
    const MatmulTile& tile = tile_of(schedule);
    if (tile.two_level_sum) return additions * inner_depth(size == 2 && !is_lone_thread);
    if (problem_.c_type == ElementType::bfloat16) return 1 << 17;
    if (size == 2) return 1 << 15;
    // Beside a large output, more parts would cost much memory traffic.
    return teams(64, 64) < offer_.processors ? 1 << 12 : 1 << 13;
  }

  const MatmulTile& tile_of(MatmulSchedule schedule) const {
    if (schedule == MatmulSchedule::few_rows) return offer_.few_rows;
    if (schedule == MatmulSchedule::small_matrices) return offer_.small_matrices;
    if (schedule == MatmulSchedule::narrow_tiles) return offer_.narrow_tiles;
    return schedule == MatmulSchedule::small_tiles ? offer_.small_tiles : offer_.tiles;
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
      (choice.schedule >= MatmulSchedule::vector && choice.schedule <= MatmulSchedule::few_rows) ||
      (choice.schedule == MatmulSchedule::elements && choice.is_wide);
  if (wants_few_rows && problem.c.cols < problem.c.rows) {
    problem = problem.transposed();
    std::swap(choice.repacks[0], choice.repacks[1]);
  }
  return choice;
}

}  // namespace quern::detail
