// Hopper's schedules are persistent. Here each multiprocessor takes several tiles, one after
// another, so that its pipeline and its barriers carry over from one to the next.
#include <algorithm>
#include <string>

#include "tests/cases/attention.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/kokkos_space.hpp"

namespace quern::test {
namespace {

class Warpgroups : public VariantTest {
 protected:
  static void expect_every_tile_solves(const Problem& problem, const Layouts& layouts = {right}) {
    for (const std::string_view tile : matmul_schedules) {
      if (!needs_hopper(tile) || !holds_type(tile, type())) continue;
      EXPECT_TRUE(solves(problem, tile, layouts));
    }
  }
};
QUERN_TEST_VARIANTS(Warpgroups, "warpgroups");

TEST_P(Warpgroups, CoverALargeProductWithOddCountsOfTiles) {
  const bool across = type() == ElementType::float16;
  expect_every_tile_solves(random_product(type(), 16 * 128 + 8, 16 * 256 + 8, 72),
                           {across ? left : right, across ? right : left, right});
}

TEST_P(Warpgroups, CarryThePipelineThroughManyProductsOfAnyDepth) {
  for (const Index depth : {8, 128, 200, 584}) {
    expect_every_tile_solves(
        random_matmul(type(), {401, 24, depth}, {401, depth, 16}, {401, 24, 16}));
  }
}

TEST_P(Warpgroups, FinishManyTilesOnTwoBatchAxes) {
  for (const bool wide : {false, true}) {
    expect_every_tile_solves(random_matmul(type(), {13, 1, 136, 72}, {17, 72, 40},
                                           {13, 17, 136, 40},
                                           {.beta = 0.5,
                                            .bias = uniform({17, 1, 40}),
                                            .activation = Activation::silu,
                                            .wide_output = wide}));
  }
}

#ifdef KOKKOS_ENABLE_CUDA
TEST_P(Warpgroups, LeaveTheLastRowsOrColumnsToASecondLaunch) {
  const auto& device = std::get<Kokkos::Cuda>(instance().state().any).cuda_device_prop();
  if (device.multiProcessorCount != tail_processors) GTEST_SKIP() << "its waves have another size";
  // One direction for each type, as the reference takes seconds.
  const Dims shape = type() == ElementType::float16 ? shape_with_tail_rows : shape_with_tail_cols;
  const Problem problem =
      random_product(type(), shape[0], shape[1], shape[2],
                     {.beta = 0.5, .bias = uniform({shape[0], shape[1]}, 8), .wide_bias = true});
  const Trial trial(problem, {right});
  EXPECT_EQ(trace_of([&] { trial.run(); }).kernels,
            (std::vector<std::string>{"quern::matmul::warpgroups",
                                      "quern::matmul::smallest_warpgroups"}));
  EXPECT_TRUE(trial.verdict());
}
#endif

TEST(WarpgroupsOfFloats, TakeTf32InEveryOrder) {
  if (!has_schedule("warpgroups")) GTEST_SKIP() << "this space lacks the schedule";
  const MatmulSetup plain{.precision = Precision::tf32};
  const MatmulSetup fused{.beta = 0.5,
                          .bias = uniform({261}),
                          .activation = Activation::gelu,
                          .precision = Precision::tf32};
  for (const std::string_view tile : matmul_schedules) {
    if (!needs_hopper(tile) || tile == "square_warpgroups" || tile == "medium_warpgroups") continue;
    for (const MatmulSetup& setup : {plain, fused}) {
      const Problem problem =
          random_matmul(ElementType::float32, {3, 131, 300}, {3, 300, 261}, {3, 131, 261}, setup);
      for (const Layouts& layouts :
           {Layouts{padded, padded_columns, padded}, Layouts{padded_columns, padded, right},
            Layouts{shifted, strided, left}}) {
        EXPECT_TRUE(solves(problem, tile, layouts));
      }
    }
  }
  EXPECT_TRUE(solves(random_product(ElementType::float32, 136, 72, 8200, plain), "split"));
}

using FloatWarpgroups = VariantTest;
QUERN_TEST_VARIANTS(FloatWarpgroups, "float_warpgroups", "small_float_warpgroups");

TEST_P(FloatWarpgroups, CarryThePipelineThroughManyProductsOfAnyDepth) {
  for (const Index depth : {1, 33, 96, 200, 449}) {
    const Problem problem =
        random_matmul(type(), {401, 23, depth}, {401, depth, 15}, {401, 23, 15});
    EXPECT_TRUE(solves(problem, schedule(), {right}));
    EXPECT_TRUE(solves(problem, schedule(), {columns, right, columns}));
  }
}

TEST_P(FloatWarpgroups, CoverALargeProductWithOddLeadingDimensions) {
  const Problem problem =
      random_product(type(), 16 * 128 + 1, 17 * 128 + 3, 71, {.bias = uniform({17 * 128 + 3})});
  EXPECT_TRUE(solves(problem, schedule(), {left}));
  EXPECT_TRUE(solves(problem, schedule(), {right, left, right}));
}

TEST_P(Warpgroups, AddABiasForEachRowOrColumnInWholeTilesAndAtTheEdges) {
  for (const Dims& bias : {Dims{520}, Dims{264, 1}, Dims{1}}) {
    const Problem problem = random_product(type(), 264, 520, 72, {.bias = uniform(bias)});
    expect_every_tile_solves(problem);
    expect_every_tile_solves(problem, {right, right, shifted, right});
  }
}

TEST_P(Warpgroups, ShareTheDepthWithinACluster) {
  for (const std::string_view layers : {"/2", "/3", "/8"}) {
    for (const Index depth : {520, 1160}) {
      for (const ElementType held : {type(), ElementType::float32}) {
        const Problem problem =
            random_product(held, 200, 264, depth, {.beta = 0.5, .bias = uniform({264})});
        for (const std::string_view tile : matmul_schedules) {
          if (!needs_hopper(tile) || !holds_type(tile, held)) continue;
          EXPECT_TRUE(solves(problem, std::string(tile) += layers, {right, left, right}));
        }
      }
    }
  }
}

TEST_P(Warpgroups, SplitALongSum) {
  EXPECT_TRUE(solves(random_product(type(), 136, 72, 8200, {.bias = uniform({72})}), "split"));
}

TEST_P(Warpgroups, AttendToManyBlocksOfAnyLengthInEveryClass) {
  // The lengths give neighbouring blocks different numbers of steps, and some none at all.
  constexpr Index batches = 150;
  const Values lengths = tabulated(
      {batches}, [](const Dims&) { return double(std::max<Index>(random_integer(-60, 400), -1)); });
  for (const Index dim : {32, 64, 96, 128, 192, 256}) {
    const AttentionSetup common{.kv_lengths = lengths, .lse = true};
    for (const AttentionSetup& setup : {common, with_general_options(common, {400})}) {
      ASSERT_TRUE(
          solves(random_attention(type(), {batches, 2, 3, dim}, {400, dim}, {400, dim}, setup),
                 schedule()));
    }
  }
}

TEST_P(Warpgroups, AttendToSeveralWholeTilesInEveryClass) {
  for (const Index dim : {32, 64, 96, 128, 192, 256}) {
    for (const Causal causal : {Causal::none, Causal::bottom_right}) {
      ASSERT_TRUE(
          solves(random_head(type(), 390, 540, dim, {.causal = causal, .lse = true}), schedule()));
    }
  }
}

TEST_P(Warpgroups, BringABiasOrAMaskThroughScratch) {
  // Either is aligned or not, and has a row for each query or one for all. The window moves the
  // first key of each block.
  for (const Dims& terms : {Dims{2, 300, 500}, Dims{2, 1, 500}}) {
    for (const Index dim : {64, 128}) {
      const AttentionSetup biased{.causal = Causal::bottom_right,
                                  .window = {.left = 270},
                                  .bias = uniform(terms, 2),
                                  .lse = true};
      AttentionSetup both = biased;
      both.mask = random_mask(terms);
      AttentionSetup wide = both;
      wide.wide_bias = true;
      const AttentionSetup masked{.mask = both.mask, .kv_lengths = Values{{1}, {391}}, .lse = true};
      for (const AttentionSetup& setup : {biased, both, wide, masked}) {
        const Problem problem =
            random_attention(type(), {1, 2, 300, dim}, {500, dim}, {500, dim}, setup);
        ASSERT_TRUE(solves(problem, schedule(), {padded}));
        ASSERT_TRUE(solves(problem, schedule(), {right}));
      }
    }
  }
}

TEST_P(Warpgroups, AttendToLongSequencesOfSmallHeads) {
  // These have tiles of their own, with more consumers.
  for (const Index queries : {1536, 1537, 1601, 1727}) {
    for (const Causal causal : causalities) {
      const Dims keys{3, 1, 300, queries == 1536 ? 64 : 24};
      ASSERT_TRUE(
          solves(random_attention(
                     type(), {3, 1, queries, keys[3]}, keys, keys,
                     {.causal = causal, .kv_lengths = Values{{3}, {300, 0, 129}}, .lse = true}),
                 schedule()));
    }
  }
  const Dims keys{1540, 8};
  EXPECT_TRUE(solves(random_attention(type(), {40, 1540, 8}, keys, keys,
                                      {.causal = Causal::top_left, .window = {.left = 140}}),
                     schedule()));
}

TEST_P(Warpgroups, AttendToSmallHeadsInEveryTileAndForm) {
  for (const Index dim : {24, 64, 128}) {
    const Dims keys{333, dim};
    for (AttentionSetup setup :
         {AttentionSetup{}, AttentionSetup{.bias = uniform({333}, 2), .mask = random_mask({333})},
          AttentionSetup{.bias = uniform({290, 333}, 2)},
          AttentionSetup{.dropout = {.p = 0.25, .seed = 7}}}) {
      for (const Causal causal : {Causal::none, Causal::bottom_right}) {
        setup.causal = causal;
        setup.lse = true;
        const Problem problem = random_attention(type(), {2, 290, dim}, keys, keys, setup);
        for (const std::string_view tile : {"/1", "/2", "/3", "/4"})
          ASSERT_TRUE(solves(problem, std::string(schedule()) += tile));
      }
    }
  }
}

TEST_P(Warpgroups, BringATermForEachKeyToThreeConsumers) {
  const Dims keys{1540, 64};
  const AttentionSetup biased{
      .causal = Causal::top_left, .window = {.left = 270}, .bias = uniform({1540}, 2), .lse = true};
  const AttentionSetup masked{.causal = Causal::top_left, .mask = random_mask({1540})};
  for (const AttentionSetup& setup : {biased, masked}) {
    EXPECT_TRUE(solves(random_attention(type(), {1537, 64}, keys, keys, setup), schedule()));
  }
}

TEST_P(Warpgroups, AttendToManyHeadsOfSeveralBlocks) {
  const Dims keys{2, 5, 400, 16};
  EXPECT_TRUE(
      solves(random_attention(type(), {2, 50, 400, 16}, keys, keys,
                              {.causal = Causal::top_left, .window = {.left = 70}, .lse = true}),
             schedule(), {heads_inner}));
}

TEST_P(Warpgroups, AttendToManyPackedSequences) {
  std::vector<Index> lengths(1200);
  std::ranges::generate(lengths, [] {
    return random_integer(0, 30) == 0 ? random_integer(100, 300) : random_integer(0, 9);
  });
  const std::vector<double> offsets = offsets_for(lengths);
  const Dims extents{static_cast<Index>(offsets.back()), 2, 64};
  EXPECT_TRUE(
      solves(varlen_problem(type(), uniform(extents, 2), uniform(extents, 2), uniform(extents),
                            {offsets, offsets}, {.causal = Causal::bottom_right, .lse = true}),
             schedule()));
}

}  // namespace
}  // namespace quern::test
