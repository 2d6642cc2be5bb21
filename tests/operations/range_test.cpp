// The softmaxes and norms at the ends of their types' ranges, and over very long rows.
#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>
#include <vector>

#include "tests/harness/row_fixture.hpp"
#include "tests/harness/solving.hpp"

namespace quern::test {
namespace {

Values row_magnitudes(const Values& values) {
  return folded(values, -1,
                [](double most, double value) { return std::max(most, magnitude(value)); });
}

class NormRange : public RowTest {
 protected:
  static bool centred() { return operation() == "layer_norm"; }
  static Limits limits() { return limits_of(type()); }

  /// A column, from where sums overflow, through where squares overflow and underflow, to
  /// subnormal numbers.
  static Values sizes() {
    const Limits ends = limits();
    return {{8, 1},
            {ends.largest, std::sqrt(ends.largest) / 20, std::pow(ends.largest, 0.3), 1,
             std::pow(ends.smallest_normal, 0.3), std::sqrt(ends.smallest_normal) / 1000,
             ends.smallest_normal, 50 * ends.smallest_subnormal}};
  }

  /// Less than the arithmetic holds, where that can be.
  static double tiny_eps() { return size_of(type()) == 8 ? 1e-320 : 1e-76; }

  /// With both statistics. The slack follows each row's largest result, as the harness' own squares
  /// would leave the range.
  static Problem of(const Values& x, NormSetup setup) {
    setup.mean = setup.rstd = Statistic::column;
    Problem problem = norm_problem(operation(), type(), x, setup);
    const double error = 2 * sum_error(type(), x.ref().extent(-1));
    const Limits arithmetic = arithmetic_of(type());
    for (Output& output : problem.outputs) {
      const Values size = row_magnitudes(output.name == "mean" ? x : output.exact);
      const double underflow =
          output.name == "y" ? arithmetic.smallest_normal : arithmetic.smallest_subnormal;
      output.slack = combined(output.exact, size, [&](double exact, double largest) {
        return output.name == "sum" ? arithmetic.epsilon * magnitude(exact)
                                    : error * largest + underflow;
      });
    }
    return problem;
  }
};
QUERN_TEST_ROWS(NormRange, row_variants({"layer_norm", "rms_norm"}));

TEST_P(NormRange, TurnsOppositeValuesIntoOnes) {
  const auto sign = [](const Dims& index) { return index[1] % 2 == 0 ? 1.0 : -1.0; };
  const Values signs = tabulated({rows(1), length(4096)}, sign);
  const double size = std::min(1e18, limits().largest);
  const Values x = mapped(signs, [&](double one) { return one * size; });
  EXPECT_TRUE(solves_at_home(with_answer(of(x, {}), signs.elements)));
}

TEST_P(NormRange, HoldsValuesOfEverySize) {
  const Values x = combined(uniform({8, length(45)}), sizes(), std::multiplies<>());
  for (const double eps : {0.0, tiny_eps(), 1e-5}) {
    EXPECT_TRUE(solves_anywhere(of(x, {.eps = eps}), 1));
  }
  EXPECT_TRUE(solves_at_home(of(x, {.eps = arithmetic_of(type()).largest / 2})));
}

TEST_P(NormRange, HoldsRowsWhosePartsDifferInSize) {
  const Index n = length(4500);
  const Limits ends = limits();
  const double lowest = std::log2(ends.smallest_normal);
  const auto climbing = [&](Index i) {
    return std::exp2(lowest + (std::log2(ends.largest) - 1 - lowest) * double(i) / double(n));
  };
  const Values x = tabulated({4, n}, [&](const Dims& index) {
    const Index i = index[1];
    switch (index[0]) {
      case 0:  // its difference from the mean overflows
        return i % 7 == 0 ? -ends.largest : ends.largest;
      case 1:
        return i == n - 1 ? ends.largest : double(i % 5);
      case 2:
        return i == n / 2 ? ends.smallest_normal : 0;
      default:
        return climbing(i);
    }
  });
  EXPECT_TRUE(solves_at_home(in_place(of(fitted(x), {.eps = 0}))));
}

TEST_P(NormRange, FindsNoSpreadInAConstantRow) {
  if (!centred()) GTEST_SKIP() << "it takes no mean";
  Values constants = mapped(sizes(), [](double size) { return -0.987654321 * size; });
  constants.elements[1] = std::min(1e37, limits().largest);
  for (const auto& [n, eps] : std::vector{std::pair{length(1000), 1e-5}, {Index{7}, tiny_eps()}}) {
    Problem problem = of(expanded(constants, {8, n}), {.eps = eps});
    problem.output().exact = problem.output().slack = filled({8, n}, 0);
    EXPECT_TRUE(solves_at_home(problem));
  }
}

TEST_P(NormRange, AddsAResidualOfAnySize) {
  // Some of the first row's sums overflow. The last row's terms are huge, but cancel.
  const Index n = length(301);
  Values x = combined(uniform({8, n}), sizes(), std::multiplies<>());
  Values residual = combined(uniform({8, n}), sizes(), std::multiplies<>());
  x.at({0, 0}) = residual.at({0, 0}) = x.at({7, 1}) = limits().largest;
  residual.at({7, 1}) = -limits().largest;
  const Problem problem =
      of(x, {.weight = uniform({n}), .eps = 0, .residual = residual, .sum = true});
  EXPECT_TRUE(solves_anywhere(problem, 1));
  EXPECT_TRUE(solves_at_home(in_place(in_place(problem, "y", "residual"), "sum", "x")));
}

class LogSoftmaxRange : public RowTest {
 protected:
  /// The slack is relative. An exponential's error grows with its argument, which is at most `gap`.
  static Problem of(const Values& x, double gap, const SoftmaxSetup& setup = {}) {
    Problem problem = softmax_problem(operation(), type(), x, setup);
    const double error =
        2 * sum_error(type(), x.ref().extent(-1)) + 2 * gap * arithmetic_of(type()).epsilon;
    problem.output().slack =
        mapped(problem.output().exact, [&](double y) { return error * magnitude(y); });
    return problem;
  }

