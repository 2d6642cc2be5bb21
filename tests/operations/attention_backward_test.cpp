// Attention's backward and double backward, on each schedule.
#include <cmath>

#include "core/runtime/schedule.hpp"
#include "tests/cases/attention.hpp"
#include "tests/cases/backward.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/solving.hpp"

namespace quern::test {
namespace {

Values ones(const Dims& extents) { return filled(extents, 1); }

class AttentionBackward : public VariantTest {
 protected:
  static testing::AssertionResult holds(const Problem& problem, const Layout& layout = padded) {
    return chooses(problem, any_schedule, {layout}, schedule());
  }

  /// Both orders, where the type has a second.
  static void expect_derivatives(const Problem& forward, const Layout& layout = padded) {
    const Problem first = backward_problem(forward);
    EXPECT_TRUE(holds(first, layout));
    if (size_of(type()) > 2) {
      EXPECT_TRUE(holds(backward_problem(first), layout));
    }
  }

  static Problem with_answers(Problem problem, const std::vector<double>& constants) {
    for (std::size_t i = 0; i < constants.size(); ++i) {
      Output& output = problem.outputs[i];
      EXPECT_EQ(output.exact.elements, filled(output.exact.extents, constants[i]).elements)
          << output.name;
      output.slack = filled(output.exact.extents, 4 * limits_of(type()).epsilon * constants[i]);
    }
    return problem;
  }
};
QUERN_TEST_VARIANTS(AttentionBackward, "whole", "tiles", "warpgroups");

TEST_P(AttentionBackward, TakesEveryLength) {
  for (const auto& [queries, keys] : std::vector{
           std::pair{1, 1}, {1, 70}, {16, 16}, {17, 33}, {48, 48}, {64, 49}, {70, 3}, {67, 130}}) {
    for (const Causal causal : {Causal::none, Causal::bottom_right})
      expect_derivatives(random_head(type(), queries, keys, 8, {.causal = causal, .lse = true}));
  }
}

TEST_P(AttentionBackward, TakesEveryDimension) {
  for (const auto& [dim, value_dim] :
       std::vector{std::pair{1, 1}, {32, 32}, {33, 7}, {64, 64}, {24, 128}, {150, 40}}) {
    for (const Layout& layout : {padded, left})
      expect_derivatives(
          random_attention(type(), {19, dim}, {21, dim}, {21, value_dim}, {.lse = true}), layout);
  }
}

TEST_P(AttentionBackward, TakesTheLargestDimension) {
  QUERN_SLOW(tag::many_steps);
  expect_derivatives(random_head(type(), 5, 100, 1024, {.lse = true}));
}

TEST_P(AttentionBackward, TakesEveryOption) {
  for (const Causal causal : causalities) {
    for (const Index key_heads : {1, 2}) {
      const AttentionSetup setup{
          .causal = causal, .window = {20, 5}, .kv_lengths = Values{{2}, {40, 9}}, .lse = true};
      expect_derivatives(random_attention(type(), {2, 2, 35, 8}, {2, key_heads, 41, 8},
                                          {2, key_heads, 41, 8},
                                          with_general_options(setup, {35, 41})));
    }
  }
}

TEST_P(AttentionBackward, SumsWhatIsBroadcastInAnySlabs) {
  for (const Dims& bias :
       {Dims{3, 1, 1, 18}, Dims{2, 17, 1}, Dims{17, 18}, Dims{3, 2, 17, 18}, Dims()}) {
    const AttentionSetup setup{.bias = uniform(bias),
                               .kv_lengths = Values{{3}, {18, 0, 7}},
                               .dropout = {.p = 0.2, .seed = 3},
                               .lse = true,
                               .wide_bias = bias.size() == 2};
    const Problem forward =
        random_attention(type(), {3, 2, 17, 4}, {1, 2, 18, 4}, {3, 2, 18, 4}, setup);
    expect_derivatives(forward);
    const detail::ForcedWorkspaceLimit limit(1024);
    expect_derivatives(forward);
  }
}

TEST_P(AttentionBackward, RepacksBatchesThatLieSideBySide) {
  const AttentionSetup setup{
      .bias = uniform({9, 1, 1, 12}), .dropout = {.p = 0.2, .seed = 3}, .lse = true};
  const Problem forward =
      random_attention(type(), {9, 2, 13, 16}, {9, 2, 12, 16}, {1, 2, 12, 16}, setup);
  expect_derivatives(forward, left);
  const detail::ForcedWorkspaceLimit limit(80'000);
  expect_derivatives(forward, left);
}

TEST_P(AttentionBackward, ComputesOnlyWhatIsWanted) {
  const Problem forward = random_head(type(), 20, 23, 8, {.bias = uniform({23}), .lse = true});
  for (const std::string_view input : {"q", "k", "v", "bias", "grad_out", "grad_lse"}) {
    const BackwardSetup one{.wants = [&](std::string_view name) { return name == input; }};
    const Problem first = backward_problem(forward, one);
    EXPECT_TRUE(holds(first));
    if (size_of(type()) > 2) {
      EXPECT_TRUE(holds(backward_problem(first, one)));
    }
  }
}

TEST_P(AttentionBackward, DoesNotTrustALogSumExpThatHasLostItsSum) {
  const Values large = filled({2, 64}, 8192);
  const Problem forward = attention_problem(type(), large, large, ones({2, 64}), {.lse = true});
  EXPECT_TRUE(holds(with_answers(
      backward_problem(forward, {.upstream =
                                     [](const Dims& extents) {
                                       return filled(extents, extents.size() == 2 ? 1 : 0);
                                     }}),
      {0, 0, 1})));
}

TEST_P(AttentionBackward, KeepsItsBoundForHugeFactorsTimesTinyOnes) {
  const double huge = 0x1p-6 / limits_of(type()).smallest_normal;
  for (const double size : {huge, 1 / huge}) {
    EXPECT_TRUE(holds(backward_problem(attention_problem(type(), uniform({19, 8}, size),
                                                         uniform({9, 8}, 1 / size), uniform({9, 8}),
                                                         {.lse = true}))));
    EXPECT_TRUE(holds(backward_problem(attention_problem(type(), uniform({19, 8}), uniform({9, 8}),
                                                         uniform({9, 8}, size), {.lse = true}),
                                       {.upstream = [&](const Dims& extents) {
                                         return uniform(extents,
                                                        extents.size() == 2 ? 1 / size : 1);
                                       }})));
  }
}

TEST_P(AttentionBackward, DoesNotRoundTheLargestNumberToInfinity) {
  const double most = limits_of(type()).largest;
  const Values tiny = uniform({1, 1}, 8 * limits_of(type()).smallest_normal);
  const Problem forward = attention_problem(type(), tiny, {{2, 1}, {most, -most}},
                                            uniform({2, 1}, 0.25), {.lse = true});
  EXPECT_TRUE(holds(backward_problem(
      forward, {.upstream = [](const Dims& extents) { return filled(extents, 0.25); }})));
}

TEST_P(AttentionBackward, TakesAnUpstreamGradientOfTheLogSumExp) {
  const Problem forward = attention_problem(type(), ones({1, 1}), {{2, 1}, {0, std::log(3.0)}},
                                            uniform({2, 1}), {.scale = 1, .lse = true});
  const Problem problem = backward_problem(forward, {.upstream = [](const Dims& extents) {
                                             return filled(extents, extents.size() == 2 ? 0 : 1);
                                           }});
  EXPECT_TRUE(holds(problem));
  const double precision = limits_of(type()).epsilon + 1e-6;
  EXPECT_NEAR(problem.outputs[0].exact.elements[0], 0.823959, precision);
  EXPECT_NEAR(problem.outputs[1].exact.elements[0], 0.25, precision);
  EXPECT_NEAR(problem.outputs[1].exact.elements[1], 0.75, precision);
}

TEST_P(AttentionBackward, GivesZerosWhereNothingMeets) {
  const Values keys = uniform({10, 1, 4});
  expect_derivatives(varlen_problem(type(), uniform({3, 1, 4}), keys, keys, {{0, 0, 2}, {1, 5, 9}},
                                    {.bias = uniform({10}), .lse = true}));
  expect_derivatives(random_head(type(), 5, 2, 4, {.causal = Causal::bottom_right, .lse = true}));
  expect_derivatives(
      random_head(type(), 5, 2, 4, {.bias = filled({5, 1}, -infinity), .lse = true}));
  expect_derivatives(random_head(type(), 5, 0, 4, {.lse = true}));
  expect_derivatives(random_head(type(), 0, 5, 4, {.lse = true}));
}

TEST_P(AttentionBackward, ReadsNothingBeyondALengthAndSpoilsABadOne) {
  Values keys = uniform({2, 1, 20, 4});
  for (Index key = 7; key < 20; ++key) keys.at({0, 0, key, 1}) = not_a_number;
  const Problem forward = attention_problem(type(), uniform({2, 1, 5, 4}), keys, keys,
                                            {.kv_lengths = Values{{2}, {7, 21}}, .lse = true});
  expect_derivatives(forward);
  const Values of_keys = backward_problem(forward).outputs[1].exact;
  EXPECT_EQ(of_keys.elements[4 * 7 + 1], 0);
  EXPECT_TRUE(std::isnan(of_keys.elements.back()));
}

TEST_P(AttentionBackward, KeepsTinyTermsOverManyTokens) {
  QUERN_SLOW(tag::many_steps);
  // Equal terms drift, and each of these is below float16's range.
  const Index many = is_emulated() ? 70'000 : 1 << 20;
  const auto signs = [](const Dims& i) { return i[0] % 2 == 0 ? 0.3 : -0.3; };
  const Values keys = tabulated({many, 1}, signs);
  const BackwardSetup small{.upstream = [](const Dims& extents) {
    return filled(extents, extents.size() == 2 ? 0.01 : 0);
  }};
  const Problem of_query = backward_problem(
      attention_problem(type(), filled({1, 1}, 0), keys, keys, {.lse = true}), small);
  const Values two = tabulated({2, 1}, signs);
  const Problem of_keys = backward_problem(
      attention_problem(type(), filled({many, 1}, 0), two, two, {.lse = true}), small);
  for (Problem problem : {of_query, of_keys}) {
    const double error =
        std::max(2 * limits_of(type()).epsilon, 200 * arithmetic_of(type()).epsilon);
    for (Output& output : problem.outputs)
      output.slack = mapped(output.exact, [&](double exact) { return error * std::abs(exact); });
    EXPECT_TRUE(holds(problem));
  }
}

TEST_P(AttentionBackward, LetsAPartialSumExceedItsType) {
  QUERN_SLOW(tag::many_steps);
  const Index half = 16'400;
  const Problem forward = attention_problem(type(), filled({2 * half, 8}, 0), filled({1, 8}, 0),
                                            ones({1, 8}), {.lse = true});
  const auto upstream = [&](const Dims& extents) {
    return tabulated(extents, [&](const Dims& i) {
      return i.size() < 2 ? 0 : i[0] < half ? 8 : -8;
    });
  };
  EXPECT_TRUE(holds(with_answers(backward_problem(forward, {.upstream = upstream}), {0, 0, 0})));
}

class WarpgroupGradients : public VariantTest {
 protected:
  static testing::AssertionResult holds(const Problem& forward) {
    return chooses(backward_problem(forward), schedule(), {padded}, schedule());
  }
};
QUERN_TEST_VARIANTS(WarpgroupGradients, "warpgroups");

TEST_P(WarpgroupGradients, GoRoundTheirRingsUnderEveryBand) {
  for (const Index dim : {40, 128}) {
    for (const Causal causal : causalities) {
      for (const Window& window : {Window{}, Window{150, 20}}) {
        const AttentionSetup setup{
            .causal = causal, .window = window, .kv_lengths = Values{{2}, {650, 70}}, .lse = true};
        EXPECT_TRUE(holds(
            random_attention(type(), {2, 2, 333, dim}, {2, 1, 700, dim}, {2, 1, 700, 24}, setup)));
      }
    }
  }
}

TEST_P(WarpgroupGradients, TakeEveryOptionAndKindOfBias) {
  for (const Index dim : {32, 128}) {
    const auto attention = [&](const AttentionSetup& setup) {
      return random_attention(type(), {2, 4, 150, dim}, {2, 2, 330, dim}, {2, 2, 330, dim}, setup);
    };
    const AttentionSetup ragged{
        .causal = Causal::bottom_right, .kv_lengths = Values{{2}, {330, 70}}, .lse = true};
    EXPECT_TRUE(holds(attention(with_general_options(ragged, {150, 330}))));
    for (const Dims& bias : {Dims{4, 150, 330}, Dims{2, 1, 1, 330}, Dims{150, 1}}) {
      const Problem forward = attention({.bias = uniform(bias, 2), .lse = true});
      EXPECT_TRUE(holds(forward));
      const BackwardSetup alone{.wants = [](std::string_view name) { return name == "bias"; }};
      EXPECT_TRUE(chooses(backward_problem(forward, alone), schedule(), {padded}, schedule()));
    }
  }
}

TEST_P(WarpgroupGradients, KeepPackedSequencesApart) {
  Values queries = uniform({345, 2, 72});
  Values keys = uniform({440, 2, 72});
  queries.at({342, 1, 0}) = keys.at({436, 0, 0}) = not_a_number;  // of no sequence
  const Packing packing{offsets_for({200, 0, 9, 130}, 2), offsets_for({131, 4, 0, 300})};
  for (const Causal causal : causalities) {
    EXPECT_TRUE(holds(
        varlen_problem(type(), queries, keys, keys, packing, {.causal = causal, .lse = true})));
    EXPECT_TRUE(
        holds(varlen_problem(type(), queries, keys, keys, packing,
                             with_general_options({.causal = causal, .lse = true}, {2, 440}))));
  }
}

}  // namespace
}  // namespace quern::test
