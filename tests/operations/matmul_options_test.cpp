// What follows matmul's sums: the bias, the activation and a float output. And TF32.
#include <array>

#include "core/ops/matmul/choice.hpp"
#include "core/ops/matmul/problem.hpp"
#include "core/runtime/enqueue.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/solving.hpp"

namespace quern::test {
namespace {

constexpr std::array activations = {
    Activation::relu,     Activation::gelu,    Activation::gelu_tanh,
    Activation::silu,     Activation::sigmoid, Activation::tanh,
    Activation::softplus, Activation::elu,     Activation::leaky_relu};

MatmulSetup everything(const Dims& bias, bool wide) {
  return {.alpha = 0.7,
          .beta = -1.3,
          .bias = uniform(bias, 2),
          .activation = Activation::gelu,
          .wide_bias = wide,
          .wide_output = wide,
          .preactivation = true};
}

using MatmulEpilogue = VariantTest;
QUERN_TEST_VARIANTS_OF(MatmulEpilogue, matmul_schedules);

TEST_P(MatmulEpilogue, BroadcastsTheBiasAlongAnyDimensions) {
  for (const Dims& bias :
       {Dims(), Dims{21}, Dims{19, 1}, Dims{19, 21}, Dims{2, 1, 1}, Dims{2, 19, 21}}) {
    const Problem problem =
        random_matmul(type(), {2, 19, 9}, {2, 9, 21}, {2, 19, 21}, {.bias = uniform(bias)});
    ASSERT_TRUE(solves(problem, schedule(), {padded}));
    ASSERT_TRUE(solves(problem, schedule(), {padded, padded, right, padded_columns}));
  }
}

TEST_P(MatmulEpilogue, AlignsTheBiasWithTheOutputOfVectors) {
  struct Shapes {
    Dims a, b, bias, c;
  };
  // Where the extents are equal, a bias on the wrong axis would pass every check.
  for (const Shapes& shapes : std::vector<Shapes>{{{9}, {9}, Dims(), Dims()},
                                                  {{9}, {9, 5}, {5}, {5}},
                                                  {{5, 9}, {9}, {5}, {5}},
                                                  {{9}, {5, 9, 5}, {5}, {5, 5}},
                                                  {{9}, {5, 9, 5}, {5, 1}, {5, 5}},
                                                  {{5, 5, 9}, {9}, {5}, {5, 5}},
                                                  {{5, 5, 9}, {9}, {5, 1}, {5, 5}}}) {
    const Problem problem =
        random_matmul(type(), shapes.a, shapes.b, shapes.c, {.bias = uniform(shapes.bias)});
    ASSERT_TRUE(solves(problem, schedule(), {right}));
    ASSERT_TRUE(solves(problem, schedule(), {left}));
  }
}

TEST_P(MatmulEpilogue, KeepsTheBiasInStepWithBatchesThatShareAnOperand) {
  for (const Dims& bias : {Dims{4}, Dims{4, 1}, Dims{4, 1, 1}, Dims{4, 4, 4}}) {
    for (const Layout& layout : {right, left, heads_inner}) {
      ASSERT_TRUE(
          solves(random_matmul(type(), {4, 4, 9}, {9, 4}, {4, 4, 4}, {.bias = uniform(bias)}),
                 schedule(), {layout}));
      ASSERT_TRUE(
          solves(random_matmul(type(), {4, 9}, {4, 9, 4}, {4, 4, 4}, {.bias = uniform(bias)}),
                 schedule(), {layout}));
    }
  }
}

TEST_P(MatmulEpilogue, TakesTheBiasAndTheOutputInEveryLayoutAndWidth) {
  for (const bool wide_output : {false, true}) {
    if (wide_output && size_of(type()) != 2) continue;
    const Problem problem = random_product(type(), 19, 21, 9,
                                           {.beta = 2,
                                            .bias = uniform({19, 21}),
                                            .wide_bias = !wide_output,
                                            .wide_output = wide_output});
    for (std::size_t i = 0; i < all_layouts.size(); ++i) {
      const Layout& bias = all_layouts[(3 * i + 1) % all_layouts.size()];
      ASSERT_TRUE(solves(problem, schedule(), {padded, padded, bias, all_layouts[i]}));
    }
  }
}

TEST_P(MatmulEpilogue, AppliesEachActivationLast) {
  for (const Activation activation : activations) {
    EXPECT_TRUE(solves(
        random_product(type(), 19, 21, 9,
                       {.alpha = 2, .beta = -1.3, .bias = uniform({21}), .activation = activation}),
        schedule(), {padded}));
  }
  EXPECT_TRUE(
      solves(random_product(type(), 19, 21, 9, {.activation = Activation::relu}), schedule()));
}

TEST_P(MatmulEpilogue, KeepsThePreactivationEvenOfNoActivation) {
  const Problem problem =
      random_product(type(), 40, 24, 16, {.bias = uniform({24}), .preactivation = true});
  EXPECT_TRUE(solves(problem, schedule(), {left}));
  EXPECT_TRUE(solves(problem, schedule(), {padded, padded, padded, padded, shifted}));
}

TEST_P(MatmulEpilogue, ActivatesTinyHugeAndSpecialValues) {
  std::vector<double> points = {0, infinity, -infinity, not_a_number};
  const double largest = arithmetic_of(type()).largest;
  for (const double size : {1e-30, 1e-3, 0.75, 3.0, 6.0, 11.0, 100.0, 1e4, 1e30, largest}) {
    points.insert(points.end(), {size, -size});
  }
  const Dims c{1, points.size()};
  for (const Activation activation : activations) {
    EXPECT_TRUE(solves(matmul_problem(type(), filled({1, 1}, 0), filled(c, 0), poisoned(c),
                                      {.bias = Values{c, points},
                                       .activation = activation,
                                       .wide_bias = true,
                                       .wide_output = true}),
                       schedule()));
  }
}

TEST_P(MatmulEpilogue, RunsWithoutAProduct) {
  EXPECT_TRUE(solves(random_product(type(), 19, 21, 0, everything({21}, false)), schedule()));
  MatmulSetup setup = everything({21}, true);
  setup.alpha = 0;
  EXPECT_TRUE(
      solves(matmul_problem(type(), poisoned({19, 9}), poisoned({9, 21}), uniform({19, 21}), setup),
             schedule()));
}

TEST_P(MatmulEpilogue, RunsOnceAfterALongSum) {
  for (const bool wide : {false, true}) {
    EXPECT_TRUE(
        solves(random_matmul(type(), {2, 5, 600}, {2, 600, 37}, {2, 5, 37}, everything({37}, wide)),
               schedule(), {padded}));
  }
}

TEST_P(MatmulEpilogue, RunsOnWholeTilesBesideRaggedOnes) {
  QUERN_SLOW(schedule() == "vector" ? tag::many_tasks : sweep());
  EXPECT_TRUE(solves(random_product(type(), 131, 264, 8, everything({264}, false)), schedule()));
  EXPECT_TRUE(solves(random_product(type(), 131, 264, 8, everything({131, 1}, true)), schedule()));
  EXPECT_TRUE(solves(random_product(type(), 131, 264, 8, {.wide_output = true}), schedule()));
}

TEST_P(MatmulEpilogue, GivesFloatsThatSixteenBitsCannotHold) {
  const Problem problem =
      matmul_problem(type(), {{2}, {256, 1}}, {{2}, {512, 1}}, poisoned(Dims()),
                     {.bias = filled(Dims(), 4099), .wide_bias = true, .wide_output = true});
  EXPECT_TRUE(solves(with_answer(problem, {256 * 512 + 1 + 4099}), schedule()));
}

using MatmulInTwoPieces = VariantTest;
QUERN_TEST_VARIANTS(MatmulInTwoPieces, any_schedule);

TEST_P(MatmulInTwoPieces, FinishesEachElementOnceWithItsOwnBias) {
  Problem problem = random_matmul(type(), {2, 19, 9}, {2, 9, 21}, {2, 19, 21},
                                  {.beta = 2, .bias = uniform({19, 21}), .wide_output = true});
  for (const Dims& corner : {Dims{16, 0}, Dims{0, 8}}) {
    problem.call = [&](const detail::Executor& on, const Inputs& in, const Outputs& out) {
      const auto whole = detail::matmul_problem(in[0], in[1], out[0], {.beta = 2, .bias = in[2]});
      for (const auto& piece : detail::cut_at(whole, corner[0], corner[1])) {
        detail::enqueue(on, piece);
      }
    };
    const Trial trial(problem, {padded, padded_columns, reversed, padded});
    trial.run();
    EXPECT_TRUE(trial.verdict());
  }
}

using MatmulPreactivation = VariantTest;
QUERN_TEST_VARIANTS(MatmulPreactivation, any_schedule);

TEST_P(MatmulPreactivation, MayLieUnlikeTheOutput) {
  for (const bool wide : {false, true}) {
    const Problem problem =
        random_matmul(type(), {2, 19, 9}, {9, 21}, {2, 19, 21}, everything({21}, wide));
    const Trial trial(problem, {right, right, right, padded, left});
    trial.run();
    EXPECT_TRUE(trial.verdict());
  }
}

using MatmulActivation = VariantTest;
QUERN_TEST_VARIANTS(MatmulActivation, "elements");

TEST_P(MatmulActivation, FollowsItsCurveFromTailToTail) {
  const Values points =
      tabulated({1, 2049}, [](const Dims& i) { return double(i[1] - 1024) / 64; });
  for (const Activation activation : activations) {
    EXPECT_TRUE(solves(matmul_problem(type(), filled({1, 1}, 1), points, poisoned(points.extents),
                                      {.activation = activation, .wide_output = true}),
                       schedule()));
  }
}

using MatmulPrecision = VariantTest;
QUERN_TEST_VARIANTS(MatmulPrecision, "few_rows", "small_tiles", "tiles", "split");

TEST_P(MatmulPrecision, Tf32CostsFloatsTheirLowBitsAndOtherTypesNothing) {
  const Problem problem = random_product(type(), 131, 37, 70, {.precision = Precision::tf32});
  for (const Layout& a : {padded, padded_columns}) {
    for (const Layout& b : {padded, padded_columns}) {
      EXPECT_TRUE(solves(problem, schedule(), {a, b, padded}));
    }
  }
}

TEST_P(MatmulPrecision, Tf32KeepsSpecialAndLargestValues) {
  Values a = uniform({19, 21});
  a.at({3, 20}) = not_a_number;
  a.at({7, 0}) = infinity;
  a.at({18, 5}) = limits_of(type()).largest;
  EXPECT_TRUE(solves(matmul_problem(type(), a, uniform({21, 23}, 0.5), poisoned({19, 23}),
                                    {.precision = Precision::tf32}),
                     schedule()));
}

}  // namespace
}  // namespace quern::test