  /// Rows of whole numbers up to 0, in which one is far ahead, or in the last row two.
  static Values peaked(Index n) {
    Values x = mapped(uniform({4, n}, 2), [](double value) { return std::round(value) - 2; });
    x.at({0, 0}) = 17;
    x.at({1, n - 1}) = 30;
    x.at({2, n / 2}) = 60;
    x.at({3, 0}) = x.at({3, n - 1}) = 25;
    return fitted(x);
  }
};
QUERN_TEST_ROWS(LogSoftmaxRange, row_variants({"log_softmax"}));

TEST_P(LogSoftmaxRange, GivesTheWorkedExample) {
  const Values answer = fitted({{1, 2}, {-4.139937633089748e-8, -17.000000041399376}});
  EXPECT_TRUE(solves_at_home(with_answer(of(fitted({{1, 2}, {17, 0}}), 17), answer.elements)));
}

TEST_P(LogSoftmaxRange, IsRelativelyAccurateNearZero) {
  for (const Index n : {Index{5}, length(4500)}) {
    EXPECT_TRUE(solves_at_home(of(peaked(n), 64)));
  }
  EXPECT_TRUE(solves_anywhere(of(peaked(length(100)), 48, {.scale = 0.75})));
}

TEST_P(LogSoftmaxRange, StaysSoUnderBiasAndMask) {
  if (holds_strips(schedule())) GTEST_SKIP() << "it takes neither";
  // The bias breaks the last row's tie, and the mask hides the first row's maximum.
  const Index n = length(601);
  Values bias = filled({4, n}, 0);
  bias.at({3, 0}) = -20;
  bias.at({0, 1}) = 24;
  Values mask = filled({4, n}, 1);
  mask.at({0, 0}) = mask.at({1, 2}) = 0;
  EXPECT_TRUE(solves_anywhere(of(peaked(n), 64, {.scale = 0.5, .bias = bias, .mask = mask}), 1));
}

std::vector<Sample> long_row_variants() {
  std::vector<Sample> samples = row_variants({"softmax", "log_softmax", "layer_norm"});
  std::erase_if(samples, [](const Sample& sample) {
    return sample.type != ElementType::float32 ||
           (sample.schedule != "online" && sample.schedule != "strided");
  });
  return samples;
}

using LongRows = RowTest;
QUERN_TEST_ROWS(LongRows, long_row_variants());

TEST_P(LongRows, OfEqualTermsKeepTheirAccuracy) {
  const Index count = schedule() == "strided" ? 8 : 1;
  const Index pairs = 1'100'000 / count;

  // A row repeats one pair, from whose results its own follow.
  Problem problem = row_problem(operation(), type(), {{1, 2}, {0.3, -0.9}});
  const auto repeated = [&](const Values& pair) {
    Values values = filled({count, 2 * pairs}, 0);
    for (Index i = 0; i < values.size(); ++i) values.elements[i] = pair.elements[i % 2];
    return values;
  };
  Output& y = problem.output();
  const Values exact = mapped(y.exact, [&](double result) {
    if (operation() == "softmax") return result / double(pairs);
    return operation() == "log_softmax" ? result - std::log(double(pairs)) : result;
  });
  const double error = (operation() == "log_softmax" ? 3 : 24) * limits_of(type()).epsilon;
  problem.inputs[0].values = repeated(problem.inputs[0].values);
  y.before = repeated(y.before);
  y.exact = repeated(exact);
  y.slack = repeated(mapped(exact, [&](double result) { return error * std::abs(result); }));
  EXPECT_TRUE(solves_at_home(problem));
}

}  // namespace
}  // namespace quern::test
