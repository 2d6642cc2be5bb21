// Attention on random data, against the reference.
#include "tests/cases/attention.hpp"

#include <array>

#include "tests/harness/fixtures.hpp"

namespace quern::test {
namespace {

class Attention : public VariantTest {
 protected:
  /// Short tiles leave large dimensions to the other tiles. The first few of those show that.
  static bool is_worth_trying(Index dim) { return schedule() != "short_tiles" || dim <= 80; }
};
QUERN_TEST_VARIANTS_OF(Attention, attention_schedules);

TEST_P(Attention, HandlesLengthsAroundEveryTileEdge) {
  QUERN_SLOW(sweep());
  for (const Index dim : {8, 40, 72, 136, 264}) {  // each class of dimensions has its own tiles
    if (!is_worth_trying(dim)) continue;
    const std::vector<Index> lengths =
        needs_hopper(schedule())
            ? around({2, 16, 64, 80, 96, 112, 128, 144, 160, 176, 192, 256, 352, 384})
            : around({2, 16, 32, 64, 128, 256});
    for (const Index length : lengths) {
      ASSERT_TRUE(solves(random_head(type(), length, 5, dim), schedule()));
      ASSERT_TRUE(solves(random_head(type(), 3, length, dim), schedule()));
    }
  }
}

TEST_P(Attention, HandlesDimensionsAroundEveryClass) {
  QUERN_SLOW(sweep());
  std::vector<Index> dims = around({2, 4, 8, 16, 32, 64, 96, 128, 192, 256, 512, 768});
  dims.insert(dims.end(), {72, 80, 1023, 1024});
  for (const Index dim : dims) {
    if (!is_worth_trying(dim)) continue;
    const Problem problem = random_head(type(), 9, 35, dim);
    for (const Layout& layout : {padded, shifted, padded_columns}) {
      ASSERT_TRUE(solves(problem, schedule(), {layout}));
    }
  }
}

TEST_P(Attention, HandlesAValueDimensionOtherThanTheKeys) {
  QUERN_SLOW(sweep());
  const std::array<Index, 7> dims = {1, 24, 64, 100, 192, 300, 1024};
  for (const Index dim : dims) {
    for (const Index value_dim : dims) {
      ASSERT_TRUE(solves(random_attention(type(), {5, dim}, {19, dim}, {19, value_dim}), schedule(),
                         {padded}));
    }
  }
}

TEST_P(Attention, HandlesSeveralWholeTilesInEveryClass) {
  QUERN_SLOW(sweep());
  for (const Index dim : {32, 64, 128, 256, 320}) {
    if (!is_worth_trying(dim)) continue;
    const Index length = dim <= 128 ? 260 : 132;
    const Causal causal = dim == 64 ? Causal::none : Causal::bottom_right;
    EXPECT_TRUE(solves(random_head(type(), 130, length, dim, {.causal = causal}), schedule()));
  }
}

TEST_P(Attention, PutsTheDiagonalAnywhereInATile) {
  QUERN_SLOW(sweep());
  const std::array<Index, 9> lengths = {1, 15, 17, 32, 63, 64, 65, 129, 200};
  for (const Causal causal : {Causal::top_left, Causal::bottom_right}) {
    for (const Index queries : lengths) {
      for (const Index keys : lengths) {
        ASSERT_TRUE(solves(random_head(type(), queries, keys, 4, {.causal = causal}), schedule()));
      }
    }
  }
}

TEST_P(Attention, StaysAccurateOverManyKeys) {
  EXPECT_TRUE(solves(random_head(type(), 2, 8195, 16), schedule()));
}

TEST_P(Attention, TakesAnyFiniteScale) {
  for (const double scale : {0.0, -0.0, 1e-30, -0.3, 1.0, 6.0, -6.0}) {
    for (const Causal causal : causalities) {
      ASSERT_TRUE(
          solves(random_head(type(), 19, 70, 8, {.scale = scale, .causal = causal}), schedule()));
    }
  }
}

TEST_P(Attention, SharesKeyHeadsAmongGroups) {
  QUERN_SLOW(sweep());
  for (const Index key_heads : {1, 2, 3, 6}) {
    for (const Index queries : {1, 19}) {
      for (const Causal causal : causalities) {
        const Dims keys{2, key_heads, 21, 8};
        const Problem problem =
            random_attention(type(), {2, 6, queries, 8}, keys, keys, {.causal = causal});
        ASSERT_TRUE(solves(problem, schedule(), {right}));
        ASSERT_TRUE(solves(problem, schedule(), {heads_inner}));
      }
    }
  }
}

TEST_P(Attention, AlignsRanksAtTheRightAndBroadcastsBatches) {
  struct Shapes {
    Dims q, k, v;
  };
  for (const Shapes& shapes : std::vector<Shapes>{{{8}, {21, 8}, {21, 5}},
                                                  {{4, 3, 8}, {4, 21, 8}, {4, 21, 5}},
                                                  {{4, 3, 8}, {21, 8}, {21, 5}},
                                                  {{2, 4, 3, 8}, {21, 8}, {21, 5}},
                                                  {{2, 4, 3, 8}, {2, 21, 8}, {2, 21, 5}},
                                                  {{3, 4, 3, 8}, {1, 2, 21, 8}, {1, 2, 21, 5}},
                                                  {{3, 4, 3, 8}, {3, 2, 21, 8}, {2, 21, 5}},
                                                  {{1, 4, 3, 8}, {3, 2, 21, 8}, {3, 2, 21, 5}},
                                                  {{4, 3, 8}, {3, 4, 21, 8}, {3, 4, 21, 5}}}) {
    const Problem problem = random_attention(type(), shapes.q, shapes.k, shapes.v);
    for (const Layout& layout : {right, left, strided, reversed}) {
      ASSERT_TRUE(solves(problem, schedule(), {layout}));
    }
  }
}

TEST_P(Attention, MixesLayoutsFreely) {
  QUERN_SLOW(sweep());
  const Problem problem = random_attention(type(), {2, 2, 9, 20}, {2, 2, 19, 20}, {2, 2, 19, 11},
                                           {.causal = Causal::bottom_right});
  const auto layout = [](std::size_t i) { return all_layouts[i % all_layouts.size()]; };
  for (std::size_t i = 0; i < all_layouts.size(); ++i) {
    for (std::size_t j = 0; j < all_layouts.size(); ++j) {
      // As the count of layouts is prime, any two arguments meet in every pair of them.
      ASSERT_TRUE(
          solves(problem, schedule(), {layout(i), layout(j), layout(i + j), layout(i + 2 * j)}));
    }
  }
}

TEST_P(Attention, HandlesSeveralTilesInEveryLayout) {
  QUERN_SLOW(sweep());
  const Problem problem = random_attention(type(), {2, 131, 24}, {2, 140, 24}, {2, 140, 24});
  for (const Layout& layout : all_layouts) ASSERT_TRUE(solves(problem, schedule(), {layout}));
}

TEST_P(Attention, ReadsThroughZeroStrides) {
  const Dims extents{2, 19, 12};
  for (const Dims& distinct : {Dims{1, 1, 1}, Dims{1, 19, 12}, Dims{2, 1, 12}, Dims{2, 19, 1}}) {
    const auto input = [&] { return expanded(uniform(distinct), extents); };
    EXPECT_TRUE(solves(attention_problem(type(), input(), input(), input()), schedule(),
                       {broadcast, broadcast, broadcast, right}));
  }
}

TEST_P(Attention, AcceptsEmptyOutputs) {
  EXPECT_TRUE(solves(random_head(type(), 0, 5, 8), schedule()));
  EXPECT_TRUE(solves(random_head(type(), 0, 0, 8), schedule()));
  const Dims no_batches{0, 2, 3, 8};
  EXPECT_TRUE(solves(random_attention(type(), no_batches, no_batches, no_batches), schedule()));
  const Dims no_heads{2, 0, 3, 8};
  EXPECT_TRUE(solves(random_attention(type(), no_heads, no_heads, no_heads), schedule()));
}

using AttentionGroups = VariantTest;
QUERN_TEST_VARIANTS(AttentionGroups, "groups", "split");

TEST_P(AttentionGroups, HaveHeadsThatEndAnywhereInATile) {
  for (const Index queries : {1, 2, 3, 5, 16, 17}) {
    for (const Index heads : {1, 7, 17}) {
      const Dims keys{2, 70, 8};
      const AttentionSetup setup{
          .causal = Causal::bottom_right, .window = {.left = 33}, .lse = true};
      const Dims q{2 * heads, queries, 8};
      ASSERT_TRUE(solves(random_attention(type(), q, keys, keys,
                                          with_general_options(setup, {2 * heads, queries, 70})),
                         schedule(), {heads_inner}));
    }
  }
}

TEST_P(AttentionGroups, ShareOutVeryUnequalLengths) {
  for (const Index sequences : {1, 2, 33, 130}) {
    Values lengths = tabulated({sequences}, [](const Dims&) {
      return double(std::max<Index>(random_integer(-9, 40), 0));
    });
    lengths.elements[sequences / 2] = 1500;
    const Dims keys{2, 1500, 4};
    ASSERT_TRUE(solves(random_attention(type(), {sequences, 4, 1, 4}, keys, keys,
                                        {.kv_lengths = lengths, .lse = true}),
                       schedule()));
  }
}

using AttentionChoice = VariantTest;
QUERN_TEST_VARIANTS(AttentionChoice, any_schedule);

TEST_P(AttentionChoice, FollowsTheLengths) {
  const Dims batches{70, 2, 10, 16};
  EXPECT_TRUE(chooses(random_attention(type(), batches, batches, batches),
                      has_schedule("short_tiles") ? "short_tiles" : "tiles", {right}));
  const bool has_warpgroups = has_schedule("warpgroups") && holds_type("warpgroups", type());
  const std::string_view tiles = prefers_pairs(type()) ? "pairs" : "tiles";
  EXPECT_TRUE(
      chooses(random_head(type(), 130, 260, 16), has_warpgroups ? "warpgroups" : tiles, {right}));
}

TEST_P(AttentionChoice, GivesFewQueriesOneLaunchUnlessTheKeysAreMany) {
  for (const Index queries : {1, 16}) {
    const Dims few{2, 40, 8};
    EXPECT_TRUE(chooses(random_attention(type(), {8, queries, 8}, few, few), "groups", {right}));
    EXPECT_TRUE(chooses(random_head(type(), queries, 9000, 8),
                        runs_gpu_kernels() ? "split" : any_schedule, {right}));
  }
}

TEST_P(AttentionChoice, RepacksALargeLayoutLeftForAGpu) {
  const Dims extents{2, 2, 260, 8};
  const Problem problem = random_attention(type(), extents, extents, extents);
  EXPECT_TRUE(repacks(problem, runs_gpu_kernels() ? 4 : 0, {left}));
  EXPECT_TRUE(repacks(problem, 0, {heads_inner}));
}

}  // namespace
}  // namespace quern::test
