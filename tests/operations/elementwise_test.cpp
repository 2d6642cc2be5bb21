// copy, activate and gate.
#include "tests/cases/elementwise.hpp"

#include <cmath>
#include <vector>

#include "tests/harness/fixtures.hpp"

namespace quern::test {
namespace {

std::vector<Activation> all_activations() {
  std::vector<Activation> all;
  for (int i = 0; i <= static_cast<int>(Activation::leaky_relu); ++i)
    all.push_back(static_cast<Activation>(i));
  return all;
}

using Conversion = VariantTest;
QUERN_TEST_VARIANTS(Conversion, any_schedule);

TEST_P(Conversion, TakesEveryPairOfTypesAndLayouts) {
  const Values x = uniform({3, 37, 41}, 100);
  for (const ElementType to : data_types) {
    const Problem problem = copy_problem(type(), to, x, x.extents);
    for (const Layouts& layouts :
         {Layouts{right}, Layouts{left}, Layouts{left, right}, Layouts{padded, left},
          Layouts{shifted, odd_pitch}, Layouts{reversed, strided}}) {
      EXPECT_TRUE(solves(problem, any_schedule, layouts));
    }
  }
}

TEST_P(Conversion, CrossesLayoutsInTiles) {
  if (!has_schedule("crossing")) GTEST_SKIP() << "this space lacks the schedule";
  const Values x = uniform({70, 2, 131}, 100);
  for (const ElementType to : data_types) {
    if (to == type()) continue;
    const Problem problem = copy_problem(type(), to, x, x.extents);
    EXPECT_TRUE(chooses(problem, "crossing", {left, right}));
    EXPECT_TRUE(chooses(problem, "crossing", {reversed, padded_left}));
    EXPECT_TRUE(solves(copy_problem(type(), to, uniform({3}), {3}), "crossing"));
  }
}

TEST_P(Conversion, Broadcasts) {
  for (const ElementType to : data_types) {
    for (const Dims& part : {Dims(), Dims{70}, Dims{9, 1}, Dims{2, 1, 70}})
      EXPECT_TRUE(solves(copy_problem(type(), to, uniform(part), {2, 9, 70}), any_schedule));
  }
}

TEST_P(Conversion, RoundsOnce) {
  // Through float, a double just beside a tie would land on it.
  const Limits limits = limits_of(type());
  const double beyond = limits.largest * (1 + limits.epsilon / 4);
  std::vector<double> edges{0, infinity, not_a_number, 1e300, 1e-300};
  for (const double tie :
       {1 + limits.epsilon / 2, 1 + 3 * limits.epsilon / 2, limits.smallest_subnormal / 2,
        1.5 * limits.smallest_subnormal, 6.5 * limits.smallest_subnormal, beyond}) {
    for (const double near : {tie, std::nextafter(tie, 0), std::nextafter(tie, infinity)})
      edges.insert(edges.end(), {near, -near});
  }
  const Values x{{edges.size()}, edges};
  for (const Layout& layout : {right, strided})
    EXPECT_TRUE(
        solves(copy_problem(ElementType::float64, type(), x, x.extents), any_schedule, {layout}));
}

using Activations = VariantTest;
QUERN_TEST_VARIANTS(Activations, "packed", "scalar");

TEST_P(Activations, AreRelativelyAccurateAtEverySize) {
  const Values x = tabulated({2, 520}, [](const Dims& at) {
    return (at[0] == 0 ? 1 : -1) * std::exp2(double(at[1]) / 11 - 38);
  });
  for (const Activation activation : all_activations())
    EXPECT_TRUE(solves(activate_problem(type(), x, activation), schedule(), {padded}));
}

TEST_P(Activations, HaveTheirLimits) {
  const Values x{{4}, {-infinity, infinity, not_a_number, 0}};
  const auto gives = [&](Activation activation, double below, double above, double at_zero) {
    return solves(
        with_answer(activate_problem(type(), x, activation), {below, above, not_a_number, at_zero}),
        schedule(), {padded});
  };
  for (const Activation activation :
       {Activation::relu, Activation::gelu, Activation::gelu_tanh, Activation::silu})
    EXPECT_TRUE(gives(activation, 0, infinity, 0));
  EXPECT_TRUE(gives(Activation::sigmoid, 0, 1, 0.5));
  EXPECT_TRUE(gives(Activation::tanh, -1, 1, 0));
  EXPECT_TRUE(gives(Activation::softplus, 0, infinity, std::log(2.0)));
  EXPECT_TRUE(gives(Activation::elu, -1, infinity, 0));
  EXPECT_TRUE(gives(Activation::leaky_relu, -infinity, infinity, 0));
}

TEST_P(Activations, GateInPlaceOfEitherInput) {
  for (const Activation activation : all_activations()) {
    const Problem problem = gate_problem(type(), uniform({5, 77}), uniform({5, 77}, 6), activation);
    for (const Problem& form : {problem, in_place(problem), in_place(problem, "y", "g")})
      EXPECT_TRUE(solves(form, schedule(), {padded}));
  }
}

TEST(Gate, TakesTheHalvesOfOneTensor) {
  for (const Index half : {64, 77}) {
    const Values both = uniform({9, 2, half}, 3);
    const auto part = [&](Index which) {
      Values all = both;
      return tabulated({9, half}, [&](const Dims& at) { return all.at({at[0], which, at[1]}); });
    };
    const Problem problem = gate_problem(ElementType::bfloat16, part(1), part(0), Activation::silu);
    for (const Layout& layout : {right, left}) {
      const Operand halves(both, ElementType::bfloat16, layout);
      const TensorRef x = detail::selected(halves.ref(), 1, 1);
      const Operand y(poisoned({9, half}), ElementType::bfloat16, layout);
      problem.call(executor(), {x, detail::selected(halves.ref(), 1, 0)}, {y.ref()});
      EXPECT_TRUE(answers(problem, y.values()));
    }
  }
}

}  // namespace
}  // namespace quern::test
