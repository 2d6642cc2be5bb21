#include "tests/cases/matmul.hpp"

#include <array>
#include <cmath>

#include "core/runtime/schedule.hpp"
#include "tests/harness/fixtures.hpp"

namespace quern::test {
namespace {

const MatmulSetup accumulate{.alpha = 0.7, .beta = -1.3};

class Matmul : public VariantTest {
 protected:
  /// The two for vectors take a team for every few rows.
  static std::string_view sweep() {
    return schedule().starts_with("vector") ? tag::many_tasks : VariantTest::sweep();
  }

  /// Tries each memory order of `a` with each of `b`, aligned and not, into both orders of `c`.
  static testing::AssertionResult solves_in_every_order(const Problem& problem) {
    const std::array<Layouts, 8> orders = {
        Layouts{padded, padded, padded},
        Layouts{padded, padded_columns, padded},
        Layouts{padded_columns, padded, padded_columns},
        Layouts{padded_columns, padded_columns, padded},
        Layouts{shifted, shifted, shifted},
        Layouts{shifted, padded_columns, shifted_columns},
        Layouts{padded_columns, shifted, right},
        Layouts{shifted_columns, shifted_columns, padded_columns}};
    for (const Layouts& layouts : orders) {
      testing::AssertionResult result = solves(problem, schedule(), layouts);
      if (!result) return result;
    }
    return testing::AssertionSuccess();
  }
};
QUERN_TEST_VARIANTS_OF(Matmul, matmul_schedules);

using MatmulSums = VariantTest;
QUERN_TEST_VARIANTS(MatmulSums, any_schedule);

TEST_P(MatmulSums, OfOneSignDoNotDrift) {
  QUERN_SLOW(tag::many_steps);
  for (const Index depth : {4095, 4096, 4097, 8192, 1 << 21}) {
    Values x = uniform({depth});
    for (double& value : x.elements) value = rounded(std::abs(value), type());
    const MatmulSetup within_float16{.alpha = 0x1p-10};
    EXPECT_TRUE(
        solves(matmul_problem(type(), x, x, poisoned({}), within_float16), schedule(), {right}));
  }
}

TEST_P(Matmul, CountsSubnormalsOfFloat16) {
  if (type() != ElementType::float16) GTEST_SKIP() << "other types' subnormals are far smaller";
  EXPECT_TRUE(solves(matmul_problem(type(), uniform({19, 40}, 0x1p-15), uniform({40, 21}, 0x1p15),
                                    poisoned({19, 21})),
                     schedule()));
}

TEST_P(Matmul, GivesTheWorkedExamples) {
  const Values a{{3, 2}, {1, 2, 3, 4, 5, 6}};
  const Problem sums = matmul_problem(type(), a, filled({2}, 1), poisoned({3}));
  EXPECT_TRUE(solves(with_answer(sums, {3, 7, 11}), schedule()));

  const Values ramp = tabulated({1, 16}, [](const Dims& i) { return double(i[1]); });
  const Problem dot = matmul_problem(type(), ramp, filled({16, 1}, 2), poisoned({1, 1}));
  EXPECT_TRUE(solves(with_answer(dot, {240}), schedule()));
}

TEST_P(Matmul, HandlesRowsAroundEveryTileEdge) {
  QUERN_SLOW(sweep());
  for (const Index m : around({2, 4, 8, 16, 32, 64, 128, 256})) {
    ASSERT_TRUE(solves_in_every_order(random_product(type(), m, 11, 19)));
  }
}

TEST_P(Matmul, HandlesColumnsAroundEveryTileEdge) {
  QUERN_SLOW(sweep());
  for (const Index n : around({2, 4, 8, 16, 32, 64, 128, 256})) {
    ASSERT_TRUE(solves_in_every_order(random_product(type(), 11, n, 19, accumulate)));
  }
}

TEST_P(Matmul, HandlesDepthsAroundEveryStepOfThePipeline) {
  QUERN_SLOW(sweep());
  for (const Index k : around({2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 320, 512, 576})) {
    ASSERT_TRUE(solves_in_every_order(random_product(type(), 9, 13, k)));
  }
}

TEST_P(Matmul, HandlesWholeTilesBesideRaggedOnes) {
  QUERN_SLOW(sweep());
  EXPECT_TRUE(solves_in_every_order(random_product(type(), 259, 261, 67, accumulate)));
}

TEST_P(Matmul, HandlesWholeTilesThroughALongPipeline) {
  QUERN_SLOW(sweep());
  const Problem problem = random_product(type(), 256, 256, 320);
  EXPECT_TRUE(solves(problem, schedule(), {right, left, right}));
  EXPECT_TRUE(solves(problem, schedule(), {left, right, right}));
}

TEST_P(Matmul, HandlesManyTilesInBothDirections) {
  QUERN_SLOW(sweep());
  EXPECT_TRUE(solves(random_product(type(), 1155, 515, 2), schedule()));
}

TEST_P(Matmul, StaysAccurateOverALongSum) {
  QUERN_SLOW(sweep());
  EXPECT_TRUE(solves(random_product(type(), 3, 5, 4091), schedule(), {padded}));
}

TEST_P(Matmul, AccumulatesBeyondWhatSixteenBitsHold) {
  // A 16-bit sum of ones would stall at 256 or 2048, and float16 cannot hold 256 * 256.
  const Problem count =
      matmul_problem(type(), filled({1, 4096}, 1), filled({4096, 1}, 1), poisoned({1, 1}));
  EXPECT_TRUE(solves(with_answer(count, {4096}), schedule()));
  const Problem scaled = matmul_problem(type(), filled({1, 4}, 256), filled({4, 1}, 256),
                                        poisoned({1, 1}), {.alpha = 1.0 / 64});
  EXPECT_TRUE(solves(with_answer(scaled, {4096}), schedule()));
}

TEST_P(Matmul, KeepsEveryBitThroughTheIdentity) {
  const Values identity = tabulated({37, 37}, [](const Dims& i) { return i[0] == i[1] ? 1 : 0; });
  const Values x = rounded(uniform({37, 37}), type());
  for (Problem problem : {matmul_problem(type(), identity, x, poisoned(x.extents)),
                          matmul_problem(type(), x, identity, poisoned(x.extents))}) {
    problem.output().slack = mapped(x, [](double) { return 0; });
    EXPECT_TRUE(solves(with_answer(problem, x.elements), schedule()));
  }
}

TEST_P(Matmul, MixesLayoutsFreely) {
  QUERN_SLOW(sweep());
  const Problem problem = random_matmul(type(), {2, 19, 21}, {2, 21, 10}, {2, 19, 10}, accumulate);
  for (std::size_t a = 0; a < all_layouts.size(); ++a) {
    for (std::size_t b = 0; b < all_layouts.size(); ++b) {
      // A Latin square: any two arguments meet in every pair of layouts.
      const Layout& c = all_layouts[(a + b) % all_layouts.size()];
      ASSERT_TRUE(solves(problem, schedule(), {all_layouts[a], all_layouts[b], c}));
    }
  }
}

TEST_P(Matmul, ReadsThroughZeroStrides) {
  const Dims extents{2, 19, 19};
  for (const Dims& distinct : {Dims{1, 1, 1}, Dims{1, 19, 19}, Dims{2, 1, 19}, Dims{2, 19, 1}}) {
    const Problem problem = matmul_problem(type(), expanded(uniform(distinct), extents),
                                           expanded(uniform(distinct), extents), poisoned(extents));
    EXPECT_TRUE(solves(problem, schedule(), {broadcast, broadcast, right}));
  }
}

TEST_P(Matmul, FollowsNumPyForVectorsAndBatches) {
  QUERN_SLOW(sweep());
  struct Shapes {
    Dims a, b, c;
  };
  for (const Shapes& shapes : std::vector<Shapes>{
           {{37}, {37}, Dims()},
           {{37}, {37, 70}, {70}},
           {{70, 37}, {37}, {70}},
           {{9}, {3, 9, 5}, {3, 5}},
           {{3, 5, 9}, {9}, {3, 5}},
           {{3, 5, 9}, {9, 7}, {3, 5, 7}},
           {{5, 9}, {3, 9, 7}, {3, 5, 7}},
           {{8, 1, 9}, {9, 7}, {8, 1, 7}},
           {{5, 9}, {8, 9, 1}, {8, 5, 1}},
           {{2, 1, 1, 9}, {3, 9, 1}, {2, 3, 1, 1}},
           {{2, 1, 5, 9}, {3, 9, 7}, {2, 3, 5, 7}},
           {{2, 1, 2, 1, 2, 1, 3, 4}, {1, 2, 1, 2, 1, 2, 4, 5}, {2, 2, 2, 2, 2, 2, 3, 5}}}) {
    const Problem problem = random_matmul(type(), shapes.a, shapes.b, shapes.c, accumulate);
    for (const Layout& layout : {right, left, padded, strided, reversed}) {
      ASSERT_TRUE(solves(problem, schedule(), {layout}));
    }
  }
}

TEST_P(Matmul, HandlesBatchesOfSeveralTiles) {
  QUERN_SLOW(sweep());
  EXPECT_TRUE(solves(random_matmul(type(), {3, 131, 9}, {3, 9, 259}, {3, 131, 259}), schedule()));
}

TEST_P(Matmul, ScalesTheOutputAloneWhenAlphaIsZero) {
  const Values c = rounded(uniform({19, 21}), type());
  const Problem doubled =
      matmul_problem(type(), poisoned({19, 9}), poisoned({9, 21}), c, {.alpha = 0, .beta = 2});
  EXPECT_TRUE(
      solves(with_answer(doubled, mapped(c, [](double x) { return 2 * x; }).elements), schedule()));

  const Problem cleared = matmul_problem(type(), poisoned({19, 9}), poisoned({9, 21}),
                                         poisoned(c.extents), {.alpha = 0, .beta = 0});
  EXPECT_TRUE(solves(with_answer(cleared, filled(c.extents, 0).elements), schedule()));
}

TEST_P(Matmul, TakesAnEmptySumAsZero) {
  const Problem kept =
      matmul_problem(type(), filled({1, 0}, 0), filled({0, 1}, 0), filled({1, 1}, 1), {.beta = 1});
  EXPECT_TRUE(solves(with_answer(kept, {1}), schedule()));
  EXPECT_TRUE(solves(with_answer(random_product(type(), 19, 70, 0), filled({19, 70}, 0).elements),
                     schedule()));
}

TEST_P(Matmul, ConfinesSpecialValuesToTheirRowsAndColumns) {
  Values a = uniform({19, 21});
  Values b = uniform({21, 23});
  Values c = uniform({19, 23});
  a.at({3, 20}) = not_a_number;
  a.at({18, 0}) = infinity;
  b.at({20, 22}) = -infinity;
  c.at({7, 7}) = not_a_number;
  EXPECT_TRUE(solves_in_every_order(matmul_problem(type(), a, b, c, accumulate)));
}

TEST_P(Matmul, GivesInfinitiesTheirSign) {
  const Limits limits = limits_of(type());
  const auto product = [&](double a, double b) {
    return matmul_problem(type(), filled({3, 1}, a), filled({1, 2}, b), poisoned({3, 2}));
  };
  const auto all = [](double value) { return filled({3, 2}, value).elements; };
  EXPECT_TRUE(solves(with_answer(product(-limits.smallest_subnormal, infinity), all(-infinity)),
                     schedule()));
  EXPECT_TRUE(solves(with_answer(product(infinity, limits.smallest_normal / 4), all(infinity)),
                     schedule()));
  EXPECT_TRUE(solves(with_answer(product(0, infinity), all(not_a_number)), schedule()));

  // Its nearest number of fewer bits lies beyond it, so what that leaves has the other sign.
  const double large =
      rounded(std::exp2(std::floor(0.8 * std::log2(limits.largest))) * (1 - 0x1p-13), type());
  EXPECT_TRUE(solves(with_answer(product(-large, large), all(-infinity)), schedule()));
}

TEST_P(Matmul, AcceptsEmptyOutputs) {
  EXPECT_TRUE(solves(random_product(type(), 0, 5, 3), schedule()));
  EXPECT_TRUE(solves(random_product(type(), 5, 0, 3), schedule()));
  EXPECT_TRUE(solves(random_matmul(type(), {0, 2, 3}, {1, 3, 4}, {0, 2, 4}), schedule()));
}

class MatmulChoice : public VariantTest {
 protected:
  /// For a small product.
  static std::string_view direct_or(std::string_view other) {
    return has_schedule("direct") && holds_type("direct", type()) ? "direct" : other;
  }
};
QUERN_TEST_VARIANTS(MatmulChoice, any_schedule);

TEST_P(MatmulChoice, FollowsTheShape) {
  EXPECT_TRUE(
      chooses(random_matmul(type(), {300, 3, 3}, {300, 3, 3}, {300, 3, 3}), "elements", {right}));
  EXPECT_TRUE(chooses(random_matmul(type(), {9, 32, 32}, {9, 32, 32}, {9, 32, 32}),
                      direct_or("small_matrices"), {right}));
  const Index few = runs_lone_threads() ? 4 : 6;
  EXPECT_TRUE(chooses(random_matmul(type(), {few, 1, 96}, {96, 520}, {few, 1, 520}),
                      direct_or("few_rows"), {right}));
  EXPECT_TRUE(chooses(random_product(type(), 520, 3, 96), direct_or("few_rows"), {right}));
}

TEST_P(MatmulChoice, TakesThinAndShallowProductsWithoutTiles) {
  if (!has_schedule("shallow")) GTEST_SKIP() << "this space has other schedules for them";
  for (const Layout& layout : {right, left}) {
    EXPECT_TRUE(chooses(random_product(type(), 1003, 3, 3, accumulate), "elements", {layout}));
    EXPECT_TRUE(chooses(random_product(type(), 203, 257, 4, {.bias = uniform({257})}),
                        direct_or("shallow"), {layout}));
  }
}

TEST_P(MatmulChoice, StreamsAContiguousDepthPastAVector) {
  EXPECT_TRUE(chooses(random_matmul(type(), {70, 1000}, {1000}, {70}), "vector", {right}));
  EXPECT_TRUE(chooses(random_matmul(type(), {1000}, {1000, 70}, {70}), "vector", {left}));
}

TEST_P(MatmulChoice, StreamsAMatrixAcrossItsDepthPastAVector) {
  // A longer depth would be split.
  EXPECT_TRUE(chooses(random_matmul(type(), {200}, {200, 70}, {70}),
                      runs_gpu_kernels() ? direct_or("vector_across") : "few_rows", {right}));
}

TEST_P(MatmulChoice, RepacksLargeOperandsThatAreNotInPacksForAGpusTiles) {
  const detail::ForcedSchedule force("small_tiles");
  const Problem large = random_product(type(), 131, 133, 1027, accumulate);
  // Wide elements are staged one by one.
  const int copies = !runs_gpu_kernels() ? 0 : size_of(type()) == 2 ? 2 : 1;
  EXPECT_TRUE(repacks(large, copies, {shifted, strided, right}));
  EXPECT_TRUE(repacks(large, 0, {padded, padded_columns, shifted}));
  EXPECT_TRUE(repacks(random_product(type(), 19, 21, 9), 0, {strided}));
}

using MatmulFewRows = VariantTest;
QUERN_TEST_VARIANTS(MatmulFewRows, "few_rows", "split");

TEST_P(MatmulFewRows, TakeLinesThatStartAnywhereWithoutACopy) {
  // With odd extents, dense lines start at every place in a pack.
  for (const Index rows : {3, 13}) {
    const Problem problem =
        random_matmul(type(), {rows, 1031}, {1031, 139}, {rows, 139}, accumulate);
    for (const Layouts& layouts : {Layouts{right, left, right}, Layouts{left, shifted_dense, right},
                                   Layouts{upside_down, odd_pitch, right}}) {
      ASSERT_TRUE(solves(problem, schedule(), layouts));
    }
  }
  const detail::ForcedSchedule force("few_rows");
  const Problem deep = random_product(type(), 5, 139, 1031);
  EXPECT_TRUE(repacks(deep, 0, {right}));
  EXPECT_TRUE(repacks(deep, runs_gpu_kernels() ? 1 : 0, {strided, right}));
}

using MatmulVector = VariantTest;
QUERN_TEST_VARIANTS(MatmulVector, "vector");

TEST_P(MatmulVector, TakesDepthsAroundEveryRoundOfATeam) {
  for (const Index depth : around({8, 128, 256, 512, 1024, 2048})) {
    const Problem problem = random_matmul(type(), {9, depth}, {depth}, {9}, accumulate);
    for (const Layout& layout : {padded, shifted, reversed}) {
      ASSERT_TRUE(solves(problem, schedule(), {layout}));
    }
    ASSERT_TRUE(solves(problem, schedule(), {padded, shifted, padded}));
  }
}

TEST_P(MatmulVector, TakesAnyNumberOfLinesOnEitherSide) {
  for (const Index lines : around({2, 4, 8, 16})) {
    ASSERT_TRUE(solves(random_matmul(type(), {2, lines, 37}, {2, 37, 1}, {2, lines, 1}), schedule(),
                       {padded, padded_columns}));
    ASSERT_TRUE(solves(random_matmul(type(), {2, 1, 37}, {2, 37, lines}, {2, 1, lines}), schedule(),
                       {padded, padded_columns}));
  }
}

using MatmulVectorAcross = VariantTest;
QUERN_TEST_VARIANTS(MatmulVectorAcross, "vector_across");

TEST_P(MatmulVectorAcross, TakesAnyWidthInPacksAndWithAnyLeadingDimension) {
  for (const Index rows : {1, 3}) {
    for (const Index cols : {1, 7, 33, 264}) {
      const Problem problem =
          random_product(type(), rows, cols, 301, {.beta = 0.5, .bias = uniform({cols})});
      for (const Layout& layout : {padded, right, shifted})
        ASSERT_TRUE(solves(problem, schedule(), {layout}));
    }
  }
}

using MatmulDirect = VariantTest;
QUERN_TEST_VARIANTS(MatmulDirect, "direct");

TEST_P(MatmulDirect, SharesAnyDepthInEveryTileAtEveryAlignment) {
  for (const std::string_view tile : {"direct/1", "direct/2", "direct/3"}) {
    // Rows of these depths are aligned to one, two, four and eight elements.
    for (const Index depth : {3, 70, 132, 520}) {
      const Problem problem = random_product(type(), 37, 35, depth, accumulate);
      for (const Layouts& layouts : {Layouts{right, left, right}, Layouts{left, right, left}})
        ASSERT_TRUE(chooses(problem, any_schedule, layouts, tile));
    }
  }
}

using MatmulElements = VariantTest;
QUERN_TEST_VARIANTS(MatmulElements, "elements");

TEST_P(MatmulElements, TakeBatchesThatLieSideBySide) {
  for (const Index batches : {19, 4099}) {
    const Problem problem = random_matmul(type(), {batches, 7, 3}, {batches, 3, 5}, {batches, 7, 5},
                                          {.beta = 0.5, .bias = uniform({5})});
    EXPECT_TRUE(solves(problem, schedule(), {left}));
  }
}

using MatmulSplit = VariantTest;
QUERN_TEST_VARIANTS(MatmulSplit, "split");

TEST_P(MatmulSplit, CutsTheDepthOfEveryShape) {
  for (const Dims& c :
       {Dims{1, 1}, Dims{1, 70}, Dims{3, 70}, Dims{70, 3}, Dims{19, 21}, Dims{67, 133}}) {
    const Problem problem =
        random_matmul(type(), {2, c[0], 777}, {2, 777, c[1]}, {2, c[0], c[1]}, accumulate);
    ASSERT_TRUE(solves(problem, schedule(), {padded}));
    ASSERT_TRUE(solves(problem, schedule(), {padded, padded_columns}));
    ASSERT_TRUE(solves(problem, schedule(), {shifted_columns}));
  }
}

TEST(MatmulOfManyBatches, HandlesMoreThanAGridDimensionHolds) {
  QUERN_SLOW(tag::many_tasks);
  constexpr Index batches = 66'000;
  const Problem problem =
      random_matmul(ElementType::bfloat16, {batches, 2, 3}, {batches, 3, 2}, {batches, 2, 2});
  for (const std::string_view schedule : matmul_schedules) {
    if (!has_schedule(schedule) || !holds_type(schedule, ElementType::bfloat16)) continue;
    EXPECT_TRUE(solves(problem, schedule));
  }
}

}  // namespace
}  // namespace quern::test
