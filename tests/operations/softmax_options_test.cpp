// Scale, bias, mask and float output, for both softmaxes.
#include <algorithm>
#include <cmath>

#include "tests/harness/row_fixture.hpp"

namespace quern::test {
namespace {

class SoftmaxScale : public RowTest {
 protected:
  static Problem of(const Values& x, const SoftmaxSetup& setup) {
    return softmax_problem(operation(), type(), x, setup);
  }

  /// Kernels that are not general take only a positive scale of moderate size.
  static testing::AssertionResult solves_scaled(const Values& x, double scale) {
    const bool held = !holds_strips(schedule()) || (scale > 1e-15 && scale < 1e15);
    return chooses(in_place(of(x, {.scale = scale})), held ? schedule() : any_schedule,
                   {held_layouts().front()}, schedule());
  }
};
QUERN_TEST_ROWS(SoftmaxScale, row_kernels({"softmax", "log_softmax"}));

TEST_P(SoftmaxScale, MayHaveAnySign) {
  const Index n = length(75);
  // The range is such that the maximum of the unscaled row would let an exponential overflow.
  const Values x = uniform({rows(3), n}, 400);
  for (const double scale : {0.125, -3.0, 0.0}) EXPECT_TRUE(solves_scaled(x, scale));
}

TEST_P(SoftmaxScale, MayHaveAnySize) {
  const Index n = length(75);
  for (const double scale : {1e-30, 1e-10, 1e10, 1e30}) {
    const double size = std::min(4 / scale, limits_of(type()).largest);
    EXPECT_TRUE(solves_scaled(uniform({rows(2), n}, size), scale));
  }
}

TEST_P(SoftmaxScale, ShrinksDifferencesBeyondTheLargestFiniteValue) {
  const double most = limits_of(type()).largest;
  const Index n = length(700);
  const Values x = tabulated({rows(2), n}, [&](const Dims& i) {
    return i[1] == (i[0] % 2 == 0 ? 0 : n - 1) ? most : -most;
  });
  for (const double scale : {0.25, 1e-10, -0.25, 2 / most}) EXPECT_TRUE(solves_scaled(x, scale));
}

TEST_P(SoftmaxScale, ComesBeforeInfinitiesAreJudged) {
  const Values x = fitted({{2, 3}, {1, infinity, 2, 1, -infinity, 2}});
  for (const double scale : {0.5, -0.5, 0.0}) {
    EXPECT_TRUE(solves_scaled(x, scale));
  }
}

class FusedSoftmax : public SoftmaxScale {
 protected:
  /// Every way to broadcast to `[2, 3, length]` that differs in its strides.
  static std::vector<Dims> broadcasts(Index length) {
    return {Dims(), {length}, {3, 1}, {2, 1, length}, {2, 3, length}};
  }
};
QUERN_TEST_ROWS(FusedSoftmax, taking_all_options(row_kernels({"softmax", "log_softmax"})));

TEST_P(FusedSoftmax, BroadcastsTheBias) {
  const Index n = length(45);
  for (const Dims& extents : broadcasts(n)) {
    const SoftmaxSetup setup{.bias = uniform(extents, 3), .wide_bias = extents.size() % 2 == 1};
    ASSERT_TRUE(solves_anywhere(of(uniform({2, 3, n}, 4), setup), 1));
  }
}

TEST_P(FusedSoftmax, BroadcastsTheMask) {
  const Index n = length(45);
  for (const Dims& extents : broadcasts(n)) {
    ASSERT_TRUE(solves_anywhere(of(uniform({2, 3, n}, 4), {.mask = random_mask(extents)}), 1));
  }
}

TEST_P(FusedSoftmax, TakesEveryOptionAlongAnyDim) {
  for (int dim = 0; dim < 3; ++dim) {
    const Problem problem = of(uniform({3, 2, 5}, 4), {.dim = dim,
                                                       .scale = -1.5,
                                                       .bias = uniform({2, 5}),
                                                       .mask = random_mask({3, 1, 5}),
                                                       .wide_bias = true,
                                                       .wide_output = true});
    const std::string_view expected = holds_any_strides(schedule()) ? schedule() : any_schedule;
    ASSERT_TRUE(chooses(problem, expected, random_layouts(problem), schedule()));
  }
}

TEST_P(FusedSoftmax, ReadsAlignedOptionsOfLongRows) {
  const Dims extents{2, length(2048)};
  for (const bool wide : {false, true}) {
    ASSERT_TRUE(solves_at_home(of(uniform(extents, 4), {.scale = 0.3,
                                                        .bias = uniform(extents, 3),
                                                        .mask = random_mask(extents),
                                                        .wide_bias = wide})));
  }
}

TEST_P(FusedSoftmax, WidensSixteenBitsToFloat) {
  if (size_of(type()) != 2) GTEST_SKIP() << "the type is wide already";
  for (const Index n : {Index{5}, Index{64}, length(1001)}) {
    const Problem problem = of(uniform({3, n}, 4), {.wide_output = true});
    ASSERT_TRUE(
        chooses(problem, schedule() == "spans" ? "online" : schedule(), {padded}, schedule()));
    for (const Layout& layout : {right, shifted, left}) {
      ASSERT_TRUE(chooses(problem, any_schedule, {layout}, schedule()));
    }
  }
}

TEST_P(FusedSoftmax, IgnoresWhatTheMaskHides) {
  const Dims extents{3, length(301)};
  const Values mask = random_mask(extents);
  const auto spoiled = [&](const Values& values) {
    return combined(values, mask, [](double value, double visible) {
      const double poison[] = {not_a_number, infinity, -infinity, 60'000};
      return visible == 1 ? value : poison[random_integer(0, 3)];
    });
  };
  const Values x = uniform(extents, 4);
  const Values bias = uniform(extents);
  Problem problem = of(spoiled(x), {.bias = spoiled(bias), .mask = mask});
  problem.output() = of(x, {.bias = bias, .mask = mask}).output();
  EXPECT_TRUE(solves_anywhere(problem, 1));
}

TEST_P(FusedSoftmax, TellsAHiddenRowFromOneOfMinusInfinity) {
  const bool logarithm = operation() == "log_softmax";
  for (const Index n : {Index{3}, length(700)}) {
    for (const Index seen : {Index{0}, n - 1}) {
      // Rows 0 to 2 are hidden. The others show one element.
      const double elements[] = {1, -infinity, not_a_number, 1, -infinity, not_a_number, infinity};
      const Values x = tabulated(
          {7, n}, [&](const Dims& i) { return i[1] == seen || i[0] < 3 ? elements[i[0]] : 2; });
      const Values mask =
          tabulated({7, n}, [&](const Dims& i) { return i[0] > 2 && i[1] == seen; });
      Problem problem = of(x, {.mask = mask});
      problem.output().exact = tabulated({7, n}, [&](const Dims& i) {
        const double weight = i[0] > 3 ? not_a_number : i[0] == 3 && i[1] == seen;
        return logarithm ? std::log(weight) : weight;
      });
      ASSERT_TRUE(solves_at_home(in_place(problem)));
    }
  }
}

TEST_P(FusedSoftmax, TakesABiasThatMasks) {
  const Index n = length(300);
  const Values bias = tabulated({3, n}, [&](const Dims& i) {
    const double lowest = i[0] == 0 ? -limits_of(type()).largest / 2 : -infinity;
    return i[0] == 2 || i[1] < n - 9 ? lowest : 0;
  });
  EXPECT_TRUE(solves_at_home(in_place(of(uniform({3, n}, 4), {.bias = bias}))));
}

TEST_P(FusedSoftmax, IsUniformUnderTheLowestFiniteBias) {
  const Index n = length(64);
  Problem problem = of(filled({2, n}, 0), {.bias = filled({n}, -limits_of(type()).largest)});
  problem.output() = of(filled({2, n}, 0), {}).output();
  EXPECT_TRUE(solves_at_home(problem));
}

}  // namespace
}  // namespace quern::test
