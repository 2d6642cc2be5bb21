// Attention over so many keys that the kernels carry their sums, and with weights so small that
// 16 bits would lose them.
#include <cmath>

#include "tests/cases/attention.hpp"
#include "tests/harness/fixtures.hpp"

namespace quern::test {
namespace {

class AttentionCarry : public VariantTest {
 protected:
  /// Enough for two carries in each half, or one beside bfloat16.
  static Index many_keys() { return size_of(type()) > 2 ? 17'000 : 70'000; }

  /// The usual slack grows with the keys, and would hide a lost stretch of them.
  static Problem tightened(Problem problem) {
    const double epsilon = limits_of(type()).epsilon;
    const double error = size_of(type()) == 2 ? epsilon : 256 * epsilon;
    Output& out = problem.output();
    out.slack = mapped(out.exact, [&](double exact) {
      return std::isfinite(exact) ? error * std::abs(exact) : 0;
    });
    return problem;
  }

  /// They rise with the key, so that each stretch shows in the mean.
  static Values rising(const Dims& extents) {
    return tabulated(extents, [&](const Dims& i) {
      return 1 + double(i[0]) / double(extents[0]) + double(i[i.size() - 1]) / 16;
    });
  }
};
QUERN_TEST_VARIANTS(AttentionCarry, "tiles", "short_tiles", "pairs", "warpgroups", "groups",
                    "split");

TEST_P(AttentionCarry, KeepsEveryStretchAsTheMaximumRises) {
  QUERN_SLOW(sweep());
  const Values q{{3, 1}, {0, 4, -4}};
  EXPECT_TRUE(solves(tightened(attention_problem(type(), q, rising({many_keys(), 1}),
                                                 rising({many_keys(), 11}), {.lse = true})),
                     schedule()));
}

TEST_P(AttentionCarry, KeepsInfinitiesAndQueriesThatSeeNothingAtFirst) {
  QUERN_SLOW(type() == ElementType::float32 ? sweep() : tag::many_steps);
  const Index keys = many_keys();
  Values v = rising({keys, 3});
  v.at({5, 1}) = infinity;
  const Values mask = tabulated({3, keys}, [&](const Dims& i) {
    return i[0] == 0 || (i[0] == 1 && i[1] >= keys - 40) ? 1. : 0.;
  });
  Problem problem =
      attention_problem(type(), filled({1, 1}, 0), filled({keys, 1}, 0), v, {.lse = true});
  EXPECT_TRUE(solves(tightened(problem), schedule()));
  problem = attention_problem(type(), filled({3, 1}, 0), filled({keys, 1}, 0), rising({keys, 3}),
                              {.mask = mask, .lse = true});
  EXPECT_TRUE(solves(tightened(problem), schedule(), {left}));
}

TEST_P(AttentionCarry, KeepsAWindowThatCrossesAPeriodsEnd) {
  QUERN_SLOW(sweep());
  Values lengths{{5}, {}};
  for (const Index end : {1 << 8, 1 << 10, 1 << 12, 1 << 14, 1 << 16})
    lengths.elements.push_back(double(std::min(end + 150, many_keys())));
  const Values keys = uniform({many_keys(), 1}, 2);
  for (const double softcap : {0., 3.}) {
    const AttentionSetup setup{
        .window = {.left = 699}, .softcap = softcap, .kv_lengths = lengths, .lse = true};
    EXPECT_TRUE(
        solves(attention_problem(type(), uniform({5, 1, 2, 1}), keys, keys, setup), schedule()));
  }
}

TEST_P(AttentionCarry, KeepsAWalkThatEndsWithAPeriod) {
  QUERN_SLOW(tag::many_steps);
  const double period = type() == ElementType::bfloat16 ? 1 << 16
                        : size_of(type()) == 2          ? 1 << 14
                                                        : 1 << 12;
  const Values keys = rising({many_keys(), 1});
  const AttentionSetup setup{.kv_lengths = Values{{3}, {period - 5, period, period + 1}},
                             .lse = true};
  EXPECT_TRUE(solves(tightened(attention_problem(type(), uniform({3, 1, 1, 1}), keys, keys, setup)),
                     schedule()));
}

using SmallWeights = AttentionCarry;
QUERN_TEST_VARIANTS(SmallWeights, "tiles", "short_tiles", "pairs", "warpgroups", "groups", "split");

TEST_P(SmallWeights, StillAddUp) {
  // In float16, exp(-10) is subnormal and exp(-17.5) rounds to zero.
  for (const auto& [score, keys] : {std::pair{10., 8192}, std::pair{17.5, 50'000}}) {
    if (keys > 8192 && type() != ElementType::float16) continue;
    Values k = filled({keys, 1}, 0);
    k.at({0, 0}) = score;
    const Problem problem = attention_problem(type(), filled({2, 1}, 1), k, filled({keys, 1}, 1));
    EXPECT_TRUE(solves(tightened(problem), schedule())) << score;
  }
}

TEST_P(SmallWeights, AndSubnormalInputsCount) {
  if (type() != ElementType::float16) GTEST_SKIP() << "other types' subnormals are far smaller";
  const Values tiny = uniform({19, 16}, 0x1p-15);
  const Values large = uniform({19, 16}, 0x1p15);
  EXPECT_TRUE(solves(attention_problem(type(), tiny, large, uniform({19, 16})), schedule()));
  EXPECT_TRUE(solves(attention_problem(type(), large, tiny, tiny), schedule()));
}

}  // namespace
}  // namespace quern::test
