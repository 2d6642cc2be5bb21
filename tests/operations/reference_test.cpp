// The other suites trust the reference, so here it meets answers that were worked out without it.
#include <cmath>

#include "tests/cases/attention.hpp"
#include "tests/cases/axpby.hpp"
#include "tests/cases/elementwise.hpp"
#include "tests/cases/folds.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/cases/merge.hpp"
#include "tests/cases/permute.hpp"
#include "tests/cases/rope.hpp"
#include "tests/cases/rows.hpp"
#include "tests/cases/segments.hpp"
#include "tests/harness/samples.hpp"

namespace quern::test {
namespace {

constexpr ElementType float64 = ElementType::float64;

testing::AssertionResult gives(const Problem& problem, const std::vector<double>& answer,
                               std::string_view name = "") {
  Output known = problem.outputs[name.empty() ? 0 : position_of(name, problem.outputs).value()];
  const Values result = known.exact;
  if (std::ssize(answer) != result.size()) return testing::AssertionFailure() << "another size";
  known.exact.elements = answer;
  known.slack = mapped(known.exact, [](double value) { return 1e-15 * std::abs(value); });
  return answers(known, result);
}

TEST(Reference, Axpby) {
  const Values y{{2, 2}, {1, 2, 3, 4}};
  EXPECT_TRUE(gives(axpby_problem(float64, 0.5, filled({1}, 2), 0.7, filled({1}, 3)), {3.1}));
  EXPECT_TRUE(gives(axpby_problem(float64, 2, {{2}, {10, 20}}, -1, y), {19, 38, 17, 36}));
  EXPECT_TRUE(gives(axpby_problem(float64, 2, {{2, 1}, {10, 20}}, -1, y), {19, 18, 37, 36}));
  EXPECT_TRUE(gives(axpby_problem(float64, 0, poisoned({2, 2}), 2, y), {2, 4, 6, 8}));
  EXPECT_TRUE(gives(axpby_problem(float64, 2, y, 0, poisoned({2, 2})), {2, 4, 6, 8}));
}

TEST(Reference, Softmax) {
  const Values x = mapped({{2, 2}, {1, 3, 4, 1}}, [](double weight) { return std::log(weight); });
  EXPECT_TRUE(gives(softmax_problem(float64, x), {0.25, 0.75, 0.8, 0.2}));
  EXPECT_TRUE(gives(softmax_problem(float64, x, {.dim = 0}), {0.2, 0.75, 0.8, 0.25}));
  EXPECT_TRUE(gives(softmax_problem(float64, {{3}, {2000, 2001, 2002}}),
                    {0.090030573170380458, 0.24472847105479765, 0.66524095577482189}));
}

TEST(Reference, SoftmaxOfSpecialValues) {
  const auto of = [](double a, double b) { return softmax_problem(float64, {{2}, {a, b}}); };
  EXPECT_TRUE(gives(of(-infinity, 10), {0, 1}));
  EXPECT_TRUE(gives(of(-1e30, -1e30), {0.5, 0.5}));
  for (const Problem& problem : {of(1, not_a_number), of(1, infinity), of(-infinity, -infinity)}) {
    EXPECT_TRUE(gives(problem, {not_a_number, not_a_number}));
  }
}

TEST(Reference, SoftmaxScalesThenAddsThenMasks) {
  const Values x{{2, 3}, {0, std::log(9.0), not_a_number, 0, 0, 0}};
  const SoftmaxSetup setup{.scale = 0.5,
                           .bias = Values{{3}, {std::log(2.0), 0, 0}},
                           .mask = Values{{2, 3}, {1, 1, 0, 1, 1, 1}}};
  EXPECT_TRUE(gives(softmax_problem(float64, x, setup), {0.4, 0.6, 0, 0.5, 0.25, 0.25}));
  EXPECT_TRUE(gives(
      softmax_problem("log_softmax", float64, x, setup),
      {std::log(0.4), std::log(0.6), -infinity, std::log(0.5), std::log(0.25), std::log(0.25)}));
}

TEST(Reference, SoftmaxOfMaskedSpecialValues) {
  const Values x{{3, 2}, {not_a_number, 1, -infinity, 1, infinity, 1}};
  const SoftmaxSetup setup{.mask = Values{{3, 2}, {0, 0, 1, 0, 1, 0}}};
  constexpr double nan = not_a_number;
  EXPECT_TRUE(gives(softmax_problem(float64, x, setup), {0, 0, nan, nan, nan, nan}));
  EXPECT_TRUE(gives(softmax_problem("log_softmax", float64, x, setup),
                    {-infinity, -infinity, nan, nan, nan, nan}));
}

TEST(Reference, LogSoftmaxOutlivesAnExponentialThatUnderflows) {
  EXPECT_TRUE(gives(softmax_problem("log_softmax", float64, {{2}, {-1e6, 0}}), {-1e6, 0}));
}

TEST(Reference, LogSoftmaxIsRelativelyAccurateNearZero) {
  EXPECT_TRUE(
      gives(softmax_problem("log_softmax", float64, {{2}, {0, 60}}), {-60, -8.75651076269652e-27}));
}

TEST(Reference, DropoutFollowsTheRowMajorIndex) {
  // Random123's first known answer has the words 0.40, 0.88, 0.74 and 0.61 of 2^32.
  for (const int dim : {0, 1}) {
    EXPECT_TRUE(
        gives(softmax_problem(float64, filled({2, 2}, 0), {.dim = dim, .dropout = {.p = 0.75}}),
              {0, 2, 0, 0}));
  }
}

TEST(Reference, LayerNorm) {
  const Problem problem = norm_problem("layer_norm", float64, {{2, 2}, {1, 4, 9, 2}},
                                       {.weight = Values{{2}, {5, 10}},
                                        .bias = Values{{2, 1}, {1, 2}},
                                        .eps = 16,
                                        .residual = Values{{2, 2}, {0, 3, 0, 1}},
                                        .sum = true,
                                        .mean = Statistic::flat,
                                        .rstd = Statistic::column});
  EXPECT_TRUE(gives(problem, {-2, 7, 5, -4}));
  EXPECT_TRUE(gives(problem, {1, 7, 9, 3}, "sum"));
  EXPECT_TRUE(gives(problem, {4, 6}, "mean"));
  EXPECT_TRUE(gives(problem, {0.2, 0.2}, "rstd"));
}

TEST(Reference, LayerNormOfAHugeConstantIsZero) {
  const Values x = filled({100'003}, 1.2345678e300);
  EXPECT_TRUE(gives(norm_problem("layer_norm", float64, x), filled(x.extents, 0).elements));
}

TEST(Reference, RmsNorm) {
  const Problem problem = norm_problem("rms_norm", float64, {{2}, {1, 7}},
                                       {.weight = Values{{2}, {2, 3}},
                                        .bias = filled(Dims(), 1),
                                        .eps = 75,
                                        .rstd = Statistic::flat});
  EXPECT_TRUE(gives(problem, {1.2, 3.1}));
  EXPECT_TRUE(gives(problem, {0.1}, "rstd"));
}

TEST(Reference, NormOfEmptyRowsWritesNanStatistics) {
  const Values x = filled({2, 0}, 0);
  Values y = x;
  Values mean = filled({2}, 1);
  Values rstd = filled({2, 1}, 1);
  detail::reference_layer_norm(x.ref(), y.mutable_ref(),
                               {.mean = mean.mutable_ref(), .rstd = rstd.mutable_ref()});
  for (const int row : {0, 1})
    EXPECT_TRUE(std::isnan(mean.elements[row]) && std::isnan(rstd.elements[row]));
}

TEST(Reference, Permute) {
  const Values x{{2, 2, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}};
  EXPECT_TRUE(
      gives(permute_problem(float64, x, {2, 0, 1}), {1, 4, 7, 10, 2, 5, 8, 11, 3, 6, 9, 12}));
  EXPECT_TRUE(
      gives(permute_problem(float64, x, {1, -1, 0}), {1, 7, 2, 8, 3, 9, 4, 10, 5, 11, 6, 12}));
  EXPECT_TRUE(gives(permute_problem(float64, filled(Dims(), 3), Dims()), {3}));
}

TEST(Reference, Transpose) {
  EXPECT_TRUE(
      gives(transpose_problem(float64, {{2, 2, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}}),
            {1, 4, 2, 5, 3, 6, 7, 10, 8, 11, 9, 12}));
}

TEST(Reference, Matmul) {
  const Values a{{2, 3}, {1, 2, 3, 4, 5, 6}};
  const Values b{{3, 2}, {7, 8, 9, 10, 11, 12}};
  EXPECT_TRUE(gives(matmul_problem(float64, a, b, poisoned({2, 2})), {58, 64, 139, 154}));
  EXPECT_TRUE(gives(matmul_problem(float64, a, b, {{2, 2}, {1, 2, 3, 4}}, {.alpha = 2, .beta = -1}),
                    {115, 126, 275, 304}));
}

TEST(Reference, MatmulOfVectorsAndBatches) {
  const Values matrix{{2, 2}, {1, 2, 3, 4}};
  const Values vector{{2}, {1, 10}};
  EXPECT_TRUE(gives(matmul_problem(float64, matrix, vector, poisoned({2})), {21, 43}));
  EXPECT_TRUE(gives(matmul_problem(float64, vector, matrix, poisoned({2})), {31, 42}));
  EXPECT_TRUE(gives(matmul_problem(float64, vector, vector, poisoned(Dims())), {101}));
  EXPECT_TRUE(gives(matmul_problem(float64, {{2, 1, 1, 1}, {1, 10}}, {{3, 1, 1}, {2, 3, 4}},
                                   poisoned({2, 3, 1, 1})),
                    {2, 3, 4, 20, 30, 40}));
}

TEST(Reference, MatmulAddsTheBiasAndThenActivates) {
  const auto with = [](Activation activation) {
    return matmul_problem(
        float64, {{2, 1}, {1, 2}}, filled({1}, 3), filled({2}, 1),
        {.alpha = 2, .beta = -4, .bias = Values{{2}, {-3, -6}}, .activation = activation});
  };
  EXPECT_TRUE(gives(with(Activation::none), {-1, 2}));
  EXPECT_TRUE(gives(with(Activation::relu), {0, 2}));
  EXPECT_TRUE(gives(with(Activation::gelu), {-0.15865525393145705, 1.9544997361036416}));
  EXPECT_TRUE(gives(with(Activation::gelu_tanh), {-0.1588080093917233, 1.954597694087775}));
  EXPECT_TRUE(gives(with(Activation::silu), {-0.2689414213699951, 1.7615941559557649}));
  EXPECT_TRUE(gives(with(Activation::sigmoid), {0.2689414213699951, 0.8807970779778823}));
  EXPECT_TRUE(gives(with(Activation::tanh), {-0.7615941559557649, 0.9640275800758169}));
  EXPECT_TRUE(gives(with(Activation::softplus), {0.31326168751822286, 2.1269280110429727}));
  EXPECT_TRUE(gives(with(Activation::elu), {-0.6321205588285577, 2.0}));
  EXPECT_TRUE(gives(with(Activation::leaky_relu), {-0.01, 2.0}));
}

TEST(Reference, ActivationsHaveTheirLimits) {
  const Values points{{1, 5}, {-infinity, -1e308, 1e308, infinity, not_a_number}};
  for (const Activation activation :
       {Activation::relu, Activation::gelu, Activation::gelu_tanh, Activation::silu}) {
    EXPECT_TRUE(gives(matmul_problem(float64, filled({1, 1}, 1), points, poisoned({1, 5}),
                                     {.activation = activation}),
                      {0, 0, 1e308, infinity, not_a_number}));
  }
}

TEST(Reference, AttentionScalesByTheRootOfTheDimension) {
  const Values q{{4}, {0, 0, 0, std::log(3.0)}};
  const Values k{{2, 4}, {0, 0, 0, 0, 0, 0, 0, 2}};
  const Values v{{2, 2}, {20, 0, 0, 40}};
  EXPECT_TRUE(gives(attention_problem(float64, q, k, v), {5, 30}));
  EXPECT_TRUE(gives(attention_problem(float64, q, k, v, {.scale = 1.0}), {2, 36}));
  EXPECT_TRUE(gives(attention_problem(float64, q, k, v, {.scale = -0.5}), {15, 10}));
  EXPECT_TRUE(gives(attention_problem(float64, q, k, v, {.scale = 0.0}), {10, 20}));
}

TEST(Reference, AttentionAlignsCausality) {
  const auto of = [](Index queries, Causal causal) {
    return attention_problem(float64, filled({queries, 1}, 0), filled({3, 1}, 0),
                             {{3, 1}, {2, 4, 12}}, {.causal = causal});
  };
  EXPECT_TRUE(gives(of(2, Causal::none), {6, 6}));
  EXPECT_TRUE(gives(of(2, Causal::top_left), {2, 3}));
  EXPECT_TRUE(gives(of(2, Causal::bottom_right), {3, 6}));
  EXPECT_TRUE(gives(of(4, Causal::top_left), {2, 3, 6, 6}));
  EXPECT_TRUE(gives(of(4, Causal::bottom_right), {0, 2, 3, 6}));
}

TEST(Reference, AttentionGivesAKeyHeadToNeighbouringQueryHeads) {
  EXPECT_TRUE(gives(attention_problem(float64, filled({2, 4, 1, 1}, 1), filled({2, 1, 1}, 1),
                                      {{2, 2, 1, 1}, {1, 2, 3, 4}}),
                    {1, 1, 2, 2, 3, 3, 4, 4}));
}

/// Zero scores over the values 1, 2, 4 and 8, whose average shows which keys a query sees.
Problem averaging(Index queries, const AttentionSetup& setup) {
  return attention_problem(float64, filled({queries, 1}, 0), filled({4, 1}, 0),
                           {{4, 1}, {1, 2, 4, 8}}, setup);
}

TEST(Reference, AttentionAlignsAWindow) {
  EXPECT_TRUE(gives(averaging(2, {.window = {1, 0}}), {3, 6}));
  EXPECT_TRUE(gives(averaging(2, {.window = {0, 1}}), {6, 8}));
  EXPECT_TRUE(gives(averaging(2, {.window = {.right = 0}}), {7.0 / 3, 3.75}));
  EXPECT_TRUE(gives(averaging(3, {.causal = Causal::top_left, .window = {1, 1}}), {1, 1.5, 3}));
  EXPECT_TRUE(gives(averaging(6, {.window = {0, 1}}), {0, 1, 1.5, 3, 6, 8}));
}

TEST(Reference, AttentionAlignsToALength) {
  const auto of = [](double length) {
    return averaging(
        3, {.causal = Causal::bottom_right, .kv_lengths = filled({1}, length), .lse = true});
  };
  EXPECT_TRUE(gives(of(2), {0, 1, 1.5}));
  EXPECT_TRUE(gives(of(2), {-infinity, 0, std::log(2.0)}, "lse"));
  for (const double bad : {-1, 5}) {
    EXPECT_TRUE(gives(of(bad), poisoned({3}).elements));
    EXPECT_TRUE(gives(of(bad), poisoned({3}).elements, "lse"));
  }
}

TEST(Reference, AttentionScalesCapsAddsAndThenMasks) {
  // The cap is 2 log(3), and tanh(log(3) / 2) is 1/2. So the weights are 3 * 2 and 1 * 4.
  const double log_3 = std::log(3.0);
  const Problem problem =
      attention_problem(float64, filled({1}, 1), {{3, 1}, {2 * log_3 * log_3, 0, not_a_number}},
                        {{3, 1}, {10, 20, 40}},
                        {.scale = 0.5,
                         .softcap = 2 * log_3,
                         .bias = Values{{3}, {std::log(2.0), std::log(4.0), 0}},
                         .mask = Values{{3}, {1, 1, 0}},
                         .lse = true});
  EXPECT_TRUE(gives(problem, {14}));
  EXPECT_TRUE(gives(problem, {std::log(10.0)}, "lse"));
}

TEST(Reference, AttentionDropsWeightsAfterTheirSum) {
  // Of the first four draws, only the second is above 0.75.
  const Problem problem = averaging(1, {.dropout = {.p = 0.75}, .lse = true});
  EXPECT_TRUE(gives(problem, {2}));
  EXPECT_TRUE(gives(problem, {std::log(4.0)}, "lse"));
}

TEST(Reference, PackedSequencesAreOneBatchUnderABlockMask) {
  const Values q = uniform({5, 4, 3});
  const Values k = uniform({9, 2, 3});
  const Values v = uniform({9, 2, 6});
  const Values bias = uniform({4, 9});
  const DropoutSetup dropout{.p = 0.5, .seed = 3};
  const auto swapped = [](const Values& x) {
    return permute_problem(float64, x, {1, 0, 2}).output().exact;
  };
  const Problem batched = attention_problem(
      float64, swapped(q), swapped(k), swapped(v),
      {.bias = Values{{4, 1, 9}, bias.elements},
       .mask = tabulated({5, 9}, [](const Dims& i) { return (i[0] < 2) == (i[1] < 4) ? 1 : 0; }),
       .dropout = dropout,
       .lse = true});
  const Problem packed = varlen_problem(float64, q, k, v, {{0, 2, 5}, {0, 4, 9}},
                                        {.bias = bias, .dropout = dropout, .lse = true});
  EXPECT_TRUE(gives(packed, swapped(batched.output().exact).elements));
  EXPECT_TRUE(gives(
      packed, transpose_problem(float64, batched.outputs[1].exact).output().exact.elements, "lse"));
}

TEST(Reference, PackedSequencesAlignEachByItselfAndLeaveOtherTokens) {
  const Problem problem = varlen_problem(
      float64, filled({6, 1, 1}, 0), filled({5, 1, 1}, 0), {{5, 1, 1}, {1, 2, 4, 8, 16}},
      {{1, 3, 5}, {0, 1, 5}}, {.causal = Causal::bottom_right, .kv_lengths = Values{{2}, {1, 2}}});
  const double before = problem.output().before.elements[0];
  EXPECT_TRUE(gives(problem, {before, 0, 1, 2, 3, before}));
}

TEST(Reference, PagesHoldTheKeysInTheOrderOfTheTable) {
  const PagedCache cache{filled({3, 1, 2, 1}, 0),
                         {{3, 1, 2, 1}, {1, 2, 4, 8, 16, 32}},
                         {{4, 2}, {2, 0, 1, -1, 1, 3, 0, 1}},
                         {{4}, {3, 2, 3, 5}}};
  const Problem problem =
      paged_problem(float64, filled({2, 1}, 0), cache, {.causal = Causal::bottom_right});
  EXPECT_TRUE(
      gives(problem, {24, 49.0 / 3, 4, 6, not_a_number, not_a_number, not_a_number, not_a_number}));
}

TEST(Reference, MergeWeighsEachPartByItsSum) {
  const Problem problem = merge_problem(float64, {{3, 2}, {4, 8, not_a_number, 0, 8, 0}},
                                        {{3}, {0, -infinity, std::log(3.0)}}, {.lse = true});
  EXPECT_TRUE(gives(problem, {7, 2}));
  EXPECT_TRUE(gives(problem, {std::log(4.0)}, "lse"));
}

TEST(Reference, CopyAndGate) {
  const Values x{{2, 2}, {1, 2, 3, 4}};
  EXPECT_TRUE(gives(copy_problem(float64, float64, {{2, 1}, {5, 6}}, {2, 2}), {5, 5, 6, 6}));
  EXPECT_TRUE(gives(gate_problem(float64, x, {{2}, {-1, 3}}, Activation::relu), {0, 6, 0, 12}));
}

TEST(Reference, RopeTurnsEachPairByItsOwnAngle) {
  const Values x{{5}, {1, 2, 3, 4, 5}};
  const double acute = std::atan2(3.0, 4.0) / 2;  // twice that has the sine 0.6
  RopeSetup setup{.frequencies = Values{{2}, {acute, 0}}, .frequency_type = float64};
  EXPECT_TRUE(gives(rope_problem(float64, x, filled(Dims(), 2), setup), {-1, 2, 3, 4, 5}));
  setup.interleaved = true;
  EXPECT_TRUE(gives(rope_problem(float64, x, filled(Dims(), -2), setup), {2, 1, 3, 4, 5}));
  EXPECT_TRUE(gives(rope_problem(float64, {{4}, {0, 1, 0, 0}}, filled(Dims(), 2), {.base = 16}),
                    {0, std::cos(0.5), 0, std::sin(0.5)}));
}

TEST(Reference, GatherAndScatter) {
  const Values rows{{3, 2}, {1, 2, 3, 4, 5, 6}};
  const Values indices{{3}, {2, 0, 2}};
  EXPECT_TRUE(gives(gather_problem(float64, rows, indices), {5, 6, 1, 2, 5, 6}));
  EXPECT_TRUE(
      gives(scatter_problem(float64, rows, indices, filled({3, 2}, 10)), {13, 14, 10, 10, 16, 18}));
}

TEST(Reference, Reductions) {
  const Values x{{2, 3}, {1, 7, 7, 4, -2, 1}};
  EXPECT_TRUE(gives(reduce_problem("sum", float64, x), {15, 3}));
  EXPECT_TRUE(gives(reduce_problem("mean", float64, x, {.dim = 0}), {2.5, 2.5, 4}));
  EXPECT_TRUE(gives(reduce_problem("max", float64, x, {.dim = -2, .keeps_dim = true}), {4, 7, 7}));
  EXPECT_TRUE(gives(reduce_problem("argmax", float64, x), {1, 0}));
}

TEST(Reference, CrossEntropy) {
  const Values logits{{2, 2}, {0, std::log(3.0), -infinity, -infinity}};
  EXPECT_TRUE(gives(cross_entropy_problem(float64, logits, {{2}, {0, -100}}), {std::log(4.0), 0}));
}

TEST(Reference, RoundsOnceInEveryTypeAndLayout) {
  for (const Case& operation : all_cases()) {
    for (const ElementType type : data_types) {
      Problem problem = sample_problem(operation.name, type);
      problem.output().slack =
          mapped(problem.output().exact, [](double value) { return 1e-15 * std::abs(value); });
      for (const Layouts& layouts : {Layouts{left, strided}, Layouts{reversed, shifted_columns}}) {
        const Trial trial(problem, layouts, Memory::host);
        problem.reference(trial.inputs(), trial.outputs());
        EXPECT_TRUE(trial.verdict());
      }
    }
  }
}

TEST(Reference, TakesOptionsInEveryTypeAndLayout) {
  for (const std::string_view operation : row_operations) {
    for (const ElementType type : data_types) {
      const Problem problem = row_problem(operation, type, uniform({2, 3, 19}), Extras::general);
      const Trial trial(problem, {left, reversed, strided, columns, upside_down, reversed},
                        Memory::host);
      problem.reference(trial.inputs(), trial.outputs());
      EXPECT_TRUE(trial.verdict());
    }
  }
}

TEST(Reference, WorksInPlace) {
  const Values x = uniform({5, 19});
  const Problem norm = row_problem("layer_norm", float64, x, Extras::common);
  for (const Problem& problem :
       {in_place(in_place(norm, "y", "residual"), "sum", "x"),
        in_place(axpby_problem(float64, 2, x, 3, x)), in_place(softmax_problem(float64, x))}) {
    const Trial trial(problem, {left}, Memory::host);
    problem.reference(trial.inputs(), trial.outputs());
    EXPECT_TRUE(trial.verdict());
  }
}

}  // namespace
}  // namespace quern::test
