#include "core/ops/matmul/split_plan.hpp"

#include "core/ops/matmul/sizes.hpp"

namespace quern::detail {

Index parts_to_occupy(const MatmulProblem& problem, const MatmulOffer& offer,
                      const MatmulChoice& choice) {
  const ProductSizes sizes(problem);
  const Index depth = sizes.depth;
  // Shifting takes so many instructions that a processor needs several teams.
  const auto parts = [&](Index teams, int resident_teams, Index least_depth) {
    if (!choice.shifts && 2 * teams > offer.processors) return Index{1};
    return max(min(offer.processors * resident_teams / teams, depth / least_depth), 1);
  };
  switch (choice.schedule) {
    case MatmulSchedule::vector: {
      const Index teams =
          divide_up(sizes.longer, offer.vector.cols) * sizes.shorter * sizes.batches;
      // A large matrix needs every place for a team, to have enough loads under way.
      const Index room = Index{offer.processors} * offer.vector.resident_teams;
      if (sizes.products() * sizes.size >= 48 << 20 && teams < room * 3 / 4)
        return max(min(divide_up(room, teams), depth * sizes.size / 8192), 1);
      return parts(teams, offer.vector.resident_teams, 8192);
    }
    case MatmulSchedule::vector_across: {
      const LineTile& tile = offer.vector_across;
      return parts(sizes.teams_across(choice.lanes), tile.resident_teams,
                   2 * tile.threads * tile.packs / choice.lanes);
    }
    case MatmulSchedule::few_rows: {
      const MatmulTile& tile = choice.is_wide ? offer.wide_rows : offer.few_rows;
      return parts(divide_up(sizes.longer, tile.cols) * sizes.batches, tile.resident_teams,
                   (depth >= 2048 ? 2 : 4) * tile.depth);
    }
    case MatmulSchedule::narrow_tiles:
    case MatmulSchedule::small_tiles: {
      const MatmulTile& tile = offer.tile_of(choice.schedule);
      return parts(sizes.teams(tile.rows, tile.cols), tile.resident_teams, 8 * tile.depth);
    }
    case MatmulSchedule::tiles: {
      // A team that is alone on its processor has nobody to cover its barriers.
      const MatmulTile& tile = offer.tiles;
      const bool are_alone = sizes.teams(tile.rows, tile.cols) <= offer.processors;
      return are_alone && depth >= 64 * tile.depth ? tile.resident_teams : 1;
    }
    default:
      return choice.parts;
  }
}

Index deepest_part(const MatmulProblem& problem, const MatmulOffer& offer,
                   const MatmulChoice& choice) {
  constexpr Index additions = 256;
  const ProductSizes sizes(problem);
  const int size = sizes.size;
  if (choice.schedule == MatmulSchedule::direct) return size == 8 ? 1 << 12 : 1 << 15;
  if (choice.schedule == MatmulSchedule::vector)
    return additions * offer.vector.threads * pack_bytes / size;
  if (choice.schedule == MatmulSchedule::vector_across)
    return additions * offer.vector_across.threads / choice.lanes;
  const bool is_lone_thread = offer.vector.threads == 1;
  if (offer.tile_of(choice.schedule).two_level_sum)
    return additions * inner_depth(size == 2 && !is_lone_thread);
  if (problem.c_type == ElementType::bfloat16) return 1 << 17;
  if (size == 2) return 1 << 15;
  // Beside a large output, more parts would cost much memory traffic.
  return sizes.teams(64, 64) < offer.processors ? 1 << 12 : 1 << 13;
}

}  // namespace quern::detail
