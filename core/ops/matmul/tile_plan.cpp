#include "core/ops/matmul/tile_plan.hpp"

#include "core/ops/matmul/sizes.hpp"
#include "core/ops/matmul/split_plan.hpp"

namespace quern::detail {
namespace {

/// A model of a processor's time, fitted to random products of doubles on an H200.
struct TileTimes {
  double products_per_microsecond;
  double depth_of_ends;  ///< that would take as long as a tile's start and its epilogue do
};

constexpr TileTimes times_of(MatmulSchedule schedule) {
  if (schedule == MatmulSchedule::narrow_tiles) return {1.5e5, 96};
  return schedule == MatmulSchedule::small_tiles ? TileTimes{1.55e5, 52} : TileTimes{2e5, 66};
}

constexpr double launch_microseconds = 2;
constexpr double least_teams = 1.4;  ///< one that is alone on a processor takes as long as these

class TilePlanner : ProductSizes {
 public:
  TilePlanner(const MatmulProblem& problem, const MatmulOffer& offer)
      : ProductSizes(problem), problem_(problem), offer_(offer) {}

  MatmulChoice choice() const {
    MatmulChoice best = timed(by_shape());
    if (size != 8 || !has_narrow_tiles() || best.parts > 1) return best;
    for (const MatmulSchedule schedule :
         {MatmulSchedule::narrow_tiles, MatmulSchedule::small_tiles, MatmulSchedule::tiles}) {
      const MatmulChoice other = timed(schedule);
      if (other.microseconds < best.microseconds) best = other;
    }
    return best;
  }

 private:
  bool has_narrow_tiles() const { return offer_.narrow_tiles.cols < offer_.small_tiles.cols; }

  MatmulSchedule by_shape() const {
    // The subgroups of narrow tiles share the depth, so a few tiles still occupy their processors.
    const MatmulTile& narrow = offer_.narrow_tiles;
    const bool are_few =
        teams(narrow.rows, narrow.cols) <= offer_.processors * narrow.resident_teams &&
        depth <= 32 * narrow.depth;  // or split-K makes more of larger ones
    if (has_narrow_tiles() && depth >= narrow.depth && (cols <= narrow.cols || are_few))
      return MatmulSchedule::narrow_tiles;

    // Large tiles read the least, unless they are mostly empty or too few to occupy the processors.
    const MatmulTile& large = offer_.tiles;
    const bool is_small = rows <= large.rows / 2 || cols <= large.cols / 2 ||
                          teams(large.rows, large.cols) <= offer_.processors * 3 / 4;
    // In a short sum, a float result would show the error of split factors.
    const bool needs_exactness = size == 4 && problem_.precision == Precision::full && depth < 32 &&
                                 large.atom != AtomKind::plain;
    return is_small || needs_exactness ? MatmulSchedule::small_tiles : MatmulSchedule::tiles;
  }

  /// For the other types it is rough.
  MatmulChoice timed(MatmulSchedule schedule) const {
    MatmulChoice choice{schedule};
    choice.parts = parts_to_occupy(problem_, offer_, choice);
    const MatmulTile& tile = offer_.tile_of(schedule);
    const auto [rate, ends] = times_of(schedule);
    const Index load = divide_up(teams(tile.rows, tile.cols) * choice.parts, offer_.processors);
    const auto steps = double(divide_up(depth, choice.parts * tile.depth));
    const double work = (steps * tile.depth /
                             (size == 2   ? 3.5
                              : size == 4 ? 0.6
                                          : 1) +
                         ends) *
                        tile.rows * tile.cols;
    const double adding =
        choice.parts > 1
            ? launch_microseconds + double(choice.parts) * outputs() * 2e-6 * max(size, 4) / 4
            : 0;
    choice.microseconds =
        launch_microseconds + adding + max(double(load), least_teams) * work / rate;
    return choice;
  }

  const MatmulProblem& problem_;
  const MatmulOffer& offer_;
};

}  // namespace

MatmulChoice plan_tiles(const MatmulProblem& problem, const MatmulOffer& offer) {
  return TilePlanner(problem, offer).choice();
}

}  // namespace quern::detail
