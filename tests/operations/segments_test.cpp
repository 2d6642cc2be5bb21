// gather and scatter_add.
#include "tests/cases/segments.hpp"

#include <algorithm>
#include <array>

#include "core/runtime/schedule.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/refusal.hpp"

namespace quern::test {
namespace {

/// Whether only a kernel reads the indices.
bool checks_in_kernels() { return runs_gpu_kernels() || on_gpu(); }

constexpr std::array<double, 4> bad_indices = {-1, 7, 0x1p32 + 1, -0x1p63};

using Gather = VariantTest;
QUERN_TEST_VARIANTS(Gather, any_schedule);

TEST_P(Gather, TakesEveryLayoutAndLength) {
  for (const Index length : {1, 3, 16, 45, 130}) {
    const Problem problem =
        gather_problem(type(), uniform({11, length}), random_indices({3, 13}, 11));
    for (const Layout& layout : all_layouts) {
      EXPECT_TRUE(solves(problem, schedule(), {layout}));
      EXPECT_TRUE(solves(problem, schedule(), {layout, right}));
    }
  }
}

TEST_P(Gather, TakesOneIndexAndLongRows) {
  EXPECT_TRUE(solves(gather_problem(type(), uniform({3, 9001}), filled(Dims(), 2)), "packed"));
  EXPECT_TRUE(solves(gather_problem(type(), uniform({9}), random_indices({9001}, 9)), "scalar"));
}

TEST_P(Gather, RepacksATableWhoseRowsLieSideBySide) {
  if (!has_schedule("across")) GTEST_SKIP() << "this space lacks the schedule";
  const Problem problem = gather_problem(type(), uniform({41, 75}), random_indices({301}, 41));
  EXPECT_TRUE(chooses(problem, "across", {left}, "repack"));
}

TEST_P(Gather, NeverFollowsABadIndex) {
  for (const double bad : bad_indices) {
    for (const Layout& layout : {right, left}) {
      Problem problem = gather_problem(type(), uniform({7, 40}), random_indices({2, 3}, 7));
      problem.inputs[1].values.at({1, 0}) = bad;
      std::fill_n(problem.output().exact.elements.begin() + 120, 40, not_a_number);
      problem.output().before = filled({2, 3, 40}, 1);
      const Trial trial(problem, {layout});
      if (checks_in_kernels()) {
        trial.run();
        EXPECT_TRUE(trial.verdict());
      } else {
        EXPECT_TRUE(refuses("gather", {"indices[1, 0]", "less than 7"}, [&] { trial.run(); }));
        EXPECT_TRUE(trial.output().unchanged());
      }
    }
  }
}

TEST(ManyIndices, AreAllChecked) {
  if (checks_in_kernels()) GTEST_SKIP() << "the kernel that follows an index checks it";
  const Problem good =
      gather_problem(ElementType::float32, uniform({7}), random_indices({3, 30'001}, 7));
  for (const Dims& place : {Dims{0, 0}, Dims{1, 15'000}, Dims{1, 15'001}, Dims{2, 30'000}}) {
    Problem problem = good;
    problem.inputs[1].values.at(place) = 7;
    const Trial trial(problem, {padded});
    EXPECT_TRUE(refuses("gather", {"indices" + text_of(place)}, [&] { trial.run(); }));
  }
}

class Scatter : public VariantTest {
 protected:
  static Index entries(Index wanted) {
    return schedule() == "few" ? std::min<Index>(wanted, 64) : wanted;
  }
};
QUERN_TEST_VARIANTS(Scatter, "few", "binned", "sorted", "tallied");

TEST_P(Scatter, TakesEveryLayoutAndLength) {
  for (const Index length : {1, 3, 16, 45}) {
    const Problem problem = random_scatter(type(), random_indices({3, 13}, 11), {11, length});
    for (const Layout& layout : all_layouts) EXPECT_TRUE(solves(problem, schedule(), {layout}));
    EXPECT_TRUE(solves(problem, schedule(), {left, reversed, right}));
  }
  EXPECT_TRUE(
      solves(random_scatter(type(), random_indices({5}, 3), {3, 2, 2500}), schedule(), {padded}));
}

TEST_P(Scatter, SortsByEveryDigit) {
  for (const Index rows : {1, 511, 512, 513, 2049, 300'000}) {
    Values indices = random_indices({entries(4500)}, rows);
    indices.elements[3] = double(rows - 1);
    EXPECT_TRUE(solves(random_scatter(type(), indices, {rows}, ElementType::int32), schedule()));
  }
}

TEST_P(Scatter, RoundsARowOnce) {
  const Index count = entries(1000);
  const Problem problem =
      scatter_problem(type(), filled({count}, 1), filled({count}, 1), {{2}, {0, 512}});
  EXPECT_TRUE(solves(with_answer(problem, {0, 512 + double(count)}), schedule()));
}

TEST_P(Scatter, LeavesTheBitsOfOtherRows) {
  const Operand one(filled({1}, 1), type());
  const Operand index(filled({1}, 1), ElementType::int32);
  const Operand y(filled({2}, 0), type());
  const Bytes odd_nan(size_of(type()), std::byte{0xff});
  copy_bytes(y.ref().data(), space_memory(), odd_nan.data(), Memory::host, size_of(type()));
  const detail::ForcedSchedule force(schedule());
  detail::scatter_add(executor(), one.ref(), index.ref(), y.ref());
  Bytes after(odd_nan.size());
  copy_bytes(after.data(), Memory::host, y.ref().data(), space_memory(), size_of(type()));
  EXPECT_EQ(after, odd_nan);
  EXPECT_EQ(y.values().elements[1], 1);
}

TEST_P(Scatter, TakesSegmentsOfEveryLength) {
  if (schedule() == "few") GTEST_SKIP() << "its segments are short";
  // They begin and end at the edges of blocks on each level, and beside those.
  Values indices{{0}, {}};
  double row = 0;
  for (const Index length : {32, 31, 1, 33, 927, 1024, 1, 2100, 65, 7})
    indices.elements.insert(indices.elements.end(), length, row++);
  std::ranges::rotate(indices.elements, indices.elements.begin() + 1500);
  indices.extents = {indices.size()};
  for (const Layout& layout : {padded, left})
    EXPECT_TRUE(solves(random_scatter(type(), indices, {11, 9}), schedule(), {layout}));
}

TEST_P(Scatter, NeverFollowsABadIndex) {
  for (const double bad : bad_indices) {
    Problem problem = random_scatter(type(), random_indices({entries(100)}, 7), {7, 40});
    problem.inputs[1].values.at({17}) = bad;
    problem.output().exact = poisoned({7, 40});
    const Trial trial(problem, {padded});
    const detail::ForcedSchedule force(schedule());
    if (checks_in_kernels()) {
      trial.run();
      EXPECT_TRUE(trial.verdict());
    } else {
      EXPECT_TRUE(refuses("scatter_add", {"indices[17]", "less than 7"}, [&] { trial.run(); }));
      EXPECT_TRUE(trial.output().unchanged());
    }
  }
}

TEST(ScatterOfMany, DoesNotDrift) {
  QUERN_SLOW(tag::many_steps);
  const Index count = 1'100'000;
  const Problem problem = scatter_problem(ElementType::float32, filled({count}, 0.3),
                                          filled({count}, 0), filled({1}, 0));
  for (const std::string_view schedule : {"binned", "sorted", "tallied"}) {
    if (!has_schedule(schedule)) continue;
    EXPECT_TRUE(solves(problem, schedule));
  }
}

TEST(ScatterOfMany, RepacksAListWhoseRowsLieSideBySide) {
  for (const ElementType type : data_types) {
    const Problem problem = random_scatter(type, random_indices({301}, 3), {3, 75});
    EXPECT_TRUE(chooses(problem, runs_simd_kernels() ? any_schedule : "sorted", {left}, "repack"));
  }
}

TEST(ScatterOfMany, CutsCrowdedBinsIntoPieces) {
  if (!has_schedule("binned")) GTEST_SKIP() << "this space lacks the schedule";
  Values indices = random_indices({is_emulated() ? 30'000 : 3'000'000}, 5000);
  for (std::size_t i = 0; i < indices.elements.size(); i += 3)
    indices.elements[i] = double(i % 2 * 4321);
  const Problem problem = random_scatter(ElementType::float32, indices, {5000, 4});
  EXPECT_TRUE(solves(problem, "binned"));
  const detail::ForcedWorkspaceLimit limit(indices.size() * 9);
  EXPECT_TRUE(solves(problem, "binned", {left}));
}

TEST(ScatterOfMany, GoesInSlabsThatFitTheWorkspace) {
  const Problem problem = random_scatter(ElementType::float64, random_indices({3, 700}, 5), {5, 9});
  const detail::ForcedWorkspaceLimit limit(8 << 10);
  const detail::ForcedSchedule force("sorted");
  const Trial trial(problem, {left});
  EXPECT_GT(
      std::ranges::count(trace_of([&] { trial.run(); }).kernels, "quern::scatter_add::sorted"), 4);
  EXPECT_TRUE(trial.verdict());
}

}  // namespace
}  // namespace quern::test
