// Attention's options. Those that every kernel takes run both alone and beside the rare ones.
#include <algorithm>
#include <cstdint>
#include <limits>

#include "tests/cases/attention.hpp"
#include "tests/cases/rows.hpp"
#include "tests/harness/fixtures.hpp"

namespace quern::test {
namespace {

class AttentionOption : public VariantTest {
 protected:
  /// With `setup` as it is, and then with the rare options too.
  static testing::AssertionResult solves_in_both_kernels(const Values& q, const Values& k,
                                                         const Values& v,
                                                         const AttentionSetup& setup) {
    const Dims scores{q.ref().extent(-2), k.ref().extent(-2)};
    const testing::AssertionResult common =
        solves(attention_problem(type(), q, k, v, setup), schedule());
    if (!common) return common;
    return solves(attention_problem(type(), q, k, v, with_general_options(setup, scores)),
                  schedule());
  }

  static testing::AssertionResult head_solves_in_both_kernels(Index queries, Index keys,
                                                              const AttentionSetup& setup) {
    return solves_in_both_kernels(uniform({queries, 8}, 2), uniform({keys, 8}, 2),
                                  uniform({keys, 8}), setup);
  }

  static Problem grouped(const AttentionSetup& setup) {
    return random_attention(type(), {2, 4, 19, 8}, {2, 2, 70, 8}, {2, 2, 70, 8}, setup);
  }
};
QUERN_TEST_VARIANTS_OF(AttentionOption, attention_schedules);

/// `[sequences, 1, keys, dim]`, with NaN beyond each length.
Values cache_of(const std::vector<double>& lengths, Index keys, Index dim, double magnitude) {
  const Values beyond = tabulated({lengths.size(), 1, keys, 1}, [&](const Dims& i) {
    return double(i[2]) < lengths[i[0]] ? 0 : not_a_number;
  });
  return combined(uniform({lengths.size(), 1, keys, dim}, magnitude), beyond, std::plus<>());
}

TEST_P(AttentionOption, WindowHasItsEdgesAnywhereInATile) {
  QUERN_SLOW(sweep());
  constexpr auto all = std::nullopt;
  for (const Window& window :
       std::vector<Window>{{0, 0}, {1, all}, {all, 1}, {15, 16}, {17, 0}, {64, 63}, {129, 3}}) {
    ASSERT_TRUE(head_solves_in_both_kernels(135, 210, {.window = window, .lse = true}));
  }
}

TEST_P(AttentionOption, WindowAlignsAsCausalityDoes) {
  QUERN_SLOW(sweep());
  for (const Causal causal : causalities) {
    const AttentionSetup setup{.causal = causal, .window = {20, 5}, .lse = true};
    ASSERT_TRUE(head_solves_in_both_kernels(19, 400, setup));
    ASSERT_TRUE(head_solves_in_both_kernels(260, 19, setup));
  }
}

TEST_P(AttentionOption, WindowOfAnySizeDoesNotOverflow) {
  for (const Index side :
       {Index{1} << 31, (Index{1} << 32) + 1, std::numeric_limits<Index>::max()}) {
    ASSERT_TRUE(head_solves_in_both_kernels(35, 19, {.window = {side, side}}));
  }
}

TEST_P(AttentionOption, WindowSkipsTheTilesThatItHides) {
  QUERN_SLOW(sweep());
  // Any other implementation would multiply the values that are not finite by zero.
  Values v = uniform({2000, 8});
  std::fill(v.elements.begin(), v.elements.begin() + 1500 * 8, not_a_number);
  EXPECT_TRUE(
      solves_in_both_kernels(uniform({19, 8}), uniform({2000, 8}), v, {.window = {.left = 30}}));
  std::ranges::reverse(v.elements);
  EXPECT_TRUE(solves_in_both_kernels(uniform({19, 8}), uniform({2000, 8}), v,
                                     {.causal = Causal::top_left}));
}

TEST_P(AttentionOption, LengthsHideWhatLiesBeyondThem) {
  const std::vector<double> lengths = {0, 1, 15, 16, 65, 128, 177, 200};
  const Values q = uniform({lengths.size(), 2, 3, 8}, 2);
  const Values k = cache_of(lengths, 200, 8, 2);
  const Values v = cache_of(lengths, 200, 8, 1);
  for (const Causal causal : causalities) {
    const bool is_plain = causal == Causal::none;
    ASSERT_TRUE(solves_in_both_kernels(
        q, k, v,
        {.causal = causal,
         .window = {.left = causal == Causal::bottom_right ? 70 : 200},
         .kv_lengths = Values{{lengths.size()}, lengths},
         .lse = true,
         .length_type = is_plain ? ElementType::int64 : ElementType::int32}));
  }
}

TEST_P(AttentionOption, LengthsLeaveUnusedSlotsOfASmallCacheWithoutEffect) {
  const std::vector<double> lengths = {1, 3};
  const Values v{{2, 1, 3, 1}, {5, not_a_number, not_a_number, 1, 2, 6}};
  const Problem problem =
      attention_problem(type(), filled({2, 1, 1, 4}, 0), cache_of(lengths, 3, 4, 1), v,
                        {.kv_lengths = Values{{2}, lengths}});
  for (const Layout& layout : {right, padded, reversed}) {
    EXPECT_TRUE(solves(with_answer(problem, {5, 3}), schedule(), {layout}));
  }
}

TEST_P(AttentionOption, LengthsBroadcastAndSoDoKeys) {
  for (const Dims& one : {Dims(), Dims{1}}) {
    EXPECT_TRUE(solves(grouped({.kv_lengths = filled(one, 33)}), schedule()));
    EXPECT_TRUE(solves(random_head(type(), 5, 70, 8, {.kv_lengths = filled(one, 33)}), schedule()));
  }
  EXPECT_TRUE(solves(random_attention(type(), {3, 2, 5, 8}, {70, 8}, {70, 8},
                                      {.kv_lengths = Values{{3}, {70, 2, 33}}}),
                     schedule()));
}

TEST_P(AttentionOption, LengthThatIsBadSpoilsItsSequenceAlone) {
  const Values lengths{{6}, {-1, 19, 20, 0x1p32 + 3, 3, -0x1p63}};
  EXPECT_TRUE(solves_in_both_kernels(uniform({6, 2, 35, 8}), uniform({6, 1, 19, 8}),
                                     uniform({6, 1, 19, 8}),
                                     {.causal = Causal::bottom_right,
                                      .kv_lengths = lengths,
                                      .lse = true,
                                      .length_type = ElementType::int64}));
  EXPECT_TRUE(solves(random_head(type(), 3, 0, 8, {.kv_lengths = filled({1}, 1), .lse = true}),
                     schedule()));
}

TEST_P(AttentionOption, LseHasEveryRankAndLayout) {
  QUERN_SLOW(sweep());
  EXPECT_TRUE(solves(random_attention(type(), {8}, {21, 8}, {21, 5}, {.lse = true}), schedule()));
  EXPECT_TRUE(
      solves(random_attention(type(), {3, 1, 8}, {21, 8}, {21, 5}, {.lse = true}), schedule()));
  const Problem problem = grouped({.lse = true});
  for (const Layout& layout : {right, left, columns, strided, reversed}) {
    ASSERT_TRUE(solves(problem, schedule(), {right, right, right, right, layout}));
  }
}

TEST_P(AttentionOption, LseIsMinusInfinityWithoutKeys) {
  for (const Causal causal : causalities) {
    ASSERT_TRUE(head_solves_in_both_kernels(19, 0, {.causal = causal, .lse = true}));
  }
  EXPECT_TRUE(solves(attention_problem(type(), filled({3, 5}, 1), filled({70, 5}, -infinity),
                                       uniform({70, 5}), {.lse = true}),
                     schedule()));
}

TEST_P(AttentionOption, LseFollowsAnyScale) {
  for (const double scale : {0.0, 1e-30, -0.3, 6.0}) {
    ASSERT_TRUE(solves(random_head(type(), 5, 70, 8, {.scale = scale, .lse = true}), schedule()));
  }
}

TEST_P(AttentionOption, SoftcapMayBeOfAnySize) {
  QUERN_SLOW(sweep());
  for (const double softcap : {1e-320, 1e-42, 0.01, 1.0, 30.0, 1e30}) {
    Values q = uniform({19, 8}, 2);
    std::fill_n(q.elements.begin(), 8, 0);
    ASSERT_TRUE(
        solves(attention_problem(type(), q, uniform({70, 8}, 2), uniform({70, 8}),
                                 {.causal = Causal::bottom_right, .softcap = softcap, .lse = true}),
               schedule()));
  }
}

TEST_P(AttentionOption, SoftcapMakesInfiniteScoresFinite) {
  Values k = uniform({35, 8});
  k.at({3, 0}) = infinity;
  k.at({34, 7}) = -infinity;
  EXPECT_TRUE(solves(
      attention_problem(type(), uniform({5, 8}), k, uniform({35, 8}), {.softcap = 2, .lse = true}),
      schedule()));
}

TEST_P(AttentionOption, BiasAndMaskBroadcastAlongAnyDimensions) {
  QUERN_SLOW(sweep());
  for (const Dims& extents :
       {Dims(), Dims{70}, Dims{19, 1}, Dims{4, 1, 70}, Dims{2, 1, 19, 70}, Dims{2, 4, 19, 70}}) {
    ASSERT_TRUE(solves(grouped({.bias = uniform(extents, 3), .lse = true}), schedule(), {padded}));
    ASSERT_TRUE(solves(grouped({.mask = random_mask(extents), .lse = true}), schedule(), {padded}));
  }
  EXPECT_TRUE(solves(
      random_attention(type(), {8}, {21, 8}, {21, 5}, with_general_options({}, {21})), schedule()));
}

TEST_P(AttentionOption, BiasAndMaskHaveEveryLayoutAndWidth) {
  QUERN_SLOW(sweep());
  const Dims scores{2, 9, 180};
  for (const bool wide : {false, true}) {
    if (wide && size_of(type()) != 2) continue;
    const Problem problem = random_attention(
        type(), {2, 9, 8}, {180, 8}, {180, 8},
        {.bias = uniform(scores, 3), .mask = random_mask(scores), .wide_bias = wide});
    for (const Layout& layout :
         {right, left, padded, shifted, odd_pitch, strided, upside_down, reversed}) {
      ASSERT_TRUE(solves(problem, schedule(), {right, right, right, layout, layout, right}));
    }
  }
}

TEST_P(AttentionOption, MaskThatHidesWholeRowsGivesThemZero) {
  const Values mask = tabulated({8, 8}, [](const Dims& i) { return i[0] < 4 && i[1] < 4 ? 1 : 0; });
  const Problem problem = attention_problem(type(), filled({8, 8}, 0), uniform({8, 8}),
                                            numbered_rows(8, 8), {.mask = mask, .lse = true});
  EXPECT_TRUE(
      solves(with_answer(problem, rows_of({1.5, 1.5, 1.5, 1.5, 0, 0, 0, 0}, 8)), schedule()));
}

TEST_P(AttentionOption, MaskHidesAnyKeyAndAnyBias) {
  for (const double junk : {not_a_number, infinity, -infinity}) {
    // The first tiles have nothing visible.
    const Values mask =
        tabulated({220}, [](const Dims& i) { return i[0] > 190 && i[0] % 3 != 0 ? 1 : 0; });
    const auto spoil = [&](double value, double visible) { return visible != 0 ? value : junk; };
    const Values k = combined(uniform({220, 8}), {{220, 1}, mask.elements}, spoil);
    ASSERT_TRUE(
        solves(attention_problem(
                   type(), uniform({5, 8}), k, uniform({220, 8}),
                   {.bias = combined(uniform({220}), mask, spoil), .mask = mask, .lse = true}),
               schedule()));
  }
}

TEST_P(AttentionOption, BiasThatIsNotFiniteStaysInItsRow) {
  Values bias = uniform({19, 70});
  std::fill_n(&bias.at({2, 0}), 70, -infinity);
  std::fill_n(&bias.at({3, 0}), 69, -infinity);
  bias.at({5, 66}) = not_a_number;
  bias.at({17, 1}) = infinity;
  EXPECT_TRUE(solves(random_head(type(), 19, 70, 8, {.bias = bias, .lse = true}), schedule()));
}

TEST_P(AttentionOption, BiasOfTheLowestFloatGivesAnAverage) {
  const Values bias = filled({70}, std::numeric_limits<float>::lowest());
  Problem problem =
      attention_problem(type(), uniform({3, 8}), uniform({70, 8}), numbered_rows(70, 8),
                        {.bias = bias, .lse = true, .wide_bias = true});
  // The bias absorbs each score whole, so its size earns no slack.
  problem.output().slack = filled({3, 8}, 4 * 34.5 * limits_of(type()).epsilon);
  EXPECT_TRUE(solves(with_answer(problem, rows_of({34.5, 34.5, 34.5}, 8)), schedule()));
}

TEST_P(AttentionOption, DropoutOfOneKeyGivesNothingOrDouble) {
  const Problem problem = attention_problem(type(), uniform({64, 1}), uniform({1, 1}),
                                            filled({1, 1}, 3), {.dropout = {.p = 0.5}});
  const std::vector<double>& exact = problem.output().exact.elements;
  const auto dropped = std::ranges::count(exact, 0);
  EXPECT_TRUE(dropped > 0 && dropped < 64 && std::ranges::count(exact, 6) == 64 - dropped);
  EXPECT_TRUE(solves(problem, schedule()));
}

TEST_P(AttentionOption, DropoutDrawsSoftmaxsMask) {
  // With the identity as values, the output is the weights. An odd length shifts each row's draws.
  constexpr Index keys = 37;
  const DropoutSetup dropout{.p = 0.4, .seed = 0xFEDC'BA98'7654'3210, .offset = 0x1p40 + 5};
  const Values identity =
      tabulated({keys, keys}, [](const Dims& i) { return i[0] == i[1] ? 1 : 0; });
  const Problem weights =
      softmax_problem(type(), filled({2, 3, 19, keys}, 0), {.dropout = dropout});
  const Problem problem = attention_problem(type(), filled({2, 3, 19, 8}, 0), uniform({keys, 8}),
                                            identity, {.dropout = dropout, .lse = true});
  EXPECT_TRUE(solves(with_answer(problem, weights.output().exact.elements), schedule()));
}

TEST_P(AttentionOption, DropoutTakesAnyProbabilityAndOffset) {
  for (const DropoutSetup& dropout :
       std::vector<DropoutSetup>{{.p = 1},
                                 {.p = 0.97},
                                 {.p = 0, .offset = 3},
                                 {.p = 0.1, .offset = -2, .offset_type = ElementType::int32}}) {
    ASSERT_TRUE(
        solves(random_head(type(), 19, 70, 8, {.dropout = dropout, .lse = true}), schedule()));
  }
}

TEST_P(AttentionOption, AllWorkTogetherInEveryClassOfDimensions) {
  QUERN_SLOW(sweep());
  for (const Index dim : {32, 64, 96, 128, 192, 256, 264}) {
    const Values k = cache_of({190, 67}, 200, dim, 2);
    ASSERT_TRUE(solves_in_both_kernels(uniform({2, 1, 19, dim}, 2), k,
                                       cache_of({190, 67}, 200, dim, 1),
                                       {.causal = Causal::bottom_right,
                                        .window = {.left = 150},
                                        .kv_lengths = Values{{2}, {190, 67}},
                                        .lse = true}));
  }
}

using AttentionRepacked = VariantTest;
QUERN_TEST_VARIANTS(AttentionRepacked, "repack");

TEST_P(AttentionRepacked, KeepsEveryOptionInPlace) {
  const AttentionSetup setup =
      with_general_options({.kv_lengths = Values{{2}, {37, 9}}, .lse = true}, {2, 4, 19, 37});
  const Problem problem =
      random_attention(type(), {2, 4, 19, 11}, {2, 2, 37, 11}, {2, 37, 5}, setup);
  for (const Layout& layout : {left, reversed}) EXPECT_TRUE(solves(problem, schedule(), {layout}));
}

}  // namespace
}  // namespace quern::test
