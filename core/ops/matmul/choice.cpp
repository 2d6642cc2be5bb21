#include "core/ops/matmul/choice.hpp"

#include <cstddef>
#include <utility>

#include "core/ops/matmul/direct_plan.hpp"
#include "core/ops/matmul/sizes.hpp"
#include "core/ops/matmul/split_plan.hpp"
#include "core/ops/matmul/tile_plan.hpp"
#include "core/runtime/schedule.hpp"

namespace quern::detail {
namespace {

using enum MatmulSchedule;

constexpr std::array<std::string_view, 10> names = {
    "elements", "shallow",        "direct",       "vector",      "vector_across",
    "few_rows", "small_matrices", "narrow_tiles", "small_tiles", "tiles"};

class Chooser : ProductSizes {
 public:
  Chooser(const MatmulProblem& problem, const MatmulOffer& offer)
      : ProductSizes(problem), problem_(problem), offer_(offer) {}

  MatmulChoice choice() const {
    MatmulChoice choice = quickest();
    for (std::size_t i = 0; i < names.size(); ++i) {
      const auto schedule = static_cast<MatmulSchedule>(i);
      if (!holds(schedule) || !take_schedule(names[i], false)) continue;
      choice = schedule == direct ? plan_direct(problem_, offer_) : MatmulChoice{schedule};
    }
    const bool repacks_all = take_schedule("repack", false);
    if (repacks_all) choice = {tiles};
    if (choice.schedule == elements) choice.is_wide = takes_runs_of_elements();
    if (choice.schedule == vector) choice.is_wide = !has_short_lines();
    if (choice.schedule == vector_across) choice.lanes = lanes_across();
    if (choice.schedule == few_rows) choose_for_few_rows(choice);
    if (wants_few_rows(choice)) choice.transposes = matrix() == 0;
    for (const int operand : {0, 1}) {
      const bool wants_packs = choice.needs_packs || gains_from_copy(choice.schedule, operand);
      const bool will_do = choice.shifts
                               ? is_contiguous(operand)
                               : stack_of(problem_, operand, choice.along_depth).has_packed_rows();
      choice.repacks[operand] = repacks_all || (wants_packs && !will_do);
    }
    const Index parts = parts_to_occupy(problem_, offer_, choice);
    choice.parts = take_schedule("split", parts > 1) ? max(parts, 2) : 1;
    if (choice.schedule > shallow) {
      const Index deepest = deepest_part(problem_, offer_, choice) * choice.layers;
      choice.parts = max(choice.parts, divide_up(depth, deepest));
    }
    if (choice.parts > 1 && choice.schedule == tier) choice.layers = 1;
    return choice;
  }

 private:
  bool holds(MatmulSchedule schedule) const {
    if (schedule == shallow) return depth <= offer_.shallow.depth;
    return schedule != direct || !offer_.direct.empty();
  }

  /// The shape picks a schedule, which the models of time may then overrule.
  MatmulChoice quickest() const {
    const std::optional<MatmulSchedule> special = for_special_shapes();
    MatmulChoice choice = special ? MatmulChoice{*special} : plan_tiles(problem_, offer_);
    if (offer_.plan_tier != nullptr) {
      const MatmulTierQuestion question{.processors = offer_.processors,
                                        .clusters = offer_.clusters,
                                        .deepest = deepest_part(problem_, offer_, {tier}),
                                        .needs_tiles = !special,
                                        .are_packed = are_packed(),
                                        .is_worth_repacking = is_worth_repacking()};
      choice = offer_.plan_tier(problem_, question).value_or(choice);
    }
    const bool is_forced = choice.schedule == tier && take_schedule(choice.name(), false);
    if (is_forced || !holds(direct) || !may_go_direct(choice.schedule)) return choice;
    const MatmulChoice rival = plan_direct(problem_, offer_);
    // The model of `direct` flatters it where many teams read the same doubles.
    const double margin = size == 8 && teams(32, 32) > 4 * offer_.processors ? 1.15 : 1;
    const bool is_quicker = rival.microseconds * margin < choice.microseconds + time_of_copies();
    return special || is_quicker ? rival : choice;
  }

