// NVIDIA's GPUs differ in their scratch, and attention must find a tile that fits on each.
#include <span>

#include <gtest/gtest.h>

#include "backends/cuda/attention_tuning.hpp"
#include "core/ops/attention/choice.hpp"
#include "core/tile/runs.hpp"

namespace quern::detail {
namespace {

template <class T>
const AttentionTile* tile_of(std::span<const AttentionTile> table, Index dim, Index scratch,
                             Index rows) {
  AttentionProblem problem{};
  problem.type = element_type_of<T>().value_or(ElementType::boolean);
  problem.k.first.cols = dim;
  return tile_for(table, problem, scratch, rows);
}

template <class T>
class AttentionTiles : public testing::Test {};
using Types = testing::Types<double, float, bfloat16>;
TYPED_TEST_SUITE(AttentionTiles, Types);

TYPED_TEST(AttentionTiles, TakeEveryDimensionAndOnHopperUpTo256Whole) {
  using Tiles = cuda::AttentionTiles<TypeParam>;
  for (const Index kilobytes : {99, 163, 227}) {
    for (Index dim = 1; dim <= 1024; ++dim) {
      const auto tile = [&](const auto& table, Index rows) {
        return tile_of<TypeParam>(table, dim, kilobytes << 10, rows);
      };
      for (const AttentionTile* chosen :
           {tile(Tiles::general_tiles, 0), tile(Tiles::general_group_tiles, 16),
            tile(Tiles::general_group_tiles, 17)}) {
        ASSERT_NE(chosen, nullptr) << dim;
        ASSERT_LE(chosen->scratch_bytes(sizeof(TypeParam)), kilobytes << 10) << dim;
        const bool may_be_sliced =
            dim > 256 || (dim > 128 && sizeof(TypeParam) == 8 && kilobytes < 227);
        ASSERT_TRUE(dim <= chosen->dim || (chosen->sliced && may_be_sliced)) << dim;
      }
    }
  }
}

TEST(Runs, PlaceRowsOfAnySize) {
  const auto sizes = {Index{1},
                      Index{7},
                      (Index{1} << 31) - 1,
                      Index{1} << 31,
                      (Index{3} << 40) + 5,
                      (Index{1} << 62) + 11};
  for (const Index length : sizes) {
    for (const Index row : sizes) {
      EXPECT_EQ(detail::Runs(length)[row].run, row / length);
      EXPECT_EQ(detail::Runs(length)[row].place, row % length);
    }
  }
}

}  // namespace
}  // namespace quern::detail
