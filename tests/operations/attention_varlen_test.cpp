// Attention over packed sequences.
#include <algorithm>
#include <cmath>
#include <functional>
#include <stdexcept>

#include "core/ops/attention/problem.hpp"
#include "core/runtime/enqueue.hpp"
#include "core/runtime/schedule.hpp"
#include "tests/cases/attention.hpp"
#include "tests/harness/fixtures.hpp"

namespace quern::test {
namespace {

struct HeadShape {
  Index heads = 2;
  Index key_heads = 1;
  Index dim = 8;
};

Packing packing_of(const std::vector<Index>& queries, const std::vector<Index>& keys) {
  return {offsets_for(queries), offsets_for(keys)};
}

class AttentionVarlen : public VariantTest {
 protected:
  void SetUp() override {
    if (!has_schedule("attention_varlen", schedule()))
      GTEST_SKIP() << "this space lacks the schedule";
  }

  static Problem random_problem(const Packing& packing, const AttentionSetup& setup = {},
                                HeadShape shape = {}) {
    const Dims q{static_cast<Index>(packing.queries.back()), shape.heads, shape.dim};
    const Dims k{static_cast<Index>(packing.keys.back()), shape.key_heads, shape.dim};
    return varlen_problem(type(), uniform(q, 2), uniform(k, 2), uniform(k), packing, setup);
  }

