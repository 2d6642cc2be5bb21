// The harness must fail the faults that it is there to find.
#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdint>
#include <set>

#include "core/runtime/operation.hpp"
#include "tests/cases/attention.hpp"
#include "tests/cases/axpby.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/cases/rows.hpp"
#include "tests/harness/last_words.hpp"
#include "tests/harness/samples.hpp"

namespace quern::test {
namespace {

constexpr ElementType float32 = ElementType::float32;

/// The problem's answer, as its type holds it.
Values result_of(const Problem& problem) {
  return rounded(problem.output().exact, problem.output().type);
}

/// TF32 has the fraction of float16.
Values in_tf32(const Values& values) { return rounded(values, ElementType::float16); }

Values without_last_row(Values values) {
  values.extents[0] -= 1;
  values.elements.resize(count_of(values.extents));
  return values;
}

void run_reference(const Problem& problem, const Trial& trial) {
  problem.reference(trial.inputs(), trial.outputs());
}

TEST(Tolerance, RejectsMatmulInTf32) {
  for (const Index k : {1, 16, 320}) {
    const Values a = uniform({9, k});
    const Values b = uniform({k, 13});
    const Problem problem = matmul_problem(float32, a, b, poisoned({9, 13}));
    EXPECT_TRUE(answers(problem, result_of(problem)));
    EXPECT_FALSE(
        answers(problem, result_of(matmul_problem(float32, in_tf32(a), b, poisoned({9, 13})))));
  }
}

TEST(Tolerance, RejectsEitherProductOfAttentionInTf32) {
  const Values q = uniform({9, 64}, 2);
  const Values k = uniform({35, 64}, 2);
  const Values v = uniform({35, 64});
  const Problem problem = attention_problem(float32, q, k, v);
  EXPECT_TRUE(answers(problem, result_of(problem)));
  EXPECT_FALSE(answers(problem, result_of(attention_problem(float32, in_tf32(q), k, v))));
  EXPECT_FALSE(answers(problem, result_of(attention_problem(float32, q, k, in_tf32(v)))));
}

TEST(Tolerance, ForTf32RejectsFactorsOfEightBits) {
  const auto in_bfloat16 = [](const Values& values) {
    return rounded(values, ElementType::bfloat16);
  };
  const Values a = uniform({9, 1});
  const Values b = uniform({1, 13});
  const Problem product =
      matmul_problem(float32, a, b, poisoned({9, 13}), {.precision = Precision::tf32});
  EXPECT_TRUE(answers(
      product, result_of(matmul_problem(float32, in_tf32(a), in_tf32(b), poisoned({9, 13})))));
  EXPECT_FALSE(answers(product, result_of(matmul_problem(float32, in_bfloat16(a), in_bfloat16(b),
                                                         poisoned({9, 13})))));
}

TEST(Tolerance, TellsTheTwoGelusApart) {
  const Values a = uniform({9, 4}, 2);
  const Values b = uniform({4, 13});
  const auto with = [&](Activation activation) {
    return matmul_problem(ElementType::bfloat16, a, b, poisoned({9, 13}),
                          {.activation = activation});
  };
  EXPECT_FALSE(answers(with(Activation::gelu), result_of(with(Activation::gelu_tanh))));
}

TEST(Tolerance, RejectsAWindowThatIsOneKeyShort) {
  const Values q = uniform({19, 8}, 2);
  const Values k = uniform({210, 8}, 2);
  const Values v = uniform({210, 8});
  AttentionSetup setup = with_general_options({.window = {.left = 129}, .lse = true}, {19, 210});
  const Problem problem = attention_problem(ElementType::bfloat16, q, k, v, setup);
  setup.window.left = 128;
  const Problem narrower = attention_problem(ElementType::bfloat16, q, k, v, setup);
  EXPECT_FALSE(answers(problem, result_of(narrower)));
  EXPECT_FALSE(answers(problem.outputs[1], narrower.outputs[1].exact));
}

TEST(Tolerance, RejectsOneLostTerm) {
  for (const ElementType type : data_types) {
    SCOPED_TRACE(name_of(type));
    const Values a = uniform({9, 320});
    Values b = uniform({320, 13});
    const Problem product = matmul_problem(type, a, b, poisoned({9, 13}));
    std::fill(b.elements.end() - 13, b.elements.end(), 0);
    EXPECT_FALSE(answers(product, result_of(matmul_problem(type, a, b, poisoned({9, 13})))));

    const Values q = uniform({19, 8}, 2);
    const Values k = uniform({257, 8}, 2);
    const Values v = uniform({257, 8});
    EXPECT_FALSE(
        answers(attention_problem(type, q, k, v),
                result_of(attention_problem(type, q, without_last_row(k), without_last_row(v)))));

    const Problem weights = softmax_problem(type, uniform({1000}));
    const Values short_sum =
        mapped(weights.output().exact, [](double y) { return y * 1000 / 999; });
    EXPECT_FALSE(answers(weights, rounded(short_sum, type)));
  }
}

TEST(Tolerance, RejectsALostElementOfANorm) {
  for (const std::string_view operation : {"layer_norm", "rms_norm"}) {
    for (const ElementType type : data_types) {
      Values x = uniform({1000});
      x.elements.back() = 1;
      const Problem problem = norm_problem(operation, type, x);
      x.elements.back() = 0;
      Values result = result_of(norm_problem(operation, type, x));
      result.elements.back() = result_of(problem).elements.back();
      EXPECT_FALSE(answers(problem, result)) << operation << " in " << name_of(type);
    }
  }
}

TEST(Tolerance, RejectsAVarianceThatCancels) {
  const Values x =
      rounded(mapped(uniform({64}), [](double spread) { return 1000 + spread; }), float32);
  const Problem problem = norm_problem("layer_norm", float32, x, {.rstd = Statistic::flat});
  float sum = 0;
  float squares = 0;
  for (const double element : x.elements) {
    sum += static_cast<float>(element);
    squares += static_cast<float>(element * element);
  }
  const float variance = squares / 64 - (sum / 64) * (sum / 64);
  EXPECT_FALSE(answers(problem.outputs[1], filled(Dims(), 1 / std::sqrt(variance + 1e-5F))));
}

TEST(Tolerance, RejectsAnotherDropoutMask) {
  const Values x = uniform({100});
  const auto seeded = [&](std::uint64_t seed) {
    return softmax_problem(ElementType::bfloat16, x, {.dropout = {.p = 0.1, .seed = seed}});
  };
  EXPECT_FALSE(answers(seeded(1), result_of(seeded(2))));
}

TEST(Tolerance, RejectsRoundingTwice) {
  for (const ElementType type : {ElementType::float16, ElementType::bfloat16}) {
    const Values x = rounded(uniform({100}), type);
    const Values y = uniform({100});
    const Values scaled = mapped(x, [](double value) { return 0.3 * value; });
    EXPECT_FALSE(answers(axpby_problem(type, 0.3, x, 1, y),
                         result_of(axpby_problem(type, 1, scaled, 1, y))));
  }
}

TEST(Cases, AreThoseOfTheLibrarysOperations) {
  std::set<std::string_view> described;
  for (const auto make : detail::describe_all()) described.insert(make()->name());
  std::set<std::string_view> entered;
  for (const Case& operation : all_cases()) entered.insert(operation.name);
  EXPECT_EQ(entered, described);
}

TEST(Verdict, RejectsAnUnwrittenOutput) {
  for (const Case& operation : all_cases()) {
    const Problem problem = sample_problem(operation.name, ElementType::bfloat16);
    EXPECT_FALSE(Trial(problem, {right}, Memory::host).verdict()) << operation;
  }
}

TEST(Verdict, RejectsAnyOneUnwrittenOutputOfSeveral) {
  const Problem problem = row_problem("layer_norm", float32, uniform({2, 3}), Extras::common);
  const Trial trial(problem, {right}, Memory::host);
  for (std::size_t i = 0; i < problem.outputs.size(); ++i) {
    run_reference(problem, trial);
    ASSERT_TRUE(trial.verdict());
    trial.output(i).restore();
    EXPECT_FALSE(trial.verdict()) << problem.outputs[i].name;
  }
}

TEST(Verdict, RejectsAWriteBesideTheOutput) {
  const Problem problem = softmax_problem(float32, uniform({2, 3}));
  for (const Index stray : {-1, 3, 7}) {
    const Trial trial(problem, {padded}, Memory::host);
    run_reference(problem, trial);
    ASSERT_TRUE(trial.verdict());
    static_cast<float*>(trial.output().ref().data())[stray] = 0;
    EXPECT_FALSE(trial.verdict()) << "at " << stray;
  }
}

TEST(Verdict, RejectsAWriteToAnInput) {
  const Problem problem = softmax_problem(float32, uniform({2, 3}));
  const Trial trial(problem, {right}, Memory::host);
  run_reference(problem, trial);
  *static_cast<float*>(const_cast<void*>(trial.inputs()[0].data())) = 9;
  EXPECT_FALSE(trial.verdict());
}

TEST(Placement, GivesEachElementAPlaceOfItsOwnWithinTheSpan) {
  const Values values = uniform({2, 3, 4, 5});
  for (const Layout& layout : all_layouts) {
    const Placement placement = place(values, float32, layout);
    const std::vector<Index> offsets = offsets_of(values.extents, placement.strides);
    const std::set<Index> distinct(offsets.begin(), offsets.end());
    EXPECT_EQ(distinct.size(), values.elements.size()) << layout.name;
    EXPECT_GE(placement.origin + *distinct.begin(), 0) << layout.name;
    EXPECT_LT(placement.origin + *distinct.rbegin(), placement.span) << layout.name;
  }
}

TEST(Placement, HasTheStridesThatItsNameSays) {
  const Values values = expanded(uniform({2, 1, 5}), {2, 3, 5});
  const auto strides = [&](const Layout& layout) { return place(values, float32, layout).strides; };
  EXPECT_EQ(strides(right), Dims(15, 5, 1));
  EXPECT_EQ(strides(left), Dims(1, 2, 6));
  EXPECT_EQ(strides(columns), Dims(15, 1, 3));
  EXPECT_EQ(strides(heads_inner), Dims(5, 10, 1));
  EXPECT_EQ(strides(padded), Dims(24, 8, 1));
  EXPECT_EQ(strides(odd_pitch), Dims(27, 9, 1));
  EXPECT_EQ(strides(upside_down), Dims(-24, -8, 1));
  EXPECT_EQ(strides(reversed), Dims(-15, -5, -1));
  EXPECT_EQ(strides(broadcast), Dims(8, 0, 1));
}

TEST(LastWordsDeathTest, AreSaidBeforeACrash) {
  const auto crash = [](int signal) {
    const LastWords words("the seed was 7");
    return std::raise(signal);
  };
  EXPECT_DEATH(crash(SIGSEGV), "the seed was 7");
  EXPECT_DEATH(crash(SIGABRT), "the seed was 7");
}

}  // namespace
}  // namespace quern::test
