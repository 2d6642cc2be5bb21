// The reference's gradients are the derivatives of the reference's forward calls.
#include <cmath>

#include "tests/cases/attention.hpp"
#include "tests/cases/backward.hpp"
#include "tests/cases/elementwise.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/cases/rows.hpp"
#include "tests/harness/samples.hpp"
#include "tests/harness/solving.hpp"

namespace quern::test {
namespace {

constexpr ElementType float64 = ElementType::float64;

double dot(const Values& a, const Values& b) {
  long double sum = 0;
  for (Index i = 0; i < a.size(); ++i)
    sum += static_cast<long double>(a.elements[i]) * b.elements[i];
  return static_cast<double>(sum);
}

/// Compares each gradient with a central difference in a random direction.
void expect_derivatives(const Problem& forward) {
  constexpr double step = 1e-6;
  const Problem backward = backward_problem(forward);
  for (const Output& gradient : backward.outputs) {
    const Values direction = uniform(gradient.exact.extents);
    const auto outputs_at = [&](double distance) {
      Problem moved = forward;
      const Slot input = position_of(gradient.name.substr(5), moved.inputs);
      Values& values = input ? moved.inputs[*input].values : moved.output().before;
      values = combined(values, direction,
                        [&](double value, double way) { return value + distance * way; });
      return reference_outputs(moved);
    };
    const std::vector<Values> ahead = outputs_at(step);
    const std::vector<Values> behind = outputs_at(-step);
    double slope = 0;
    for (std::size_t i = 0; i < ahead.size(); ++i) {
      const Slot upstream = position_of(gradient_of(forward.outputs[i].name), backward.inputs);
      if (!upstream) continue;
      const Values rise =
          combined(ahead[i], behind[i], [](double a, double b) { return a == b ? 0 : a - b; });
      slope += dot(rise, backward.inputs[*upstream].values) / (2 * step);
    }
    EXPECT_NEAR(dot(gradient.exact, direction), slope, 1e-6 * (1 + std::abs(slope)))
        << backward.operation << " with " << backward.options << ": " << gradient.name;
  }
}

TEST(FiniteDifferences, OfEveryActivation) {
  for (int number = 0; number <= static_cast<int>(Activation::leaky_relu); ++number) {
    const auto activation = static_cast<Activation>(number);
    expect_derivatives(activate_problem(float64, uniform({50}, 4), activation));
    expect_derivatives(gate_problem(float64, uniform({3, 50}), uniform({50}, 4), activation));
  }
}

TEST(FiniteDifferences, OfTheOperationsThatSaveNothing) {
  for (const std::string_view name :
       {"rope", "gather", "scatter_add", "sum", "mean", "max", "softmax", "log_softmax",
        "cross_entropy", "merge_attention"}) {
    for (const bool has_options : {false, true})
      expect_derivatives(Sample{name, any_schedule, float64}.problem(has_options));
  }
}

TEST(FiniteDifferences, OfTheNorms) {
  for (const std::string_view name : {"layer_norm", "rms_norm"}) {
    for (const Extras extras : {Extras::common, Extras::general})
      expect_derivatives(row_problem(name, float64, uniform({2, 3, 19}), extras));
  }
}

TEST(FiniteDifferences, OfMatmul) {
  const auto setup = [](const Dims& bias) {
    return MatmulSetup{.alpha = 0.7,
                       .beta = 1.5,
                       .bias = uniform(bias),
                       .activation = Activation::silu,
                       .preactivation = true};
  };
  expect_derivatives(random_matmul(float64, {2, 1, 5, 7}, {3, 7, 4}, {2, 3, 5, 4}, setup({5, 1})));
  expect_derivatives(random_matmul(float64, {7}, {3, 7, 4}, {3, 4}, setup({4})));
  expect_derivatives(random_matmul(float64, {3, 5, 7}, {7}, {3, 5}, setup({3, 1})));
  expect_derivatives(random_matmul(float64, {7}, {7}, Dims(), setup(Dims())));
}

TEST(FiniteDifferences, OfAttentionTwice) {
  for (const Causal causal : causalities) {
    const AttentionSetup setup{
        .causal = causal, .window = {4, 3}, .kv_lengths = Values{{2}, {3, 6}}, .lse = true};
    const Problem dense = random_attention(float64, {2, 4, 5, 3}, {1, 2, 7, 3}, {2, 2, 7, 6},
                                           with_general_options(setup, {4, 1, 7}));
    const Problem packed =
        varlen_problem(float64, uniform({9, 4, 3}), uniform({11, 2, 3}), uniform({11, 2, 6}),
                       {{0, 5, 8}, {1, 4, 11}}, with_general_options(setup, {4, 11}));
    for (const Problem& forward : {dense, packed}) {
      expect_derivatives(forward);
      expect_derivatives(backward_problem(forward));
    }
  }
}

}  // namespace
}  // namespace quern::test
