// The rotary position embedding.

#include "tests/cases/rope.hpp"

#include "tests/harness/fixtures.hpp"

namespace quern::test {
namespace {

class Rope : public VariantTest {
 protected:
  static bool interleaved() { return schedule() == "neighbours"; }
};
QUERN_TEST_VARIANTS(Rope, "partners", "neighbours");

TEST_P(Rope, KeepsItsAnglesAtFarPositions) {
  Values x = filled({8}, 0);
  std::vector<double> answer(8);
  const double turned[][2] = {
      {-0.817983, -0.575242}, {0.930343, 0.366690}, {-0.786384, -0.617738}, {0.640312, -0.768115}};
  for (int pair = 0; pair < 4; ++pair) {
    const int first = interleaved() ? 2 * pair : pair;
    x.elements[first] = 1;
    answer[first] = turned[pair][0];
    answer[first + (interleaved() ? 1 : 4)] = turned[pair][1];
  }
  const Problem problem =
      rope_problem(type(), x, filled(Dims(), 131'071), {.interleaved = interleaved()});
  EXPECT_TRUE(solves(with_answer(problem, answer, 1e-6), any_schedule));
}

TEST_P(Rope, ChangesNothingAtPositionZero) {
  const Values x = rounded(uniform({3, 64}), type());
  Problem problem = rope_problem(type(), x, filled({3}, 0), {.interleaved = interleaved()});
  problem.output().slack = filled(x.extents, 0);
  EXPECT_TRUE(solves(with_answer(problem, x.elements), schedule()));
}

TEST_P(Rope, SharesAnglesAmongHeadsWhereverThoseLie) {
  const RopeSetup setup{.interleaved = interleaved()};
  const Index tokens = is_emulated() ? 70 : 700;
  for (const Index heads : {7, 12}) {
    const Problem inner = rope_problem(type(), uniform({tokens, heads, 32}),
                                       random_indices({tokens, 1}, 9000), setup);
    EXPECT_TRUE(solves(inner, schedule()));
    EXPECT_TRUE(solves(in_place(inner), any_schedule, {left}));
    const Problem outer = rope_problem(type(), uniform({2, heads, tokens, 16}),
                                       random_indices({tokens}, 9000), setup);
    EXPECT_TRUE(solves(in_place(outer), schedule()));
    EXPECT_TRUE(solves(outer, any_schedule, {left}));
  }
}

TEST_P(Rope, SharesAnglesAmongHeadsThatAreNotAligned) {
  const Index tokens = is_emulated() ? 171 : 2731;
  const Problem problem =
      rope_problem(type(), uniform({3, tokens, 19, 16}), random_indices({tokens, 1}, 9000),
                   {.interleaved = interleaved()});
  EXPECT_TRUE(solves(problem, any_schedule, {left}));
}

TEST_P(Rope, TakesEveryLayoutAndDimension) {
  for (const Index dim : {2, 6, 40, 2400}) {
    const Problem problem = rope_problem(type(), uniform({3, 2, dim}), random_indices({3, 2}, 100),
                                         {.interleaved = interleaved()});
    for (const Layout& layout : all_layouts) EXPECT_TRUE(solves(problem, any_schedule, {layout}));
  }
}

TEST_P(Rope, TurnsOnlyAsManyPairsAsThereAreFrequencies) {
  for (const Index pairs : {0, 1, 16, 37}) {
    for (const ElementType real : {ElementType::float32, ElementType::float64}) {
      const Problem problem = rope_problem(
          type(), uniform({5, 3, 75}), random_indices({5, 1}, 100'000),
          {.interleaved = interleaved(), .frequencies = uniform({pairs}), .frequency_type = real});
      EXPECT_TRUE(solves(problem, any_schedule, {padded}));
      if (pairs > 0) {
        EXPECT_TRUE(solves(in_place(problem), any_schedule, {left}));
      }
    }
  }
}

}  // namespace
}  // namespace quern::test
