// Attention over a paged cache.
#include <algorithm>
#include <cmath>

#include "tests/cases/attention.hpp"
#include "tests/harness/fixtures.hpp"

namespace quern::test {
namespace {

class AttentionPaged : public VariantTest {
 protected:
  static Problem random_problem(const PagedCache& cache, Index heads, Index queries,
                                AttentionSetup setup = {}) {
    setup.lse = true;
    const Dims q{cache.table.extents[0], heads, queries, cache.k.extents[3]};
    return paged_problem(type(), uniform(q, 2), cache, setup);
  }

  /// Whether it is solved, and the answer is all NaN for those sequences and all finite otherwise.
  static testing::AssertionResult spoils(const Problem& problem, const std::vector<Index>& bad) {
    const Values& exact = problem.output().exact;
    for (Index i = 0; i < exact.size(); ++i) {
      const Index sequence = index_of(i, exact.extents)[0];
      if (std::isnan(exact.elements[i]) != (std::ranges::count(bad, sequence) > 0)) {
        return testing::AssertionFailure() << "the reference is wrong in sequence " << sequence;
      }
    }
    return solves(problem, schedule());
  }
};
QUERN_TEST_VARIANTS_OF(AttentionPaged, paged_schedules);

TEST_P(AttentionPaged, TakesMoreSequencesThanAGridDimensionHolds) {
  QUERN_SLOW(tag::many_tasks);
  const PagedCache cache = random_cache(std::vector<double>(66'000, 3), 2, 1, 1);
  EXPECT_TRUE(solves(random_problem(cache, 1, 1), schedule()));
}

TEST_P(AttentionPaged, LeavesTheRestOfALastPageWithoutEffect) {
  const Values v{{1, 1, 13, 8}, numbered_rows(13, 8).elements};
  const Problem problem =
      paged_problem(type(), filled({1, 1, 1, 8}, 0), paged(uniform(v.extents), v, {13}, 4));
  EXPECT_TRUE(solves(with_answer(problem, rows_of({6}, 8)), schedule()));
}

TEST_P(AttentionPaged, TakesAnyPageSize) {
  for (const Index slots : {1, 2, 3, 4, 16, 17, 64, 100, 256}) {
    const Problem problem = random_problem(random_cache({201, 0, 1, 100, 64}, slots, 2), 4, 1);
    ASSERT_TRUE(spoils(problem, {})) << "in pages of " << slots;
  }
}

TEST_P(AttentionPaged, EndsAroundEveryEdgeOfATileOrAPage) {
  std::vector<double> lengths;
  for (const Index length : around({1, 16, 32, 48, 64, 96, 128})) lengths.push_back(double(length));
  for (const Index slots : {3, 16}) {
    EXPECT_TRUE(spoils(random_problem(random_cache(lengths, slots), 2, 1), {}));
  }
}

TEST_P(AttentionPaged, SharesOutVeryUnequalLengths) {
  for (const Index place : {0, 35, 69}) {
    std::vector<double> lengths(70);
    std::ranges::generate(lengths,
                          [] { return double(std::max<Index>(random_integer(-9, 9), 0)); });
    lengths[place] = 1500;
    ASSERT_TRUE(spoils(random_problem(random_cache(lengths, 16, 1, 4), 2, 1), {}));
  }
}

TEST_P(AttentionPaged, TakesAnyNumberOfQueriesAndGroupedHeads) {
  for (const auto& [heads, queries] :
       std::vector{std::pair{2, 2}, {2, 16}, {2, 17}, {8, 3}, {6, 16}, {40, 1}, {2, 70}}) {
    for (const Causal causal : causalities) {
      ASSERT_TRUE(
          solves(random_problem(random_cache({75, 5}, 4, 2), heads, queries, {.causal = causal}),
                 schedule()));
    }
  }
}

TEST_P(AttentionPaged, HandlesEveryClassOfDimensions) {
  for (const auto& [dim, value_dim] : std::vector{
           std::pair{1, 1}, {33, 64}, {72, 72}, {128, 128}, {256, 24}, {24, 264}, {1024, 1024}}) {
    const Values k = uniform({2, 1, 37, dim}, 2);
    const PagedCache cache = paged(k, uniform({2, 1, 37, value_dim}), {37, 3}, 5);
    for (const Index heads : {2, 18}) {
      if (heads > 2 && dim > 256) continue;
      ASSERT_TRUE(solves(random_problem(cache, heads, 1), schedule()));
    }
  }
}

TEST_P(AttentionPaged, TakesEveryLayoutAndTypeOfIntegers) {
  PagedCache cache = random_cache({37, 9}, 6, 2, 24);
  for (const bool wide_table : {false, true}) {
    cache.table_type = wide_table ? ElementType::int64 : ElementType::int32;
    const Problem problem = random_problem(
        cache, 4, 3, {.length_type = wide_table ? ElementType::int32 : ElementType::int64});
    for (const Layout& layout : all_layouts) ASSERT_TRUE(solves(problem, schedule(), {layout}));
    ASSERT_TRUE(solves(problem, schedule(), {right, heads_inner, shifted, left, right}));
  }
}

TEST_P(AttentionPaged, LetsSequencesShareAndRepeatPages) {
  const PagedCache cache{uniform({4, 2, 16, 8}, 2),
                         uniform({4, 2, 16, 8}),
                         {{3, 4}, {2, 0, 1, 3, 2, 0, 3, -1, 1, 1, 1, 1}},
                         {{3}, {64, 35, 50}}};
  EXPECT_TRUE(spoils(random_problem(cache, 4, 2), {}));
}

TEST_P(AttentionPaged, BroadcastsBatchesAndLeavesThemOut) {
  const PagedCache two = random_cache({40, 40}, 4, 2);
  PagedCache one = random_cache({40}, 4, 2);
  const auto solves_for = [](const Dims& q, const PagedCache& cache) {
    return solves(paged_problem(type(), uniform(q, 2), cache, {.lse = true}), schedule());
  };
  EXPECT_TRUE(solves_for({1, 4, 3, 8}, two));
  EXPECT_TRUE(solves_for({4, 3, 8}, two));
  EXPECT_TRUE(solves_for({3, 4, 3, 8}, one));
  one.table.extents = {10};
  one.lengths = filled(Dims(), 33);
  EXPECT_TRUE(solves_for({4, 3, 8}, one));
  one.lengths = {{3}, {40, 0, 7}};
  EXPECT_TRUE(solves_for({3, 4, 3, 8}, one));
  EXPECT_TRUE(solves_for({3, 8}, random_cache({40}, 4)));
}

TEST_P(AttentionPaged, GivesWhatAContiguousCacheGivesWithEveryOption) {
  const std::vector<double> lengths = {150, 0, 67};
  const Values q = uniform({3, 4, 5, 8}, 2);
  const Values k = uniform({3, 2, 150, 8}, 2);
  const Values v = uniform({3, 2, 150, 8});
  const AttentionSetup window{.causal = Causal::bottom_right, .window = {.left = 41}};
  for (AttentionSetup setup :
       {window, with_general_options(window, {3, 4, 5, 150}),
        with_general_options({.scale = -0.2, .window = {20, 1}, .wide_bias = true}, {4, 1, 150}),
        AttentionSetup{.causal = Causal::top_left, .precision = Precision::tf32}}) {
    const Problem problem = paged_problem(type(), q, paged(k, v, lengths, 3), setup);
    setup.kv_lengths = Values{{3}, lengths};
    const Problem dense = attention_problem(type(), q, k, v, setup);
    ASSERT_TRUE(solves(with_answer(problem, dense.output().exact.elements), schedule()));
  }
}

TEST_P(AttentionPaged, PageThatIsBadSpoilsItsSequenceAlone) {
  PagedCache cache = random_cache(std::vector<double>(7, 130), 4, 2);
  cache.table_type = ElementType::int64;
  cache.table.at({0, 0}) = -1;
  cache.table.at({2, 32}) = static_cast<double>(cache.k.extents[0]);
  cache.table.at({3, 16}) = 0x1p32;
  cache.table.at({5, 7}) = -0x1p63;
  // Even where no query sees its keys.
  for (const AttentionSetup& setup :
       {AttentionSetup{}, AttentionSetup{.window = {.left = 3}},
        AttentionSetup{.causal = Causal::top_left}, AttentionSetup{.mask = filled(Dims(), 0)}}) {
    ASSERT_TRUE(spoils(random_problem(cache, 4, 2, setup), {0, 2, 3, 5}));
  }
}

TEST_P(AttentionPaged, PageThatIsBadSpoilsEveryBlockOfAPrompt) {
  PagedCache cache = random_cache(std::vector<double>(3, 150), 4);
  cache.table.at({1, 20}) = -1;
  EXPECT_TRUE(spoils(random_problem(cache, 1, 140, {.window = {.left = 3, .right = 0}}), {1}));
}

TEST_P(AttentionPaged, LengthThatIsBadSpoilsItsSequenceAlone) {
  PagedCache cache = random_cache(std::vector<double>(6, 20), 4);
  cache.lengths.elements = {-1, 20, 21, 0x1p32 + 3, 3, -0x1p63};
  EXPECT_TRUE(
      spoils(random_problem(cache, 2, 3, {.length_type = ElementType::int64}), {0, 2, 3, 5}));
}

TEST_P(AttentionPaged, HasRoomForNoKeyWithoutPagesSlotsOrEntries) {
  for (const Dims& sizes : {Dims{0, 4, 3}, Dims{5, 0, 3}, Dims{5, 4, 0}}) {
    const Values pool = uniform({sizes[0], 1, sizes[1], 8});
    const PagedCache cache{pool, pool, filled({2, sizes[2]}, 0), {{2}, {0, 1}}};
    const Dims scores{2, 2, 3, sizes[1] * sizes[2]};
    ASSERT_TRUE(spoils(random_problem(cache, 2, 3), {1}));
    ASSERT_TRUE(spoils(random_problem(cache, 2, 3, with_general_options({}, scores)), {1}));
  }
}

TEST_P(AttentionPaged, AcceptsEmptyOutputs) {
  PagedCache cache = random_cache({5, 9}, 4);
  EXPECT_TRUE(solves(random_problem(cache, 2, 0), schedule()));
  EXPECT_TRUE(solves(random_problem(cache, 0, 1), schedule()));
  cache.table = filled({0, 3}, 0);
  cache.lengths = filled({0}, 0);
  EXPECT_TRUE(solves(random_problem(cache, 2, 1), schedule()));
}

using PagedChoice = VariantTest;
QUERN_TEST_VARIANTS(PagedChoice, any_schedule);

TEST_P(PagedChoice, TakesOneLaunchForASmallCache) {
  EXPECT_TRUE(chooses(paged_problem(type(), uniform({2, 4, 1, 8}), random_cache({20, 3}, 4)),
                      "groups", {right}));
}

TEST_P(PagedChoice, SplitsALongCacheOnAGpu) {
  const Problem problem = paged_problem(type(), uniform({1, 4, 1, 8}), random_cache({9000}, 16));
  EXPECT_TRUE(chooses(problem, runs_gpu_kernels() ? "split" : any_schedule, {right}));
}

}  // namespace
}  // namespace quern::test
