// The merge of attention over separate keys.
#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>

#include "tests/cases/attention.hpp"
#include "tests/cases/merge.hpp"
#include "tests/harness/fixtures.hpp"

namespace quern::test {
namespace {

using MergeAttention = VariantTest;
QUERN_TEST_VARIANTS(MergeAttention, "rows");

TEST_P(MergeAttention, GivesTheAttentionOverAllKeys) {
  const Values q = uniform({2, 5, 8}, 2);
  const Values k = uniform({2, 30, 8}, 2);
  const Values v = uniform({2, 30, 8});
  Values outs{{3, 2, 5, 8}, {}};
  Values lses{{3, 2, 5}, {}};
  for (const auto& [first, end] : std::vector{std::pair<Index, Index>{0, 7}, {7, 7}, {7, 30}}) {
    const Values mask = tabulated(
        {30}, [low = first, high = end](const Dims& i) { return low <= i[0] && i[0] < high; });
    const Problem part = attention_problem(type(), q, k, v, {.mask = mask, .lse = true});
    std::ranges::copy(part.outputs[0].exact.elements, std::back_inserter(outs.elements));
    std::ranges::copy(part.outputs[1].exact.elements, std::back_inserter(lses.elements));
  }
  Problem problem = merge_problem(type(), outs, lses, {.lse = true, .wide_parts = true});
  problem.outputs = attention_problem(type(), q, k, v, {.lse = true}).outputs;
  EXPECT_TRUE(solves(problem, schedule()));
}

TEST_P(MergeAttention, TakesAnyNumberOfParts) {
  for (const Index parts : around({1, 4, 8, 16, 64, 128, 512, 1200})) {
    ASSERT_TRUE(solves(random_merge(type(), {parts, 3, 9}, {.lse = true}), schedule()));
  }
}

TEST_P(MergeAttention, GivesZeroForNoParts) {
  const Problem problem = random_merge(type(), {0, 3, 9}, {.lse = true});
  EXPECT_EQ(problem.outputs[1].exact.elements, filled({3}, -infinity).elements);
  EXPECT_TRUE(solves(with_answer(problem, rows_of({0, 0, 0}, 9)), schedule()));
}

TEST_P(MergeAttention, HandlesRowsAndDimensionsAroundEveryEdge) {
  for (const bool wide : {false, true}) {
    if (wide && size_of(type()) != 2) continue;
    const MergeSetup setup{.lse = true, .wide_parts = wide};
    for (const Index size : around({2, 4, 8, 32, 256, 1024})) {
      for (const Layout& layout : {padded, shifted}) {
        ASSERT_TRUE(solves(random_merge(type(), {3, 2, size}, setup), schedule(), {layout}));
      }
      ASSERT_TRUE(solves(random_merge(type(), {5, size, 3}, setup), schedule()));
    }
  }
}

TEST_P(MergeAttention, TakesAnyRank) {
  for (const Dims& extents :
       {Dims{3, 9}, Dims{3, 1, 1}, Dims{3, 2, 4, 5, 8}, Dims{2, 2, 3, 1, 2, 2, 2, 5}}) {
    const Problem problem = random_merge(type(), extents, {.lse = true});
    for (const Layout& layout : {right, left, strided, reversed}) {
      ASSERT_TRUE(solves(problem, schedule(), {layout}));
    }
  }
}

TEST_P(MergeAttention, MixesLayoutsFreely) {
  const Problem problem = random_merge(type(), {3, 2, 2, 3, 11}, {.lse = true});
  const auto layout = [](std::size_t i) { return all_layouts[i % all_layouts.size()]; };
  for (std::size_t i = 0; i < all_layouts.size(); ++i) {
    for (std::size_t j = 0; j < all_layouts.size(); ++j) {
      ASSERT_TRUE(
          solves(problem, schedule(), {layout(i), layout(j), layout(i + j), layout(i + 2 * j)}));
    }
  }
}

TEST_P(MergeAttention, ReadsThroughZeroStrides) {
  for (const Dims& distinct : {Dims{1, 1}, Dims{1, 5}, Dims{4, 1}}) {
    const Values outs = expanded(uniform({distinct[1] == 1 ? 1 : 4, 1, 8}), {4, 5, 8});
    EXPECT_TRUE(solves(merge_problem(type(), outs, expanded(uniform(distinct), {4, 5})), schedule(),
                       {broadcast, broadcast, right}));
  }
}

TEST_P(MergeAttention, IgnoresWhateverAnEmptyPartHolds) {
  for (const double junk : {not_a_number, infinity, -infinity}) {
    // Row `r` has part `17 r` alone, and the last row has none.
    Values outs = filled({40, 4, 9}, junk);
    Values lses = filled({40, 4}, -infinity);
    for (Index row = 0; row < 3; ++row) {
      std::fill_n(&outs.at({17 * row, row, 0}), 9, double(row + 1));
      lses.at({17 * row, row}) = -1000;
    }
    const Problem problem = merge_problem(type(), outs, lses, {.lse = true});
    EXPECT_EQ(problem.outputs[1].exact.elements,
              (std::vector<double>{-1000, -1000, -1000, -infinity}));
    EXPECT_TRUE(solves(with_answer(problem, rows_of({1, 2, 3, 0}, 9)), schedule()));
  }
}

TEST_P(MergeAttention, SurvivesLogarithmsFarBeyondTheRangeOfExp) {
  constexpr double most = std::numeric_limits<float>::max();
  const Values outs{{2, 4, 1}, {1, 1, 1, 1, 3, 3, 3, 3}};
  const Values lses{{2, 4}, {2000, -most, most, -most, 2000, -most, -most, -2000}};
  EXPECT_TRUE(solves(with_answer(merge_problem(type(), outs, lses, {.lse = true}), {2, 2, 1, 3}),
                     schedule()));
}

TEST_P(MergeAttention, ConfinesNanToItsRowOrItsElement) {
  Values outs = uniform({20, 5, 9});
  Values lses = uniform({20, 5});
  lses.at({19, 0}) = not_a_number;
  lses.at({0, 2}) = infinity;
  outs.at({7, 3, 8}) = not_a_number;
  const Problem problem = merge_problem(type(), outs, lses, {.lse = true});
  EXPECT_EQ(std::ranges::count_if(problem.output().exact.elements,
                                  [](double x) { return std::isnan(x); }),
            2 * 9 + 1);
  EXPECT_TRUE(solves(problem, schedule()));
}

TEST_P(MergeAttention, AcceptsEmptyOutputs) {
  EXPECT_TRUE(solves(random_merge(type(), {3, 0, 8}, {.lse = true}), schedule()));
  EXPECT_TRUE(solves(random_merge(type(), {0, 2, 0, 8}, {.lse = true}), schedule()));
}

}  // namespace
}  // namespace quern::test
