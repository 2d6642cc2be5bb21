#include "tests/cases/axpby.hpp"

#include "tests/harness/fixtures.hpp"

namespace quern::test {
namespace {

Problem random_axpby(ElementType type, const Dims& extents) {
  return axpby_problem(type, 0.3, uniform(extents), -1.7, uniform(extents));
}

using Axpby = VariantTest;
QUERN_TEST_VARIANTS(Axpby, "packed", "scalar");

TEST_P(Axpby, GivesTheWorkedExample) {
  const Problem problem = axpby_problem(type(), 0.5, filled({1000}, 2), 0.7, filled({1000}, 3));
  EXPECT_TRUE(solves(with_answer(problem, filled({1000}, 3.1).elements), schedule()));
}

TEST_P(Axpby, HandlesLengthsAroundPacksAndTeams) {
  for (const Index length :
       around({3, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768})) {
    ASSERT_TRUE(solves(random_axpby(type(), {length}), schedule()));
  }
  EXPECT_TRUE(solves(random_axpby(type(), {300'007}), schedule()));
}

TEST_P(Axpby, LeavesTheGapsBetweenLinesAlone) {
  for (const Index lines : {2, 3, 67}) {
    for (const Index length : around({3, 4, 8, 16, 64, 256, 1024})) {
      ASSERT_TRUE(solves(random_axpby(type(), {lines, length}), schedule(), {padded}));
      ASSERT_TRUE(solves(random_axpby(type(), {length, lines}), schedule(), {padded_left}));
    }
  }
}

TEST_P(Axpby, HandlesMoreLinesThanAGridDimensionHolds) {
  QUERN_SLOW(tag::many_tasks);
  EXPECT_TRUE(solves(random_axpby(type(), {70'001, 3}), schedule(), {padded}));
}

TEST_P(Axpby, HandlesEveryRank) {
  Dims extents;
  for (const Index extent : {5, 2, 3, 2, 2, 3, 2, 9}) {
    extents.push_back(extent);
    ASSERT_TRUE(solves(random_axpby(type(), extents), schedule(), {padded}));
    ASSERT_TRUE(solves(random_axpby(type(), extents), schedule(), {padded, upside_down}));
  }
}

TEST_P(Axpby, WorksInPlace) {
  const Values x = uniform({37, 131});
  EXPECT_TRUE(solves(in_place(axpby_problem(type(), 0.3, x, 1.1, x)), schedule(), {padded}));
}

TEST_P(Axpby, DoesNotReadATensorWhoseFactorIsZero) {
  const Values numbers = uniform({1031});
  const Values nans = poisoned({1031});
  for (const double zero : {0.0, -0.0}) {
    EXPECT_TRUE(solves(with_answer(axpby_problem(type(), 1, numbers, zero, nans),
                                   rounded(numbers, type()).elements),
                       schedule()));
    EXPECT_TRUE(solves(with_answer(axpby_problem(type(), zero, nans, 1, numbers),
                                   rounded(numbers, type()).elements),
                       schedule()));
    EXPECT_TRUE(solves(
        with_answer(axpby_problem(type(), zero, nans, zero, nans), filled({1031}, 0).elements),
        schedule()));
  }
}

TEST_P(Axpby, DoesNotOverflowOnTheWay) {
  const Values large = filled({19}, 60'000);
  const double half = rounded(60'000, type()) / 2;
  EXPECT_TRUE(
      solves(with_answer(axpby_problem(type(), 2, large, -1.5, large), filled({19}, half).elements),
             schedule()));
}

TEST_P(Axpby, KeepsSpecialValuesInTheirPlaces) {
  const Limits limits = limits_of(type());
  const double tiny = limits.smallest_subnormal;
  const Values x{{7}, {not_a_number, 1, infinity, infinity, limits.largest, tiny, 2}};
  const Values y{{7}, {1, not_a_number, 1, -infinity, limits.largest, tiny, 3}};
  EXPECT_TRUE(solves(
      with_answer(axpby_problem(type(), 1, x, 1, y),
                  {not_a_number, not_a_number, infinity, not_a_number, infinity, 2 * tiny, 5}),
      schedule()));
}

TEST_P(Axpby, RoundsTiesToEven) {
  const double ulp = limits_of(type()).epsilon;
  const Values y = tabulated({35}, [&](const Dims& i) { return 1 + ulp * double(i[0]); });
  Problem problem = axpby_problem(type(), 0.5, filled({35}, ulp), 1, y);
  problem.output().exact =
      tabulated({35}, [&](const Dims& i) { return 1 + ulp * double(i[0] + i[0] % 2); });
  problem.output().slack = filled({35}, 0);
  EXPECT_TRUE(solves(problem, schedule()));
}

TEST_P(Axpby, AcceptsEmptyTensors) {
  for (const Dims& extents : {Dims{0}, Dims{0, 5}, Dims{5, 0}, Dims{2, 0, 3}}) {
    EXPECT_TRUE(solves(random_axpby(type(), extents), schedule()));
  }
}

using AxpbyLayouts = VariantTest;
QUERN_TEST_VARIANTS(AxpbyLayouts, any_schedule);

TEST_P(AxpbyLayouts, MixFreely) {
  for (const Dims& extents : {Dims{3, 5, 19}, Dims{8, 2, 16}, Dims{1, 7, 1}}) {
    const Problem problem = random_axpby(type(), extents);
    for (const Layout& x : all_layouts) {
      for (const Layout& y : all_layouts) ASSERT_TRUE(solves(problem, any_schedule, {x, y}));
    }
  }
}

TEST_P(AxpbyLayouts, AllWorkInPlace) {
  const Values x = uniform({3, 5, 19});
  const Problem problem = in_place(axpby_problem(type(), 0.3, x, 1.1, x));
  for (const Layout& layout : all_layouts) EXPECT_TRUE(solves(problem, any_schedule, {layout}));
}

TEST_P(AxpbyLayouts, NeedNotMergeAtAll) {
  EXPECT_TRUE(solves(random_axpby(type(), {2, 3, 2, 3, 2, 3, 2, 3}), any_schedule, {left, right}));
}

TEST_P(AxpbyLayouts, IncludeSingleElements) {
  EXPECT_TRUE(solves(random_axpby(type(), Dims()), any_schedule));
  EXPECT_TRUE(solves(random_axpby(type(), {1, 1, 1}), any_schedule, {strided}));
}

TEST_P(AxpbyLayouts, BroadcastXToY) {
  const Values y = uniform({3, 5, 19});
  for (const Dims& extents : {Dims(), Dims{1}, Dims{19}, Dims{5, 1}, Dims{3, 1, 19}}) {
    const Problem problem = axpby_problem(type(), 0.3, uniform(extents), 2, y);
    for (const Layout& layout : all_layouts) ASSERT_TRUE(solves(problem, any_schedule, {layout}));
  }
}

TEST_P(AxpbyLayouts, MayRepeatXWithZeroStrides) {
  const Values y = uniform({3, 5, 19});
  for (const Dims& distinct : {Dims{1, 1, 1}, Dims{1, 5, 19}, Dims{3, 5, 1}}) {
    const Problem problem =
        axpby_problem(type(), 0.3, expanded(uniform(distinct), y.extents), 2, y);
    EXPECT_TRUE(solves(problem, any_schedule, {broadcast, padded}));
  }
}

TEST_P(AxpbyLayouts, GetPacksWhereLinesAreAligned) {
  const Problem problem = random_axpby(type(), {5, 19});
  for (const Layout& layout : {right, left, padded, padded_left}) {
    EXPECT_TRUE(chooses(problem, "packed", {layout}, "packed"));
  }
}

TEST_P(AxpbyLayouts, GatherThePacksOfAnAlignedOutputOnAGpu) {
  if (!has_schedule("gather")) GTEST_SKIP() << "this space lacks the schedule";
  for (const Dims& extents : {Dims{5, 19}, Dims{3, 5, 7}, Dims{2, 1031}, Dims{1031, 3}}) {
    const Problem problem = random_axpby(type(), extents);
    for (const Layout& x : {shifted, odd_pitch, strided, left}) {
      for (const Layout& y : {right, padded}) EXPECT_TRUE(chooses(problem, "gather", {x, y}));
    }
  }
}

TEST_P(AxpbyLayouts, GetNoPacksElsewhereEvenIfForced) {
  const Problem problem = random_axpby(type(), {5, 19});
  for (const Layout& layout : {shifted, odd_pitch, strided, padded_left}) {
    const bool is_contiguous = layout.step == 1 && layout.order == Order::right;
    const std::string_view expected = is_contiguous && runs_simd_kernels() ? "packed" : "scalar";
    EXPECT_TRUE(chooses(problem, expected, {layout, padded}, "packed"));
    EXPECT_TRUE(chooses(problem, expected, {padded, layout}, "packed"));
  }
}

}  // namespace
}  // namespace quern::test
