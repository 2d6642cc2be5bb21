// The values that both norms give, and their options.
#include <algorithm>
#include <cmath>
#include <utility>

#include "tests/harness/row_fixture.hpp"
#include "tests/harness/solving.hpp"

namespace quern::test {
namespace {

class Norm : public RowTest {
 protected:
  static bool centred() { return operation() == "layer_norm"; }

  static Problem of(const Values& x, const NormSetup& setup = {}) {
    return norm_problem(operation(), type(), x, setup);
  }

  static Problem with_statistics(const Values& x, NormSetup setup = {}) {
    setup.mean = setup.rstd = Statistic::flat;
    return of(x, setup);
  }

  /// Replaces the slack of `y`.
  static Problem within(double slack, Problem problem) {
    problem.output().slack = filled(problem.output().exact.extents, slack);
    return problem;
  }
};
QUERN_TEST_ROWS(Norm, row_variants({"layer_norm", "rms_norm"}));

TEST_P(Norm, GivesTheWorkedExample) {
  const Values answer = centred() ? Values{{1, 4}, {-1.341635, -0.447212, 0.447212, 1.341635}}
                                  : Values{{1, 4}, {0.365148, 0.730296, 1.095444, 1.460593}};
  const double far = std::min(40'000.0, 1 / limits_of(type()).epsilon);
  for (const double first : {1.0, centred() ? far : 1.0}) {
    const Problem problem = of(fitted({{1, 4}, {first, first + 1, first + 2, first + 3}}));
    EXPECT_TRUE(solves_at_home(within(1e-6, with_answer(problem, fitted(answer).elements))));
  }
}

TEST_P(Norm, KeepsASmallSpreadBesideALargeOffset) {
  // A row that climbs has parts of different means, and one outlier is a poor origin for the rest.
  const double offset = std::max(8.0, 0x1p-9 / limits_of(type()).epsilon);
  for (const Index n : {length(37), length(5003)}) {
    Values x = mapped(uniform({rows(4), n}), [&](double spread) { return offset + spread; });
    std::sort(x.elements.begin(), x.elements.begin() + n);
    for (Index i = 0; i < n; ++i) x.at({1, i}) *= -1;
    x.at({2, 0}) = 0;
    for (Index i = 1; i < n; ++i) x.at({3, i}) -= offset;
    EXPECT_TRUE(solves_at_home(with_statistics(x)));
  }
}

TEST_P(Norm, TurnsAConstantRowIntoTheBias) {
  const double large = std::min(1.2345678e12, limits_of(type()).largest);
  const Values constants{{3, 1}, {0, centred() ? 0.1 : 0, centred() ? large : 0}};
  // The variance is zero, so the least error in the mean would be magnified 300 times.
  const double slack = arithmetic_of(type()).epsilon;
  for (const Index n : {Index{7}, length(3001)}) {
    const Values bias = rounded(uniform({n}), type());
    const Problem problem = of(fitted(expanded(constants, {3, n})), {.bias = bias});
    const Values answer = expanded(bias, {rows(3), n});
    EXPECT_TRUE(solves_at_home(within(slack, with_answer(problem, answer.elements))));
  }
}

TEST_P(Norm, SquaresLargeAndSmallValuesInItsArithmetic) {
  const Index n = length(45);
  // Neither has a square that float16 holds.
  const Values sizes{{2, 1}, {std::min(1e15, limits_of(type()).largest), 1e-4}};
  const Values x = combined(uniform({2, n}), sizes, std::multiplies<>());
  EXPECT_TRUE(solves_at_home(with_statistics(fitted(x), {.eps = 0})));
}

TEST_P(Norm, ConfinesNanToTheRowsThatEarnIt) {
  for (const auto& [n, position] :
       std::vector{std::pair<Index, Index>{1, 0}, {5, 4}, {length(999), length(132) - 1}}) {
    Values x = uniform({8, n});
    x.at({1, position}) = not_a_number;
    x.at({3, position}) = infinity;
    x.at({6, 0}) = -infinity;
    // In place, so that the NaN cannot be the output's poison.
    ASSERT_TRUE(solves(in_place(of(x)), schedule(), {held_layouts()[1]}));
  }
}

using FusedNorm = Norm;
QUERN_TEST_ROWS(FusedNorm, row_kernels({"layer_norm", "rms_norm"}));

TEST_P(FusedNorm, TakesEachOptionAlone) {
  const Index n = length(45);
  const Dims extents{rows(3), n};
  const Values x = uniform(extents, 4);
  const NormSetup setups[] = {{.weight = uniform({n}, 2)},
                              {.bias = uniform({n})},
                              {.eps = 2.5},
                              {.residual = uniform(extents)},
                              {.residual = uniform(extents), .sum = true},
                              {.mean = Statistic::column},
                              {.rstd = Statistic::flat}};
  for (const NormSetup& setup : setups) ASSERT_TRUE(solves_anywhere(of(x, setup), 1));
}

TEST_P(FusedNorm, NormalisesTheSumBeforeItIsRounded) {
  // In 16 bits, the rounded sum would have lost most of x.
  const Dims extents{rows(2), length(333)};
  const NormSetup setup{.residual = filled(extents, 100), .sum = true};
  EXPECT_TRUE(solves_at_home(with_statistics(uniform(extents), setup)));
}

TEST_P(FusedNorm, WritesOverEitherInput) {
  using Alias = std::pair<std::string_view, std::string_view>;
  const std::vector<Alias> aliases[] = {{{"sum", "residual"}},
                                        {{"sum", "x"}},
                                        {{"y", "residual"}},
                                        {{"y", "x"}, {"sum", "residual"}},
                                        {{"y", "residual"}, {"sum", "x"}}};
  for (const Extras wanted : {Extras::common, Extras::general}) {
    const Problem apart =
        row_problem(operation(), type(), uniform({rows(2), length(601)}), extras(wanted));
    for (const std::vector<Alias>& pairs : aliases) {
      Problem problem = apart;
      for (const auto& [output, input] : pairs) problem = in_place(problem, output, input);
      ASSERT_TRUE(solves_at_home(problem));
    }
  }
}

TEST_P(FusedNorm, GivesEmptyRowsNanStatistics) {
  Problem problem = with_statistics(filled({rows(3), 0}, 0));
  for (Output& output : problem.outputs) {
    output.before = filled(output.before.extents, 1);
    output.exact = poisoned(output.before.extents);
  }
  EXPECT_TRUE(chooses(problem, any_schedule, {held_layouts().front()}, schedule()));
}

using NormParameters = Norm;
QUERN_TEST_ROWS(NormParameters, taking_all_options(row_kernels({"layer_norm", "rms_norm"})));

TEST_P(NormParameters, AreBroadcast) {
  const Index n = length(45);
  const std::vector<Dims> shapes = {Dims(), {n}, {3, 1}, {2, 1, n}, {2, 3, n}};
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const NormSetup setup{.weight = uniform(shapes[i], 2),
                          .bias = uniform(shapes[(i + 2) % shapes.size()])};
    ASSERT_TRUE(solves_anywhere(of(uniform({2, 3, n}, 4), setup), 1));
  }
}

TEST_P(NormParameters, MayBeFloatBesideSixteenBits) {
  if (size_of(type()) != 2) GTEST_SKIP() << "the type is wide already";
  const Index n = length(520);
  for (const auto& [weight, bias] :
       std::vector{std::pair{true, false}, {false, true}, {true, true}}) {
    const NormSetup setup{
        .weight = uniform({n}, 2), .bias = uniform({n}), .wide_weight = weight, .wide_bias = bias};
    ASSERT_TRUE(solves_anywhere(of(uniform({2, n}, 4), setup), 1));
  }
}

}  // namespace
}  // namespace quern::test