  std::optional<MatmulSchedule> for_special_shapes() const {
    const bool lie_side_by_side = offer_.gains_from_packs && problem_.has_finest_batches() &&
                                  problem_.batches.axes[0].extent >= 16;
    if (lie_side_by_side && depth <= 256 && (shorter <= 16 || products() <= 0x1p25))
      return elements;
    if (shorter * longer <= 64 && depth <= deepest_by_element()) return elements;
    if (is_thin() && depth * size <= 64) return elements;
    if (is_shallow()) return shallow;
    const bool are_many = batches >= offer_.processors;
    if (longer <= offer_.small_matrices.cols && depth <= (are_many ? 4096 : 64))
      return small_matrices;
    if (fills_vector()) return vector;
    if (is_vector_across()) return vector_across;
    return shorter <= offer_.few_rows.rows ? std::optional(few_rows) : std::nullopt;
  }

  /// The schedules for thin and shallow products beat `direct` only where they stream much data.
  bool may_go_direct(MatmulSchedule schedule) const {
    const bool is_small = double(longer) * double(depth) * size < 6e6;
    switch (schedule) {
      case elements:
        return false;
      case shallow:
        return !streams_shallow();
      case vector:
        return (is_small && !are_packed()) || (longer < 64 && depth >= 4096);
      case vector_across:
        return is_small || longer < 256;
      case few_rows:
        return is_small || longer < 256 || depth * size < 1024 ||
               (size == 4 && shorter > thinnest_product);
      default:
        return size != 4 || problem_.precision != Precision::tf32;
    }
  }

  /// Its epilogue is slow but for a bias, and yet fills the sectors of rows that are not aligned.
  bool streams_shallow() const {
    const bool fills_teams = cols >= 96 && rows >= 2 * offer_.shallow.rows;
    const bool stores_well = problem_.adds_only_bias() || problem_.c.row_stride % 8 != 0;
    return fills_teams && stores_well && outputs() >= (depth <= 16 ? 0x1p20 : 0x1p23);
  }

  /// In microseconds, of the 16-bit operands that tiles would want in packs.
  double time_of_copies() const {
    double time = 0;
    for (const int operand : {0, 1}) {
      const Index lines = operand == 0 ? rows : cols;
      const double bytes = double(lines) * double(depth) * double(batches) * size;
      if (size == 2 && !is_packed(operand)) time += 1.8 + bytes / 1.7e6;
    }
    return time;
  }

  bool wants_few_rows(const MatmulChoice& choice) const {
    if (choice.schedule == elements) return choice.is_wide && !problem_.has_finest_batches();
    return choice.schedule >= vector && choice.schedule <= few_rows;
  }

  bool takes_runs_of_elements() const {
    return problem_.has_finest_batches() ? outputs() >= 1024.0 * offer_.processors : is_thin();
  }

  /// A thread takes its depth term by term, which only many threads hide. Even then tiles are
  /// faster, unless they would multiply in double or load narrow elements one by one.
  Index deepest_by_element() const {
    const bool is_hidden = offer_.gains_from_packs && outputs() >= 64.0 * offer_.processors;
    if (holds(direct)) return !is_hidden ? 16 : shorter * longer <= 32 ? 96 : 64;
    const bool tiles_are_slow = size == 8 || (size == 2 && !are_packed());
    return is_hidden && tiles_are_slow && shorter <= thinnest_product ? 256 : 64;
  }

  /// The operand with the longer side.
  int matrix() const { return cols < rows ? 0 : 1; }
  bool matrix_lies_across() const {
    return lies_across_depth(matrix() == 0 ? problem_.a : problem_.b);
  }

  /// The tiles of few rows stream a large matrix faster, if it is in packs.
  bool is_vector_across() const {
    const bool streams = is_packed(matrix()) && longer >= 1024 && depth >= 512;
    return offer_.gains_from_packs && shorter <= thinnest_product && matrix_lies_across() &&
           !streams;
  }

  /// A whole subgroup, unless the matrix is narrower, or is small and gives too few teams. Even
  /// then the lanes read whole sectors.
  int lanes_across() const {
    const int fewest = is_packed(matrix()) ? 4 : 32 / size;
    int lanes = PowerOfTwo(divide_up(longer * size, pack_bytes), offer_.subgroup_width).value();
    const Index at_once = Index{offer_.vector_across.threads} * offer_.vector_across.packs;
    const bool will_split = depth > at_once;
    while (!will_split && lanes > fewest && teams_across(lanes) < offer_.processors) lanes /= 2;
    return lanes;
  }

