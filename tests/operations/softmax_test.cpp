#include <algorithm>
#include <cmath>

#include "tests/harness/fixtures.hpp"

namespace quern::test {
namespace {

/// A row that the schedule `registers` holds on every space, and one that it holds on none.
constexpr Index held_length = 1000;
constexpr Index long_length = 100'000;

Problem random_softmax(ElementType type, const Dims& extents, int dim = -1) {
  return softmax_problem(type, uniform(extents, 4), {.dim = dim});
}

/// Row `r` is `background`, but for `peak` at `positions[r]`.
Values peaks(const std::vector<Index>& positions, Index length, double peak, double background) {
  return tabulated({positions.size(), length},
                   [&](const Dims& i) { return i[1] == positions[i[0]] ? peak : background; });
}

using Softmax = VariantTest;
QUERN_TEST_VARIANTS(Softmax, "strided", "registers", "online");

TEST_P(Softmax, GivesTheWorkedExample) {
  const Problem problem = softmax_problem(type(), {{4}, {1, 2, 3, 4}});
  EXPECT_TRUE(solves(with_answer(problem, {0.0320586, 0.08714432, 0.2368828, 0.6439143}, 5e-8),
                     schedule()));
}

TEST_P(Softmax, HandlesEveryShortLength) {
  for (Index length = 1; length <= 40; ++length) {
    const Problem problem = random_softmax(type(), {5, length});
    ASSERT_TRUE(solves(problem, schedule(), {right}));
    ASSERT_TRUE(solves(problem, schedule(), {padded}));
  }
}

TEST_P(Softmax, HandlesLengthsAroundEveryStep) {
  for (const Index length : around({64, 128, 256, 512, held_length - 1})) {
    const Problem problem = random_softmax(type(), {5, length});
    for (const Layout& layout : {right, padded, shifted, left}) {
      ASSERT_TRUE(solves(problem, schedule(), {layout}));
    }
  }
}

TEST_P(Softmax, HandlesLongRows) {
  for (const Index length : around({1024, 2048, 4096, 8192, 16'384, 32'768, 65'536})) {
    const bool may_not_fit = schedule() == "registers" && (!on_gpu() || length > 8000);
    const std::string_view expected = may_not_fit ? any_schedule : schedule();
    const Problem problem = random_softmax(type(), {2, length});
    for (const Layout& layout : {padded, shifted}) {
      ASSERT_TRUE(chooses(problem, expected, {layout}, schedule()));
    }
  }
}

TEST_P(Softmax, HandlesRowCountsAroundEveryTeam) {
  for (const Index rows : around({2, 4, 8, 16, 32, 64, 128, 256, 512})) {
    for (const Index length : {3, 37}) {
      const Problem problem = random_softmax(type(), {rows, length});
      for (const Layout& layout : {padded, left, padded_left}) {
        ASSERT_TRUE(solves(problem, schedule(), {layout}));
      }
    }
  }
}

TEST_P(Softmax, HandlesMoreRowsThanAGridDimensionHolds) {
  EXPECT_TRUE(solves(random_softmax(type(), {70'001, 2}), schedule()));
}

TEST_P(Softmax, HandlesEveryRankAndDim) {
  Dims extents;
  for (const Index extent : {5, 2, 1, 3, 2, 3, 2, 4}) {
    extents.push_back(extent);
    for (int dim = -extents.size(); dim < extents.size(); ++dim) {
      const Layouts layouts = dim < 0 ? Layouts{left, right} : Layouts{padded, padded};
      ASSERT_TRUE(solves(random_softmax(type(), extents, dim), schedule(), layouts));
    }
  }
}

TEST_P(Softmax, MixesLayoutsFreely) {
  for (const int dim : {1, 2}) {
    const Problem problem = random_softmax(type(), {3, 8, 21}, dim);
    for (const Layout& x : all_layouts) {
      for (const Layout& y : all_layouts) ASSERT_TRUE(solves(problem, schedule(), {x, y}));
    }
  }
}

TEST_P(Softmax, HandlesEveryMisalignmentOfInputAndOutput) {
  const Problem problem = random_softmax(type(), {3, 77});
  for (Index shift = 1; shift < pack(); ++shift) {
    Layout moved = shifted;
    moved.shift = shift;
    ASSERT_TRUE(solves(problem, schedule(), {moved, moved})) << "shift " << shift;
    ASSERT_TRUE(solves(problem, schedule(), {moved, shifted})) << "shift " << shift;
  }
}

TEST_P(Softmax, ReadsThroughZeroStrides) {
  for (const Dims& distinct : {Dims{1, 1, 1}, Dims{1, 5, 19}, Dims{3, 1, 19}, Dims{3, 5, 1}}) {
    const Problem problem = softmax_problem(type(), expanded(uniform(distinct), {3, 5, 19}));
    EXPECT_TRUE(solves(problem, schedule(), {broadcast, padded}));
  }
}

TEST_P(Softmax, WorksInPlace) {
  for (const Dims& extents : {Dims{35, 19}, Dims{3, held_length}}) {
    const Problem problem = in_place(random_softmax(type(), extents));
    for (const Layout& layout : all_layouts) ASSERT_TRUE(solves(problem, schedule(), {layout}));
  }
}

TEST_P(Softmax, IsUniformOverAMisalignedRowOfZeros) {
  const Problem problem = softmax_problem(type(), filled({2, 513}, 0));
  EXPECT_TRUE(solves(with_answer(problem, filled({2, 513}, 1.0 / 513).elements), schedule()));
}

TEST_P(Softmax, FindsTheOnlyFiniteElementAnywhere) {
  std::vector<Index> positions = around({1, 8, 32, 128, 256, 512});
  positions.push_back(held_length - 1);
  const Problem problem = softmax_problem(type(), peaks(positions, held_length, 10, -infinity));
  EXPECT_TRUE(
      solves(with_answer(problem, peaks(positions, held_length, 1, 0).elements), schedule()));
}

TEST_P(Softmax, IsAccurateFarFromZero) {
  // The largest offsets beside which the type still tells whole numbers apart.
  const double far = 1 / limits_of(type()).epsilon;
  for (const double offset : {std::min(2000.0, far), far, -far}) {
    const Problem problem = softmax_problem(type(), {{3}, {offset, offset + 1, offset + 2}});
    EXPECT_TRUE(solves(with_answer(problem, {0.090031, 0.244728, 0.665241}, 5e-7), schedule()))
        << "offset " << offset;
  }
}

TEST_P(Softmax, SurvivesTheLargestFiniteValues) {
  const double most = limits_of(type()).largest;
  const double huge = std::min(1e30, most);
  const Values x{{5, 2}, {-huge, -huge, huge, huge, -most, -most, most, most, -most, most}};
  EXPECT_TRUE(solves(
      with_answer(softmax_problem(type(), x), {0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0, 1}),
      schedule()));
}

TEST_P(Softmax, IsAccurateOverAWideRangeInAnyOrder) {
  Values x = uniform({3, held_length}, 60);
  const auto row = [&](Index r) { return x.elements.begin() + r * held_length; };
  std::sort(row(0), row(1));
  std::sort(row(1), row(2), std::greater<>());
  EXPECT_TRUE(solves(softmax_problem(type(), x), schedule()));
}

TEST_P(Softmax, ConfinesNanToTheRowsThatEarnIt) {
  for (const Index length : {Index{1}, Index{5}, Index{70}, held_length}) {
    for (const Index position : {Index{0}, length / 2, length - 1}) {
      Values x = uniform({9, length});
      for (Index i = 0; i < length; ++i) x.at({5, i}) = x.at({7, i}) = -infinity;
      x.at({1, position}) = x.at({7, position}) = not_a_number;
      x.at({3, position}) = infinity;
      Problem problem = softmax_problem(type(), x);
      for (Index i = 0; i < length; ++i) {
        for (const int row : {1, 3, 5, 7}) problem.exact.at({row, i}) = not_a_number;
      }
      // In place, so that the NaN cannot be the output's poison.
      ASSERT_TRUE(solves(in_place(problem), schedule(), {right}));
      ASSERT_TRUE(solves(in_place(problem), schedule(), {left}));
    }
  }
}

TEST_P(Softmax, AcceptsEmptyTensors) {
  for (const Dims& extents : {Dims{0}, Dims{0, 5}, Dims{5, 0}, Dims{2, 0, 3}}) {
    EXPECT_TRUE(solves(random_softmax(type(), extents), schedule()));
  }
}

using SoftmaxOfLongRows = VariantTest;
QUERN_TEST_VARIANTS(SoftmaxOfLongRows, "strided", "online");

TEST_P(SoftmaxOfLongRows, FindsTheOnlyFiniteElement) {
  const std::vector<Index> positions = {0, 50'000, long_length - 1};
  const Problem problem = softmax_problem(type(), peaks(positions, long_length, 10, -infinity));
  EXPECT_TRUE(
      solves(with_answer(problem, peaks(positions, long_length, 1, 0).elements), schedule()));
}

TEST_P(SoftmaxOfLongRows, WorksInPlace) {
  EXPECT_TRUE(solves(in_place(random_softmax(type(), {2, long_length + 1})), schedule()));
}

using SoftmaxChoice = VariantTest;
QUERN_TEST_VARIANTS(SoftmaxChoice, any_schedule);

TEST_P(SoftmaxChoice, FollowsTheStrides) {
  EXPECT_TRUE(chooses(random_softmax(type(), {64, 96}, 1), "registers", {right}));
  EXPECT_TRUE(chooses(random_softmax(type(), {64, 96}, 0), "registers", {left}));
  EXPECT_TRUE(chooses(random_softmax(type(), {64, 96}, 0), "strided", {right}));
  EXPECT_TRUE(chooses(random_softmax(type(), {64, 96}, 1), "strided", {left}));
}

TEST_P(SoftmaxChoice, StreamsARowThatRegistersCannotHold) {
  const Problem problem = random_softmax(type(), {long_length});
  EXPECT_TRUE(chooses(problem, "online", {right}));
  EXPECT_TRUE(chooses(problem, "online", {right}, "registers"));
}

}  // namespace
}  // namespace quern::test
