// The values that both softmaxes give, without options.
#include <algorithm>
#include <cmath>

#include "tests/harness/row_fixture.hpp"

namespace quern::test {
namespace {

/// Row `r` is `background`, but for `peak` at `positions[r]`.
Values peaks(const std::vector<Index>& positions, Index length, double peak, double background) {
  return tabulated({positions.size(), length},
                   [&](const Dims& i) { return i[1] == positions[i[0]] ? peak : background; });
}

class Softmax : public RowTest {
 protected:
  static Problem of(const Values& x, int dim = -1) {
    return softmax_problem(operation(), type(), x, {.dim = dim});
  }

  /// The problem whose softmax is `weights`, each to within `precision` of itself.
  static Problem known(const Values& x, const Values& weights, double precision = 0) {
    Problem problem = of(fitted(x));
    Output& y = problem.output();
    const bool logarithm = operation() == "log_softmax";
    y.exact = mapped(fitted(weights), [&](double w) { return logarithm ? std::log(w) : w; });
    y.slack = combined(y.slack, y.exact, [&](double slack, double exact) {
      return slack + precision * (logarithm ? 1 : exact);
    });
    return problem;
  }
};
QUERN_TEST_ROWS(Softmax, row_variants({"softmax", "log_softmax"}));

TEST_P(Softmax, GivesTheWorkedExample) {
  const Values weights{{1, 4}, {0.0320586, 0.08714432, 0.2368828, 0.6439143}};
  EXPECT_TRUE(solves_at_home(known({{1, 4}, {1, 2, 3, 4}}, weights, 2e-7)));
}

TEST_P(Softmax, RunsAlongAnyDim) {
  const Values x = uniform({8, 2, 1, 3}, 4);
  for (int dim = 0; dim < 4; ++dim) {
    const std::string_view expected = holds_any_strides(schedule()) ? schedule() : any_schedule;
    const Problem problem = of(x, dim % 2 == 0 ? dim : dim - 4);
    ASSERT_TRUE(chooses(problem, expected, {dim == 0 ? left : right}, schedule()));
  }
}

TEST_P(Softmax, IsUniformOverAMisalignedRowOfZeros) {
  const Dims extents{2, length(514) - 1};
  const Problem problem = known(filled(extents, 0), filled(extents, 1.0 / extents[1]));
  EXPECT_TRUE(solves(problem, schedule(), {held_layouts()[1]}));
}

TEST_P(Softmax, FindsTheOnlyFiniteElementAnywhere) {
  const Index n = length(1000);
  const std::vector<Index> positions = {0, 1, 8, 33 % n, n / 2 - 1, n / 2, n - 2, n - 1};
  EXPECT_TRUE(solves_at_home(known(peaks(positions, n, 10, -infinity), peaks(positions, n, 1, 0))));
}

TEST_P(Softmax, FindsTheOnlyFiniteElementOfALongRow) {
  const Index n = length(100'000);
  EXPECT_TRUE(solves_at_home(known(peaks({n / 2}, n, 10, -infinity), peaks({n / 2}, n, 1, 0))));
}

TEST_P(Softmax, IsAccurateFarFromZero) {
  // The largest offsets beside which the type still tells whole numbers apart.
  const double far = 1 / limits_of(type()).epsilon;
  const Values offsets{{3, 1}, {std::min(2000.0, far), far, -far}};
  const Values x = combined(expanded({{3}, {0, 1, 2}}, {3, 3}), offsets, std::plus<>());
  EXPECT_TRUE(
      solves_at_home(known(x, expanded({{3}, {0.090031, 0.244728, 0.665241}}, {3, 3}), 5e-6)));
}

TEST_P(Softmax, SurvivesTheLargestFiniteValues) {
  const double most = limits_of(type()).largest;
  const double huge = std::min(1e30, most);
  const Values x{{5, 2}, {-huge, -huge, huge, huge, -most, -most, most, most, -most, most}};
  EXPECT_TRUE(solves_at_home(known(x, {{5, 2}, {0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0, 1}})));
}

TEST_P(Softmax, IsAccurateOverAWideRangeInAnyOrder) {
  // Wide enough for a weight to underflow in float, which its logarithm must survive.
  const Index n = length(1000);
  Values x = uniform({rows(3), n}, 60);
  const auto row = [&](Index r) { return x.elements.begin() + r * n; };
  std::sort(row(0), row(1));
  std::sort(row(1), row(2), std::greater<>());
  EXPECT_TRUE(solves_at_home(of(x)));
}

TEST_P(Softmax, ConfinesNanToTheRowsThatEarnIt) {
  for (const auto& [n, position] : std::vector{std::pair<Index, Index>{1, 0},
                                               {5, 4},
                                               {length(70), 0},
                                               {length(999), length(132) - 1}}) {
    Values x = uniform({8, n});
    for (Index i = 0; i < n; ++i) x.at({4, i}) = x.at({6, i}) = -infinity;
    x.at({1, position}) = x.at({6, position}) = not_a_number;
    x.at({3, position}) = infinity;
    Problem problem = of(x);
    for (Index i = 0; i < n; ++i) {
      for (const int row : {1, 3, 4, 6}) problem.output().exact.at({row, i}) = not_a_number;
    }
    // In place, so that the NaN cannot be the output's poison.
    ASSERT_TRUE(solves(in_place(problem), schedule(), {held_layouts()[1]}));
  }
}

}  // namespace
}  // namespace quern::test
