// Shapes and layouts, which the softmaxes and the norms meet with the same schedules.
#include "tests/harness/row_fixture.hpp"
#include "tests/harness/tags.hpp"
#include "tests/harness/trace.hpp"

namespace quern::test {
namespace {

constexpr Extras all_extras[] = {Extras::none, Extras::common, Extras::general};

std::vector<Sample> every_kernel() {
  return row_kernels({"softmax", "log_softmax", "layer_norm", "rms_norm"});
}

class RowShapes : public RowTest {
 protected:
  static Problem random_problem(const Dims& extents, Extras wanted) {
    return row_problem(operation(), type(), uniform(extents, 4), extras(wanted));
  }

  /// Successive cases take the options and the layouts in turn, and so in every combination.
  testing::AssertionResult solves_next(const Dims& extents) {
    const std::vector<Layout> layouts = held_layouts();
    const std::size_t turn = turn_++;
    return solves(random_problem(extents, all_extras[turn % 3]), schedule(),
                  {layouts[turn % layouts.size()]});
  }

 private:
  std::size_t turn_ = 0;
};
QUERN_TEST_ROWS(RowShapes, every_kernel());

TEST_P(RowShapes, HaveEveryShortLength) {
  // A row of one element has no stride by which to qualify for a schedule.
  ASSERT_TRUE(chooses(random_problem({rows(3), 1}, Extras::general), any_schedule,
                      {held_layouts().front()}, schedule()));
  for (Index length = 2; length <= 3 * pack() + 1; ++length) {
    ASSERT_TRUE(solves_next({rows(3), length}));
    ASSERT_TRUE(solves_next({rows(3), length}));
  }
}

TEST_P(RowShapes, HaveLengthsAroundManyMultiples) {
  // Only `registers` has a team of another size for each of these.
  const std::vector<Index> lengths =
      schedule() == "registers"
          ? around({32, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1280, 2048, 2560, 3072, 4096})
          : around({32, 64, 96, 128, 256, 1024});
  for (const Index wanted : lengths) {
    if (wanted != length(wanted)) break;
    ASSERT_TRUE(solves_next({rows(2), wanted}));
  }
}

TEST_P(RowShapes, HaveTheLongestLengthThatIsPromised) {
  const Index longest = holds_any_strides(schedule()) ? length(20'000) : length(1'000'000);
  ASSERT_TRUE(solves_at_home(random_problem({rows(1), longest}, Extras::none)));
  const Problem odd = random_problem({rows(1), longest - 1}, Extras::general);
  ASSERT_TRUE(solves(odd, schedule(), {held_layouts()[held_layouts().size() / 2]}));
}

TEST_P(RowShapes, HaveRowCountsAroundEveryTeam) {
  // The other schedules give every row a team or more.
  const bool shares_teams =
      schedule() == "spans" || schedule() == "registers" || schedule().starts_with("strided");
  for (const Index count : shares_teams ? around({8, 32, 64, 256}) : around({8})) {
    // Scratch has to hold a whole strip of rows, which is wider the more there are.
    const bool is_short = count % 2 == 0 || (holds_strips(schedule()) && count > 128);
    ASSERT_TRUE(solves_next({rows(count), is_short ? 3 : 21}));
  }
}

TEST_P(RowShapes, HaveMoreRowsThanAGridDimensionHolds) {
  QUERN_SLOW(tag::many_tasks);
  EXPECT_TRUE(solves_at_home(random_problem({rows(70'001), 2}, Extras::none)));
}

TEST_P(RowShapes, HaveEveryRank) {
  if (rows(1) == 1) {
    ASSERT_TRUE(solves_next({5}));
  }
  Dims batches{rows(2)};
  for (const Index extent : {1, 3, 1, 2, 1, 2, 0}) {
    Dims extents = batches;
    extents.push_back(5);
    ASSERT_TRUE(solves_next(extents));
    batches.push_back(extent);
  }
}

TEST_P(RowShapes, LieInAnyMixOfLayouts) {
  const Index n = length(43);
  for (const Extras wanted : all_extras) {
    ASSERT_TRUE(solves_anywhere(random_problem({rows(2), 3, n}, wanted), 5));
  }
}

TEST_P(RowShapes, StartAtEveryMisalignment) {
  const Index n = length(77);
  const Problem problems[] = {random_problem({2, n}, Extras::none),
                              random_problem({2, n}, Extras::general)};
  for (Index shift = 1; shift < pack(); ++shift) {
    Layout moved = held_layouts().front();
    moved.shift = shift;
    for (const Problem& problem : problems) {
      ASSERT_TRUE(solves(problem, schedule(), {moved})) << "shift " << shift;
    }
  }
}

TEST_P(RowShapes, HaveAnyLeadingDimension) {
  if (!schedule().starts_with("strided")) GTEST_SKIP() << "it is not for rows side by side";
  for (const Extras wanted : all_extras) {
    for (const Dims& extents : {Dims{67, length(301)}, Dims{259, 5}}) {
      const Problem problem = row_problem(operation(), type(), uniform(extents), wanted);
      const bool is_held = schedule() != "strided_registers" || wanted != Extras::general;
      ASSERT_TRUE(chooses(problem, is_held ? schedule() : any_schedule, {left}, schedule()));
    }
  }
}

TEST_P(RowShapes, ShareTheirLengthAmongTheRegistersOfACluster) {
  if (schedule() != "strided_registers" || !has_schedule("cluster"))
    GTEST_SKIP() << "it has no such kernel";
  for (const Index n : {385, 1000}) {
    Values x = uniform({35, n});
    // A norm then takes further reductions, in every team.
    if (type() != ElementType::float16) x.at({33, n - 1}) = limits_of(type()).largest / 4;
    ASSERT_TRUE(solves(row_problem(operation(), type(), x, Extras::none), schedule(), {left}));
  }
}

TEST_P(RowShapes, GetAnotherScheduleWhereThisCannotHoldThem) {
  const Problem plain = random_problem({3, 43}, Extras::none);
  for (const Layouts& layouts : {Layouts{padded, shifted}, Layouts{odd_pitch, padded},
                                 Layouts{right, left}, Layouts{strided}, Layouts{reversed}}) {
    ASSERT_TRUE(chooses(plain, any_schedule, layouts, schedule()));
  }
  const Problem general = row_problem(operation(), type(), uniform({8, 43}), Extras::general);
  ASSERT_TRUE(chooses(general, any_schedule, {padded_left}, schedule()));
}

TEST_P(RowShapes, AreReadThroughZeroStrides) {
  for (const Dims& distinct : {Dims{1, 1, 1}, Dims{1, 3, 19}, Dims{2, 1, 19}, Dims{2, 3, 1}}) {
    const Problem problem =
        row_problem(operation(), type(), expanded(uniform(distinct), {2, 3, 19}));
    const std::string_view expected = holds_any_strides(schedule()) ? schedule() : any_schedule;
    ASSERT_TRUE(chooses(problem, expected, {broadcast, padded}, schedule()));
  }
}

TEST_P(RowShapes, AreWrittenInPlace) {
  for (const Extras wanted : {Extras::none, Extras::general}) {
    const Problem problem = in_place(random_problem({rows(3), length(601)}, wanted));
    for (const Layout& layout : held_layouts()) ASSERT_TRUE(solves(problem, schedule(), {layout}));
  }
}

TEST_P(RowShapes, MayBeEmpty) {
  for (const Dims& extents : {Dims{0}, Dims{0, 5}, Dims{5, 0}, Dims{2, 0, 3}}) {
    EXPECT_TRUE(solves_at_home(random_problem(extents, Extras::none)));
  }
  EXPECT_TRUE(solves_at_home(random_problem({0, 5}, Extras::general)));
}

/// The library's own choice, for each kernel's operation and type.
std::vector<Sample> unforced() {
  std::vector<Sample> samples = every_kernel();
  std::erase_if(samples, [](const Sample& sample) { return sample.schedule != "online"; });
  for (Sample& sample : samples) sample.schedule = any_schedule;
  return samples;
}

using RowChoice = RowShapes;
QUERN_TEST_ROWS(RowChoice, unforced());

TEST_P(RowChoice, RunsLanesAlongTheUnitStride) {
  const Problem problem = random_problem({64, 96}, Extras::none);
  for (const Layout& layout : {right, left}) {
    const Trial trial(problem, {layout});
    const std::string label = trace_of([&] { trial.run(); }).kernels.at(0);
    EXPECT_EQ(label.find("::strided") != std::string::npos, layout.order == Order::left) << label;
  }
}

TEST_P(RowChoice, SolvesShapesOfEveryKind) {
  for (const Dims& extents :
       {Dims{300, 7}, Dims{64, 96}, Dims{16, 1500}, Dims{3, 9001}, Dims{1, 150'001}}) {
    const Problem problem = random_problem(extents, Extras::common);
    for (const Layout& layout : {right, left}) EXPECT_TRUE(solves(problem, any_schedule, {layout}));
  }
}

TEST_P(RowChoice, SolvesRowsAtAndBeyondWhatOneTeamHolds) {
  for (const Index length : {6144, 8192, 12'289, 16'384, 24'577, 32'768, 49'153}) {
    const Problem problem =
        random_problem({length}, length % 2 == 0 ? Extras::common : Extras::none);
    const Layout layout = length % 2 == 0 ? right : shifted;
    for (const std::string_view forced : {"registers", "scratch"}) {
      EXPECT_TRUE(chooses(problem, any_schedule, {layout}, forced));
    }
  }
}

TEST_P(RowChoice, StreamsARowThatTheForcedScheduleCannotHold) {
  const Problem problem = random_problem({140'000}, Extras::none);
  for (const std::string_view forced : {"spans", "registers", "scratch"}) {
    EXPECT_TRUE(chooses(problem, "online", {right}, forced));
  }
}

}  // namespace
}  // namespace quern::test
