#include "bench/sweep/candidates.hpp"
#include "core/ops/permute/box_plan.hpp"
#include "core/ops/permute/kernels/transpose.hpp"
#include "core/runtime/launch.hpp"

namespace quern::bench {
namespace {

using detail::BoxTile;
using detail::TransposeTile;

template <class T>
struct PermuteCandidates {
  static detail::Lines lines_of(const Tensors& t, const Dims& order) {
    return detail::lines_of(detail::permuted(t[0], order), t[1]);
  }

  template <BoxTile Tile>
  Contender boxes() const {
    return {entry("BoxTile", Tile.threads, Tile.slot_bits, Tile.turn_bits, Tile.resident_teams),
            [dims = order](const Tensors& t) {
              const detail::Lines lines = lines_of(t, dims);
              const auto plan = detail::BoxPlanner<Tile>(lines).template boxes<unsigned>();
              detail::launch<Backend>(
                  Space(), {"sweep", "boxes"},
                  detail::BoxPermute<Backend, T, Tile, unsigned>(plan, footprint_of(lines)));
            }};
  }

  template <TransposeTile Tile>
  Contender tiles() const {
    return {entry("TransposeTile", Tile.threads, Tile.edge), [dims = order](const Tensors& t) {
              const detail::Planes planes = planes_of(lines_of(t, dims));
              detail::launch<Backend>(Space(), {"sweep", "packed_tiles"},
                                      detail::TiledTranspose<Backend, T, Tile>(planes));
            }};
  }

  Candidates all(const Tensors& t) const {
    Candidates found{boxes<BoxTile{128, 7, 4, 8}>(), boxes<BoxTile{128, 7, 5, 6}>(),
                     boxes<BoxTile{256, 8, 3, 6}>(), boxes<BoxTile{256, 8, 4, 4}>(),
                     boxes<BoxTile{512, 9, 3, 3}>()};
    if constexpr (sizeof(T) < 8) {
      found.insert(found.end(), {boxes<BoxTile{256, 8, 5, 4}>(), boxes<BoxTile{512, 9, 4, 3}>()});
    }
    const detail::Planes planes = planes_of(lines_of(t, order));
    if (lines_are_packed(planes, 0, &detail::Planes::across) &&
        lines_are_packed(planes, 1, &detail::Planes::along)) {
      constexpr int edge = 8 * detail::pack_width<T>;
      found.insert(found.end(),
                   {tiles<TransposeTile{64, edge}>(), tiles<TransposeTile{128, 2 * edge}>(),
                    tiles<TransposeTile{256, 2 * edge}>()});
    }
    return found;
  }

  Dims order;
};

}  // namespace

Candidates permute_candidates(const Tensors& t, const Dims& order) {
  return with_swept_type(t[0].type(),
                         [&]<class T>() { return PermuteCandidates<T>{order}.all(t); });
}

}  // namespace quern::bench