  bool is_thin() const { return shorter <= thinnest_product && longer >= 128; }

  /// Whether multiply-adds keep up with the memory, and the lanes of a row read whole lines: of an
  /// operand that lies across its depth, or of one that stays in the cache.
  bool is_shallow() const {
    const ShallowTile& tile = offer_.shallow;
    if (cols < (depth <= 8 ? 48 : 96) || depth > tile.depth) return false;
    if (size == 2 && offer_.plan_tier != nullptr && are_packed() && shorter > 64) return false;
    const bool is_across = lies_across_depth(problem_.b);
    // A team takes its steps one after another, which only many teams hide.
    if (teams(tile.rows, 128) < 4 * offer_.processors)
      return depth <= (size == 4 ? 8 : 4) * (is_across ? 2 : 1);
    const bool streams = rows > thinnest_product && rows <= 2 * tile.rows;
    if (is_across && size > 2 && streams) return true;
    return depth <= (is_across && size == 4 ? 40 : size == 2 && !is_across ? 8 : 16);
  }

  /// Whether the depth gives few of a vector's threads more than one pack.
  bool has_short_lines() const { return depth * size <= offer_.vector.threads * pack_bytes; }

  /// Whether one operand is a vector, and the other has lines along the depth that occupy a team.
  bool fills_vector() const {
    const Matrix<const void>& lines = rows == 1 ? problem_.b : problem_.a;
    // It would load a large misaligned matrix element by element.
    const bool is_loose = offer_.gains_from_packs && longer * depth >= 1 << 22 && !are_packed();
    return shorter == 1 && lines.col_stride == 1 && !is_loose &&
           depth * size >= offer_.vector.threads * pack_bytes / 8;
  }

  /// To shift the matrix, the few rows must be contiguous too, if need be in a copy.
  void choose_for_few_rows(MatmulChoice& choice) const {
    const bool gains =
        is_contiguous(1 - matrix()) ? !are_packed() : !is_packed(matrix()) && is_worth_repacking();
    choice.shifts = offer_.gains_from_packs && is_contiguous(matrix()) && gains;
    choice.is_wide =
        matrix_lies_across() &&
        (choice.shifts || longer * batches > offer_.wide_rows.cols * offer_.processors / 2);
  }

  bool is_contiguous(int operand) const {
    return stack_of(problem_, operand).first.col_stride == 1;
  }
  bool is_packed(int operand) const { return stack_of(problem_, operand).has_packed_rows(); }
  bool are_packed() const { return is_packed(0) && is_packed(1); }

  bool is_worth_repacking() const {
    return offer_.gains_from_packs && (shorter >= 64 ? products() >= 0x1p24 : depth >= 1024);
  }

  /// Elements of 4 bytes or more are staged one by one at little cost, so their copy must serve
  /// many products.
  bool gains_from_copy(MatmulSchedule schedule, int operand) const {
    if (schedule <= vector_across || schedule == tier) return false;
    const bool is_staged_well = size >= 4 && is_contiguous(operand) && schedule != few_rows;
    const Index uses = operand == 0 ? cols : rows;
    return is_worth_repacking() && (!is_staged_well || (uses >= 1024 && products() >= 0x1p30));
  }

  const MatmulProblem& problem_;
  const MatmulOffer& offer_;
};

}  // namespace

std::string_view MatmulChoice::name() const {
  return schedule == tier ? tier_schedule : names[static_cast<int>(schedule)];
}

const MatmulTile& MatmulOffer::tile_of(MatmulSchedule schedule) const {
  if (schedule == MatmulSchedule::few_rows) return few_rows;
  if (schedule == MatmulSchedule::small_matrices) return small_matrices;
  if (schedule == MatmulSchedule::narrow_tiles) return narrow_tiles;
  return schedule == MatmulSchedule::small_tiles ? small_tiles : tiles;
}

MatmulChoice choose(MatmulProblem& problem, const MatmulOffer& offer) {
  MatmulChoice choice = Chooser(problem, offer).choice();
  if (choice.transposes) {
    problem = problem.transposed();
    std::swap(choice.repacks[0], choice.repacks[1]);
  }
  return choice;
}

}  // namespace quern::detail
