// Attention at the ends of its types' ranges, where split factors and fused exponents go wrong.
#include <algorithm>
#include <cmath>

#include "tests/cases/attention.hpp"
#include "tests/harness/fixtures.hpp"

namespace quern::test {
namespace {

class AttentionRange : public VariantTest {
 protected:
  /// By the kernel for common options, and by a general one with a mask that hides nothing.
  static testing::AssertionResult solves_in_both_kernels(const Values& q, const Values& k,
                                                         const Values& v,
                                                         AttentionSetup setup = {}) {
    setup.lse = true;
    const testing::AssertionResult common =
        solves(attention_problem(type(), q, k, v, setup), schedule());
    if (!common) return common;
    setup.mask = filled(Dims(), 1);
    return solves(attention_problem(type(), q, k, v, setup), schedule());
  }

  /// The type's normal numbers reach 64 times further each way than this and its inverse.
  static double huge() { return 0x1p-6 / limits_of(type()).smallest_normal; }
};
QUERN_TEST_VARIANTS(AttentionRange, "tiles", "short_tiles", "pairs", "warpgroups", "groups",
                    "split");

TEST_P(AttentionRange, KeepsItsBoundForHugeFactorsTimesTinyOnes) {
  for (const double size : {huge(), 1 / huge()}) {
    EXPECT_TRUE(solves_in_both_kernels(uniform({19, 24}, 2 * size), uniform({35, 24}, 2 / size),
                                       uniform({35, 24})));
  }
}

TEST_P(AttentionRange, KeepsItsBoundForHugeAndTinyValues) {
  for (const double size : {huge(), 1 / huge()}) {
    EXPECT_TRUE(solves_in_both_kernels(uniform({19, 24}, 2), uniform({35, 24}, 2),
                                       uniform({35, 24}, size)));
  }
}

TEST_P(AttentionRange, KeepsItsBoundWhereAllErrorsHaveOneSign) {
  const auto positive = [](const Dims& extents) {
    return mapped(uniform(extents), [](double x) { return 1 + x / 4; });
  };
  EXPECT_TRUE(solves_in_both_kernels(positive({5, 128}), positive({19, 128}), positive({19, 128})));
  EXPECT_TRUE(solves_in_both_kernels(filled({5, 8}, 0), positive({2000, 8}), positive({2000, 8})));
}

TEST_P(AttentionRange, DoesNotRoundTheLargestNumberToInfinity) {
  const double most = limits_of(type()).largest;
  const Values tiny = uniform({19, 1}, 8 * limits_of(type()).smallest_normal);
  const Values extremes{{2, 1}, {most, -most}};
  EXPECT_TRUE(solves_in_both_kernels(extremes, tiny, uniform({19, 8})));
  EXPECT_TRUE(solves_in_both_kernels(tiny, extremes, uniform({2, 8})));
  EXPECT_TRUE(
      solves_in_both_kernels(filled({3, 1}, 0), filled({1, 1}, 0), {{1, 2}, {most, -most}}));
}

TEST_P(AttentionRange, CarriesAnInfiniteValueToItsColumn) {
  Values v = uniform({35, 8});
  v.at({0, 1}) = v.at({34, 5}) = infinity;
  v.at({20, 2}) = v.at({3, 5}) = -infinity;
  v.at({17, 7}) = not_a_number;
  Values q = uniform({19, 8});
  std::fill_n(q.elements.begin(), 8, 0);  // its weights are exactly 1, with no second term
  EXPECT_TRUE(solves_in_both_kernels(q, uniform({35, 8}), v));
}

TEST_P(AttentionRange, GivesInfiniteScoresTheirSign) {
  Values k = uniform({35, 8});
  k.at({20, 3}) = -infinity;
  Values q = uniform({19, 8});
  q.at({0, 3}) = 1;
  q.at({1, 3}) = 0;
  EXPECT_TRUE(solves_in_both_kernels(q, k, uniform({35, 8})));

  q.at({5, 0}) = infinity;
  q.at({6, 7}) = -infinity;
  const Values positive = mapped(uniform({35, 8}), [](double x) { return std::abs(x) + 0.25; });
  EXPECT_TRUE(solves_in_both_kernels(q, positive, uniform({35, 8})));
}

TEST_P(AttentionRange, AveragesOverTheLargestOfHugeScores) {
  // Query 0 has the score 1.4e10 on every seventh key and half of that on the others, and query 1
  // has the negatives. The other two have ordinary scores, in the same tile.
  const Values k = tabulated({200, 1}, [](const Dims& i) { return i[0] % 7 == 5 ? 49152 : 24576; });
  const Values q{{4, 1}, {40960, -40960, 0, 0}};
  for (const double softcap : {0.0, 1e30}) {
    Problem problem = attention_problem(type(), q, k, numbered_rows(200, 8),
                                        {.scale = 7.0, .softcap = softcap, .lse = true});
    // Equal scores have equal errors, so their size earns no slack.
    problem.output().slack = filled({4, 8}, 4 * 100 * limits_of(type()).epsilon);
    const double largest = 5 + 7 * 13.5;
    EXPECT_TRUE(solves(
        with_answer(problem, rows_of({largest, (19900 - 28 * largest) / 172, 99.5, 99.5}, 8)),
        schedule()));
  }
}

TEST_P(AttentionRange, SeparatesCloseScoresThatAreAllLarge) {
  // Every score is a whole number that the sum holds exactly, so that their size earns no slack.
  const Values q{{2}, {1024, 1}};
  const Values v = uniform({200, 8});
  for (const double base : {-4096.0, -8.0, 0.125, 1.0, 64.0, 4096.0}) {
    Values k =
        tabulated({200, 2}, [](const Dims& i) { return double(i[1] * random_integer(-3, 3)); });
    const Problem shifted_away = attention_problem(type(), {{2}, {0, 1}}, k, v, {.scale = 1.0});
    for (Index key = 0; key < 200; ++key) k.at({key, 0}) = base;
    Problem problem = attention_problem(type(), q, k, v, {.scale = 1.0});
    problem.output() = shifted_away.output();
    EXPECT_TRUE(solves(problem, schedule())) << "around " << 1024 * base;
  }
}

TEST_P(AttentionRange, Tf32CostsFloatsTheirLowBitsAndOtherTypesNothing) {
  for (const Index dim : {24, 128, 136}) {
    EXPECT_TRUE(
        solves_in_both_kernels(uniform({19, dim}), uniform({70, dim}), uniform({70, dim}),
                               {.causal = Causal::bottom_right, .precision = Precision::tf32}));
  }
}

}  // namespace
}  // namespace quern::test
