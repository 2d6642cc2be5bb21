// The backward calls of all but attention: hard inputs, broadcast gradients, and long sums.
#include "tests/cases/backward.hpp"

#include <algorithm>
#include <cmath>

#include "core/runtime/schedule.hpp"
#include "tests/cases/elementwise.hpp"
#include "tests/cases/folds.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/cases/merge.hpp"
#include "tests/cases/rows.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/solving.hpp"

namespace quern::test {
namespace {

constexpr ElementType float32 = ElementType::float32;

Values ones(const Dims& extents) { return filled(extents, 1); }

BackwardSetup only(std::string_view input) {
  return {.wants = [=](std::string_view name) { return name == input; }};
}

/// Each element of the first gradient is within `relative` of its own size, plus `floor`.
Problem elementwise(Problem problem, double relative, double floor = 0) {
  problem.output().slack = mapped(
      problem.output().exact, [&](double exact) { return relative * magnitude(exact) + floor; });
  return problem;
}

using Backward = VariantTest;
QUERN_TEST_VARIANTS(Backward, any_schedule);

TEST_P(Backward, OfEveryActivationReachesItsLimits) {
  const double huge = limits_of(type()).largest;
  const Values x{
      {14},
      {-infinity, -huge, -1e4, -60, -20, -9, -0.0, 0, 9, 20, 1e4, huge, infinity, not_a_number}};
  const Limits arithmetic = arithmetic_of(type());
  for (int number = 0; number <= static_cast<int>(Activation::leaky_relu); ++number) {
    const Problem problem = backward_problem(
        activate_problem(type(), x, static_cast<Activation>(number)), {.upstream = ones});
    EXPECT_TRUE(
        solves(elementwise(problem, 2000 * arithmetic.epsilon, 1e4 * arithmetic.smallest_normal),
               any_schedule));
  }
}

TEST(BackwardOfAGate, IsNeverNanFarBelowZero) {
  const Problem forward =
      gate_problem(float32, filled({2}, 2), {{2}, {-100, -20}}, Activation::silu);
  const Problem problem = backward_problem(forward, {.wants = only("g").wants, .upstream = ones});
  EXPECT_NEAR(problem.output().exact.elements[1], -7.832384e-8, 1e-14);
  EXPECT_TRUE(solves(elementwise(problem, 1e-5, 1e-38), any_schedule));
}

TEST_P(Backward, OfABroadcastInputIsASumInAnySlabs) {
  const Values x = uniform({5, 6, 37}, 2);
  const MatmulSetup product{
      .bias = uniform({6, 1}), .activation = Activation::tanh, .preactivation = true};
  const NormSetup norm{.weight = uniform({6, 37}),
                       .bias = uniform({5, 1, 1}),
                       .mean = Statistic::flat,
                       .rstd = Statistic::flat};
  for (const Problem& forward :
       {gate_problem(type(), x, uniform({6, 1}), Activation::gelu),
        softmax_problem(type(), x,
                        {.scale = 0.5, .bias = uniform({6, 37}), .dropout = {.p = 0.3, .seed = 5}}),
        softmax_problem("log_softmax", type(), x,
                        {.dim = 1, .bias = uniform({37}), .wide_bias = true}),
        norm_problem("layer_norm", type(), x, norm),
        random_matmul(type(), {5, 1, 6, 9}, {3, 9, 37}, {5, 3, 6, 37}, product),
        reduce_problem("max", type(), x, {.dim = 0}),
        reduce_problem("mean", type(), x, {.dim = 0, .wide_output = true}),
        random_merge(type(), {3, 5, 6, 37}, {.lse = true, .wide_parts = true})}) {
    const Problem problem = backward_problem(forward);
    for (const Index limit : {Index{1} << 28, Index{4096}, Index{1024}}) {
      const detail::ForcedWorkspaceLimit force(limit);
      for (const Layout& layout : {right, left})
        EXPECT_TRUE(solves(problem, any_schedule, {layout})) << limit;
    }
  }
}

TEST_P(Backward, OfALinearLayerFoldsItsBatchesIntoOneProduct) {
  const Problem problem =
      backward_problem(random_matmul(type(), {3, 4, 5, 9}, {9, 7}, {3, 4, 5, 7}), only("b"));
  for (const Layout& layout : {right, left}) {
    const Trial trial(problem, {layout});
    for (const std::string& label : trace_of([&] { trial.run(); }).kernels)
      EXPECT_TRUE(label.starts_with("quern::matmul::")) << label;
    EXPECT_TRUE(trial.verdict());
  }
}

TEST(BackwardOfAMatmul, TakesAFloatGradientBeyondTheRangeOfItsFactors) {
  const auto large = [](const Dims& extents) { return uniform(extents, 0x1p20); };
  for (const Activation activation : {Activation::none, Activation::tanh}) {
    const MatmulSetup setup{.alpha = 0.5,
                            .bias = uniform({6, 1}),
                            .activation = activation,
                            .wide_bias = true,
                            .wide_output = true,
                            .preactivation = true};
    const Problem forward =
        matmul_problem(ElementType::float16, uniform({5, 1, 6, 9}, 0x1p-10),
                       uniform({3, 9, 37}, 0x1p-10), poisoned({5, 3, 6, 37}), setup);
    const Problem problem = backward_problem(forward, {.upstream = large});
    for (const Index limit : {Index{1} << 28, Index{8192}}) {
      const detail::ForcedWorkspaceLimit force(limit);
      for (const Layout& layout : {right, left})
        EXPECT_TRUE(solves(problem, any_schedule, {layout})) << limit;
    }
  }
}

TEST_P(Backward, OfAMergeIgnoresEmptyParts) {
  Values outs = uniform({3, 2, 5});
  outs.at({1, 0, 2}) = not_a_number;
  const Values lses{{3, 2}, {0.5, -infinity, -infinity, -infinity, 1, -infinity}};
  EXPECT_TRUE(
      solves(backward_problem(merge_problem(type(), outs, lses, {.lse = true})), any_schedule));
}

TEST_P(Backward, OfAMaximumIsSharedAmongTies) {
  const Values x{{3, 4},
                 {1, 3, 3, 2, -infinity, -infinity, -infinity, -infinity, 1, not_a_number, 9, 0}};
  const Problem problem =
      backward_problem(reduce_problem("max", type(), x, {}), {.upstream = ones});
  EXPECT_TRUE(solves(with_answer(problem, {0, 0.5, 0.5, 0, 0.25, 0.25, 0.25, 0.25, 0, 1, 0, 0}),
                     any_schedule));
}

class RowBackward : public VariantTest {
 protected:
  static testing::AssertionResult holds(const Problem& problem) {
    return chooses(problem, any_schedule, {schedule().starts_with("strided") ? left : padded},
                   schedule());
  }
};
QUERN_TEST_VARIANTS(RowBackward, "registers", "scratch", "cluster", "online", "split", "strided",
                    "strided_scratch", "strided_split");

TEST_P(RowBackward, TakesEveryLength) {
  for (const Index length : {1, 7, 64, 257, 1000, 2056}) {
    const Index rows = length < 300 ? 16 : 3;
    const Values x = uniform({rows, length}, 3);
    for (const std::string_view name : row_operations)
      EXPECT_TRUE(holds(backward_problem(row_problem(name, type(), x, Extras::common))));
    EXPECT_TRUE(
        holds(backward_problem(cross_entropy_problem(type(), x, random_indices({rows}, length)))));
  }
}

TEST_P(RowBackward, OfANormTakesEachRowsOwnWeightInEveryRound) {
  const Index rows = is_emulated() ? 400 : 4000;  // more than all teams take at once
  const Values x = uniform({3, rows, 64}, 2);
  for (const Dims& weight : {Dims{3, 1, 64}, Dims{rows, 64}}) {
    const NormSetup setup{
        .weight = uniform(weight), .bias = uniform({64}), .rstd = Statistic::flat};
    EXPECT_TRUE(holds(backward_problem(norm_problem("rms_norm", type(), x, setup))));
  }
}

TEST_P(RowBackward, OfACrossEntropyIgnoresWhatAnIgnoredRowHolds) {
  const Values logits{{3, 2}, {0, std::log(3.0), -infinity, -infinity, not_a_number, infinity}};
  const Problem problem = backward_problem(
      cross_entropy_problem(type(), logits, {{3}, {0, -100, -100}}), {.upstream = ones});
  EXPECT_TRUE(holds(problem));
  EXPECT_TRUE(holds(with_answer(problem, {-0.75, 0.75, 0, 0, 0, 0}, limits_of(type()).epsilon)));
}

TEST_P(RowBackward, OfAConfidentCrossEntropyDoesNotCancel) {
  const Problem forward = cross_entropy_problem(type(), {{1, 3}, {0, 20, 1}}, {{1}, {1}});
  EXPECT_TRUE(holds(elementwise(backward_problem(forward, {.upstream = ones}),
                                64 * arithmetic_of(type()).epsilon)));
}

TEST_P(RowBackward, OfASoftmaxStopsAtHiddenElements) {
  const Values mask{{3, 3}, {1, 0, 1, 0, 0, 0, 1, 1, 1}};
  Values upstream = uniform({3, 3});
  for (const Index hidden : {1, 3, 4}) upstream.elements[hidden] = not_a_number;
  for (const std::string_view name : {"softmax", "log_softmax"}) {
    const Problem forward = softmax_problem(name, type(), uniform({3, 3}), {.mask = mask});
    const Problem problem =
        backward_problem(forward, {.upstream = [&](const Dims&) { return upstream; }});
    EXPECT_EQ(magnitudes(problem.output().exact).elements[4], problem.output().exact.elements[4]);
    EXPECT_TRUE(holds(problem));
  }
}

TEST_P(RowBackward, OfANormTakesHugeValuesAndAHugeMean) {
  const double large = limits_of(type()).largest / 256;
  const double epsilon = limits_of(type()).epsilon;
  const NormSetup setup{.weight = uniform({40}), .mean = Statistic::flat, .rstd = Statistic::flat};
  const Values far =
      mapped(uniform({4, 40}), [&](double x) { return std::min(1 / (16 * epsilon), 1e9) + x; });
  for (const Values& x : {uniform({4, 40}, large), far, filled({4, 40}, large)}) {
    for (const std::string_view name : {"layer_norm", "rms_norm"}) {
      Problem problem = backward_problem(norm_problem(name, type(), x, setup));
      for (Output& output : problem.outputs) {
        const Values length = norms({{output.exact.size()}, output.exact.elements}, 0);
        output.slack =
            filled(output.exact.extents, 16 * arithmetic_of(type()).epsilon * length.elements[0]);
      }
      EXPECT_TRUE(holds(problem));
    }
  }
}

TEST(BackwardOfALogSoftmax, KeepsTheSmallGradientsOfALongRow) {
  Values x = filled({1 << 17}, 0);
  x.elements[0] = 1;
  const Problem problem =
      backward_problem(softmax_problem("log_softmax", ElementType::float16, x), {.upstream = ones});
  EXPECT_NEAR(problem.output().exact.elements[0], -1.718246, 1e-6);
  EXPECT_NEAR(problem.output().exact.elements[1], 1.310928e-5, 1e-11);
  EXPECT_TRUE(solves(elementwise(problem, 1e-6, 0x1p-23), any_schedule));

  // With a row for each thread, none is split.
  const Values rows = expanded(x, {4, 1 << 17});
  EXPECT_TRUE(solves(
      elementwise(backward_problem(softmax_problem("log_softmax", ElementType::float16, rows),
                                   {.upstream = ones}),
                  1e-6, 0x1p-23),
      any_schedule));
}

TEST(BackwardOfANorm, AddsManyRowsWithoutDrift) {
  QUERN_SLOW(tag::many_tasks);
  const NormSetup setup{.weight = filled({4}, 1),
                        .bias = filled({4}, 0),
                        .mean = Statistic::flat,
                        .rstd = Statistic::flat};
  const Problem forward =
      norm_problem("layer_norm", float32, expanded({{4}, {1, -1, 3, 0}}, {500'000, 4}), setup);
  Problem problem = backward_problem(
      forward, {.upstream = [](const Dims& extents) { return filled(extents, 0.3); }});
  for (const Layout& layout : {right, left}) EXPECT_TRUE(solves(problem, any_schedule, {layout}));
}

}  // namespace
}  // namespace quern::test
