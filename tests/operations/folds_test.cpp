// The reductions and the cross-entropy.
#include "tests/cases/folds.hpp"

#include <cmath>

#include "core/runtime/canonical.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/refusal.hpp"

namespace quern::test {
namespace {

class Folds : public VariantTest {
 protected:
  static Layout layout() { return schedule().starts_with("strided") ? left : right; }

  static testing::AssertionResult gives(const Problem& problem, const std::vector<double>& answer) {
    return solves(with_answer(problem, answer), schedule(), {layout()});
  }
};
QUERN_TEST_VARIANTS_OF(Folds, fold_schedules);

TEST_P(Folds, TakeEveryLengthAndNumberOfRows) {
  QUERN_SLOW(sweep());
  for (const Index length : {1, 3, 16, 17, 63, 200, 1031}) {
    for (const Index rows : {1, 3, 35}) {
      const Values x = uniform({rows, length}, 5);
      for (const std::string_view operation : reductions)
        EXPECT_TRUE(solves(reduce_problem(operation, type(), x), schedule(), {layout()}));
      EXPECT_TRUE(solves(cross_entropy_problem(type(), x, random_indices({rows}, length)),
                         schedule(), {layout()}));
    }
  }
}

TEST_P(Folds, TakeEveryDimensionAndLayout) {
  const Values x = uniform({5, 7, 19});
  for (const int dim : {0, 1, -1}) {
    const Problem problem = reduce_problem(dim == 0 ? "argmax" : "mean", type(), x,
                                           {.dim = dim, .keeps_dim = dim == 1});
    for (const Layout& layout : {right, left, shifted, reversed, strided})
      EXPECT_TRUE(solves(problem, schedule(), {layout, columns}));
  }
}

TEST_P(Folds, OfNoElementsAreZeroOrNan) {
  EXPECT_TRUE(gives(reduce_problem("sum", type(), filled({2, 0}, 0)), {0, 0}));
  EXPECT_TRUE(
      gives(reduce_problem("mean", type(), filled({2, 0}, 0)), {not_a_number, not_a_number}));
  EXPECT_TRUE(gives(cross_entropy_problem(type(), filled({2, 0}, 0), filled({2}, -100)), {0, 0}));
}

TEST_P(Folds, FindTheFirstLargestOrTheFirstNan) {
  Values x = filled({5, 1203}, -infinity);
  x.at({1, 1202}) = -3;
  x.at({2, 1}) = x.at({2, 600}) = x.at({2, 1201}) = 2;
  x.at({3, 5}) = infinity;
  x.at({3, 700}) = x.at({3, 703}) = x.at({3, 1202}) = not_a_number;
  x.at({4, 77}) = -0.0;
  x.at({4, 78}) = 0;
  EXPECT_TRUE(gives(reduce_problem("argmax", type(), x), {0, 1202, 1, 700, 77}));
  EXPECT_TRUE(gives(reduce_problem("max", type(), x), {-infinity, -3, 2, not_a_number, 0}));
}

TEST_P(Folds, SumWhateverFitsInTheEnd) {
  const double huge = limits_of(type()).largest;
  Values x = filled({3, 1000}, huge);
  x.at({1, 3}) = -infinity;
  x.at({2, 3}) = infinity;
  x.at({2, 4}) = -infinity;
  const Values halves = mapped(x, [](double value) { return value / 2; });
  EXPECT_TRUE(gives(reduce_problem("mean", type(), halves), {huge / 2, -infinity, not_a_number}));
  EXPECT_TRUE(gives(reduce_problem("sum", type(), x), {infinity, -infinity, not_a_number}));
  EXPECT_TRUE(
      gives(reduce_problem("sum", type(), {{1, 4}, {huge, huge, -huge, -huge / 2}}), {huge / 2}));
}

TEST_P(Folds, KeepTinyRowsBesideHugeOnes) {
  const Limits limits = limits_of(type());
  const Values x = tabulated({20, 300}, [&](const Dims& at) {
    return at[0] % 2 == 0 ? limits.largest / 2 : 1.3 * limits.smallest_normal;
  });
  EXPECT_TRUE(solves(reduce_problem("mean", type(), x), schedule(), {layout()}));
}

TEST_P(Folds, DoNotDrift) {
  QUERN_SLOW(tag::many_steps);
  if (type() != ElementType::float32)
    GTEST_SKIP() << "the others have the same arithmetic, or more";
  const Index length = 1'000'003;
  EXPECT_TRUE(
      solves(reduce_problem("sum", type(), filled({2, length}, 0.3)), schedule(), {layout()}));
  EXPECT_TRUE(
      solves(reduce_problem("mean", type(), filled({2, length}, 3e38)), schedule(), {layout()}));
  const Values rising = tabulated({2, length}, [](const Dims& at) { return 1e-7 * double(at[1]); });
  EXPECT_TRUE(
      solves(cross_entropy_problem(type(), rising, filled({2}, 0)), schedule(), {layout()}));
  EXPECT_TRUE(solves(reduce_problem("argmax", type(), rising), schedule(), {layout()}));
}

TEST_P(Folds, KeepASmallLoss) {
  Values logits = filled({2, 300}, -infinity);
  logits.at({0, 0}) = logits.at({1, 299}) = 17;
  logits.at({0, 1}) = logits.at({1, 130}) = 0;
  const double loss = std::log1p(std::exp(-17.0));
  EXPECT_TRUE(gives(cross_entropy_problem(type(), logits, {{2}, {0, 299}}), {loss, loss}));
}

TEST_P(Folds, GiveNoLossToAnIgnoredRowWhateverItHolds) {
  const Values logits{{6, 2},
                      {0, 0, -infinity, -infinity, not_a_number, 1, -infinity, -infinity, infinity,
                       0, -infinity, 0}};
  EXPECT_TRUE(gives(cross_entropy_problem(type(), logits, {{6}, {0, -100, -100, 1, 1, 0}}),
                    {std::log(2.0), 0, 0, not_a_number, not_a_number, infinity}));
}

TEST_P(Folds, NeverFollowABadTarget) {
  for (const double bad : {-1.0, 40.0, 0x1p32}) {
    Problem problem = cross_entropy_problem(type(), uniform({3, 40}), {{3}, {39, 0, -100}});
    problem.inputs[1].values.at({1}) = bad;
    problem.output().exact.at({1}) = not_a_number;
    problem.output().before = filled({3}, 1);
    if (runs_gpu_kernels() || on_gpu()) {
      EXPECT_TRUE(solves(problem, schedule(), {layout()}));
      continue;
    }
    const Trial trial(problem, {layout()});
    EXPECT_TRUE(refuses("cross_entropy", {"targets[1]", "less than 40"}, [&] { trial.run(); }));
    EXPECT_TRUE(trial.output().unchanged());
  }
}

class StagedFolds : public VariantTest {
 protected:
  static void expect_all(const Values& x, const Layout& layout) {
    for (const std::string_view operation : {"sum", "argmax"})
      EXPECT_TRUE(solves(reduce_problem(operation, type(), x), schedule(), {layout}));
    const int last = x.extents.size() - 1;
    const Values targets = random_indices(detail::without(x.extents, last), x.extents[last]);
    EXPECT_TRUE(solves(cross_entropy_problem(type(), x, targets), schedule(), {layout}));
  }
};

using FoldsInSpans = StagedFolds;
QUERN_TEST_VARIANTS(FoldsInSpans, "spans");

TEST_P(FoldsInSpans, TakeEveryShortLengthAtAnyAlignment) {
  for (const Index length : {Index{2}, Index{7}, 8 * pack() - 1, 8 * pack() + 1, 32 * pack()}) {
    for (const Layout& layout : {right, shifted_dense})
      expect_all(uniform({2, 3 + 9000 / length, length}, 5), layout);
  }
}

using ShortFolds = StagedFolds;
QUERN_TEST_VARIANTS(ShortFolds, "strided_registers");

TEST_P(ShortFolds, TakeEveryLengthUpToTheLongest) {
  for (const Index length : {Index{1}, Index{8}, Index{9}, std::min<Index>(8 * pack(), 32)})
    expect_all(uniform({3, 401, length}, 5), padded_left);
}

using FoldsInRings = StagedFolds;
QUERN_TEST_VARIANTS(FoldsInRings, "strided_ring", "strided_ring_split");

TEST_P(FoldsInRings, TakeEveryLeadingDimension) {
  for (const auto& [rows, length] :
       std::vector{std::pair{2, 2}, {3, 1500}, {31, 333}, {127, 70}, {256, 37}, {601, 5}}) {
    for (const Layout& layout : {left, padded_left, shifted_columns})
      expect_all(uniform({rows, length}, 5), layout);
  }
}

TEST_P(FoldsInRings, TakeSeveralPlanesAndManyStrips) {
  EXPECT_TRUE(solves(reduce_problem("max", type(), uniform({3, 41, 301}), {.dim = 1}), schedule()));
  expect_all(uniform({is_emulated() ? 9001 : 400'001, 3}, 5), left);
}

}  // namespace
}  // namespace quern::test