  /// With `setup` as it is, and then with the rare options too.
  static testing::AssertionResult solves_in_both_kernels(const Packing& packing,
                                                         const AttentionSetup& setup,
                                                         HeadShape shape = {}) {
    const Dims per_key{shape.heads, static_cast<Index>(packing.keys.back())};
    const testing::AssertionResult common =
        solves(random_problem(packing, setup, shape), schedule());
    if (!common) return common;
    return solves(random_problem(packing, with_general_options(setup, per_key), shape), schedule());
  }
};
QUERN_TEST_VARIANTS_OF(AttentionVarlen, attention_schedules);

TEST_P(AttentionVarlen, GivesTwoRowsAroundAnEmptySequence) {
  const Values v = tabulated({8, 3, 1}, [](const Dims& i) { return double(i[0] + 10 * i[1]); });
  const Problem problem = varlen_problem(type(), filled({2, 9, 4}, 0), uniform({8, 3, 4}), v,
                                         packing_of({1, 0, 1}, {3, 0, 5}));
  EXPECT_TRUE(solves(with_answer(problem, rows_of({1, 11, 21, 5, 15, 25}, 3)), schedule()));
}

TEST_P(AttentionVarlen, AlignsEachSequenceByItself) {
  const Packing packing = packing_of({17, 0, 129, 1, 64, 5, 0, 15}, {3, 9, 70, 200, 64, 0, 0, 17});
  for (const Causal causal : causalities) {
    ASSERT_TRUE(solves_in_both_kernels(packing, {.causal = causal, .lse = true}));
  }
  EXPECT_TRUE(solves_in_both_kernels(packing, {.window = {9, 2}, .lse = true}));
}

TEST_P(AttentionVarlen, StartsSequencesAroundEveryTileEdge) {
  for (const Index first : around({16, 64, 128, 192})) {
    ASSERT_TRUE(
        solves(random_problem(packing_of({first, 17}, {3, 5}), {}, {.heads = 1}), schedule()));
    ASSERT_TRUE(
        solves(random_problem(packing_of({3, 5}, {first, 17}), {}, {.heads = 1}), schedule()));
  }
}

TEST_P(AttentionVarlen, FindsEachOfManySequences) {
  // Most of them are empty, as a search among them is what this is about.
  for (const Index sequences : {2, 33, 34, 65, 66, 200}) {
    std::vector<Index> lengths(sequences);
    std::ranges::generate(lengths, [] { return std::max<Index>(random_integer(-40, 20), 0); });
    lengths.back() = 2;
    ASSERT_TRUE(solves(random_problem(packing_of(lengths, lengths), {}, {.heads = 1}), schedule()));
  }
}

TEST_P(AttentionVarlen, HandlesEveryClassOfDimensions) {
  for (const Index dim : {1, 33, 72, 128, 192, 256, 264, 1024}) {
    ASSERT_TRUE(solves(
        random_problem(packing_of({3, 18}, {37, 5}), {.lse = true}, {.heads = 1, .dim = dim}),
        schedule()));
  }
}

TEST_P(AttentionVarlen, TakesEveryLayoutAndTypeOfOffsets) {
  const Packing packing{{0, 5, 19}, {0, 18, 21}, ElementType::int64, ElementType::int32};
  const Problem problem = varlen_problem(type(), uniform({19, 4, 11}, 2), uniform({21, 2, 11}, 2),
                                         uniform({21, 2, 16}), packing, {.lse = true});
  for (const Layout& layout : all_layouts) ASSERT_TRUE(solves(problem, schedule(), {layout}));
}

TEST_P(AttentionVarlen, BroadcastsBiasAndMaskToHeadsAndKeyTokens) {
  const Packing packing = packing_of({5, 19}, {21, 70});
  for (const Dims& extents : {Dims(), Dims{91}, Dims{2, 1}, Dims{2, 91}}) {
    const Problem problem = random_problem(packing, {.bias = uniform(extents, 3),
                                                     .mask = random_mask(extents),
                                                     .lse = true,
                                                     .wide_bias = true});
    ASSERT_TRUE(solves(problem, schedule(), {padded}));
    ASSERT_TRUE(solves(problem, schedule(), {left}));
  }
}

TEST_P(AttentionVarlen, KeepsNanInItsOwnSequence) {
  const auto with_nan_between = [](Index first, Index last, Index tokens) {
    const Values poison = tabulated({tokens, 1, 1}, [&](const Dims& i) {
      return first <= i[0] && i[0] < last ? not_a_number : 0;
    });
    return combined(uniform({tokens, 2, 8}), poison, std::plus<>());
  };
  for (const AttentionSetup& setup :
       {AttentionSetup{.lse = true}, AttentionSetup{.bias = uniform({60}), .lse = true}}) {
    EXPECT_TRUE(solves(
        varlen_problem(type(), with_nan_between(5, 9, 20), with_nan_between(19, 42, 60),
                       with_nan_between(19, 42, 60), {{0, 5, 9, 20}, {0, 19, 42, 60}}, setup),
        schedule()));
  }
}

TEST_P(AttentionVarlen, TakesLengthsWithinEachSequence) {
  const Packing packing = packing_of({3, 3, 3, 3, 3}, {70, 9, 9, 9, 9});
  EXPECT_TRUE(solves_in_both_kernels(packing, {.causal = Causal::bottom_right,
                                               .kv_lengths = Values{{5}, {33, 10, 9, -1, 0}},
                                               .lse = true}));
  EXPECT_TRUE(solves(random_problem(packing, {.kv_lengths = filled(Dims(), 4)}), schedule()));

  const Values v{{5, 1, 1}, {2, not_a_number, 3, 5, not_a_number}};
  const Problem problem = varlen_problem(type(), filled({2, 1, 1}, 0), v, v, {{0, 1, 2}, {0, 2, 5}},
                                         {.kv_lengths = Values{{2}, {1, 2}}});
  EXPECT_TRUE(solves(with_answer(problem, {2, 4}), schedule()));
}

TEST_P(AttentionVarlen, LeavesTokensThatNoSequenceCovers) {
  Values k = poisoned({300, 2, 8});
  const Values covered = uniform({40, 2, 8});
  std::ranges::copy(covered.elements, &k.at({140, 0, 0}));
  const Problem problem = varlen_problem(type(), uniform({300, 2, 8}), k, k,
                                         {{131, 140, 150}, {140, 171, 180}}, {.lse = true});
  EXPECT_TRUE(solves(problem, schedule(), {right}));
  EXPECT_TRUE(solves(problem, schedule(), {left}));
}

TEST_P(AttentionVarlen, GivesZeroWhereThereAreNoKeysAtAll) {
  EXPECT_TRUE(solves_in_both_kernels(packing_of({3, 19}, {0, 0}), {.lse = true}));
}

TEST_P(AttentionVarlen, AcceptsNoQueriesAndNoSequences) {
  EXPECT_TRUE(solves(random_problem(packing_of({0, 0}, {3, 4}), {.lse = true}), schedule()));
  const Problem problem = random_problem({{5}, {7}}, {.kv_lengths = filled({0}, 0), .lse = true});
  const Trial trial(problem, {right});
  trial.run();
  EXPECT_TRUE(trial.output(0).unchanged() && trial.output(1).unchanged());
}

/// The same call with other offsets, which the reference would refuse.
Problem with_offsets(Problem problem, const std::vector<double>& queries,
                     const std::vector<double>& keys) {
  problem.inputs[3].values.elements = queries;
  problem.inputs[4].values.elements = keys;
  return problem;
}

/// The host throws before it writes, and a device makes every result NaN.
void expect_bad_offsets(const Problem& problem) {
  const Trial trial(problem, {right});
  if (!runs_gpu_kernels() && !on_gpu()) {
    EXPECT_THROW(trial.run(), std::invalid_argument);
    EXPECT_THROW(problem.reference(trial.inputs(), trial.outputs()), std::invalid_argument);
    EXPECT_TRUE(trial.output(0).unchanged() && trial.output(1).unchanged());
    return;
  }
  trial.run();
  for (const std::size_t output : {0, 1}) {
    EXPECT_TRUE(trial.output(output).filler_unchanged());
    EXPECT_TRUE(std::ranges::all_of(trial.output(output).values().elements,
                                    [](double x) { return std::isnan(x); }));
  }
}

TEST_P(AttentionVarlen, IsLoudAboutBadOffsetsAndStaysInBounds) {
  const std::vector<double> good = {0, 7, 30, 40};
  const AttentionSetup common{.lse = true};
  const detail::ForcedSchedule force(schedule());
  for (const AttentionSetup& setup : {common, with_general_options(common, {2, 40})}) {
    const Problem problem = random_problem({good, good, ElementType::int64}, setup);
    for (const std::vector<double>& bad :
         std::vector<std::vector<double>>{{30, 7, 30, 40},
                                          {-1, 7, 30, 40},
                                          {0, 7, 30, 41},
                                          {0, 0x1p32 + 9, -0x1p63, 0x1p63 - 1024},
                                          {0, 40, 0, 40}}) {
      expect_bad_offsets(with_offsets(problem, bad, good));
      expect_bad_offsets(with_offsets(problem, good, bad));
      expect_bad_offsets(with_offsets(problem, bad, bad));
    }
  }
}

TEST(VarlenOffsets, AreAllChecked) {
  const std::vector<double> good = offsets_for(std::vector<Index>(700, 0), 3);
  const Values x = uniform({3, 1, 8});
  const Problem problem =
      varlen_problem(ElementType::float32, x, x, x, {good, good}, {.lse = true});
  for (const int entry : {1, 255, 256, 700}) {
    std::vector<double> bad = good;
    bad[entry] = 2;
    expect_bad_offsets(with_offsets(problem, good, bad));
  }
}

TEST(VarlenOffsets, LeaveNothingUnwrittenInOutputsThatAreToBeCleared) {
  const Values x = uniform({3000, 3, 5});
  for (const std::vector<double>& offsets : std::vector{std::vector<double>{7, 9, 30}, {11}}) {
    for (const bool clears_out : {false, true}) {
      Problem problem =
          varlen_problem(ElementType::float16, x, x, x, {offsets, offsets}, {.lse = true});
      problem.call = [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
        detail::enqueue(executor, detail::packed_problem(in[0], in[1], in[2], in[3], in[4], out[0],
                                                         {.lse = out[1]},
                                                         {.out = clears_out, .lse = !clears_out}));
      };
      Output& cleared = problem.outputs[clears_out ? 0 : 1];
      cleared.exact = combined(cleared.exact, cleared.before, [&](double exact, double before) {
        return exact != before ? exact : clears_out ? 0 : -infinity;
      });
      const Trial trial(problem, {left});
      trial.run();
      EXPECT_TRUE(trial.verdict());
    }
  }
}

using VarlenOfManyTokens = VariantTest;
QUERN_TEST_VARIANTS(VarlenOfManyTokens, "tiles", "warpgroups");

TEST_P(VarlenOfManyTokens, CountsMoreWeightsForDropoutThanAGridDimensionHolds) {
  QUERN_SLOW(tag::many_tasks);
  constexpr Index tokens = 70'000;  // whose square exceeds 2^32
  const Values x = uniform({tokens, 1, 8});
  const std::vector<double> offsets = offsets_for({19}, tokens - 19);
  EXPECT_TRUE(solves(varlen_problem(type(), x, x, x, {offsets, offsets}, {.dropout = {.p = 0.5}}),
                     schedule()));
}

TEST_P(VarlenOfManyTokens, FindsMoreSequencesThanAGridDimensionHolds) {
  QUERN_SLOW(tag::many_tasks);
  const std::vector<double> offsets = offsets_for(std::vector<Index>(66'000, 2));
  const Values x = uniform({2 * 66'000, 1, 1}, 2);
  EXPECT_TRUE(solves(varlen_problem(type(), x, x, x, {offsets, offsets}), schedule()));
}

}  // namespace
}  // namespace quern::test
