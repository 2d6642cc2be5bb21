// The other suites trust the reference, so here it meets answers that were worked out without it.
#include <cmath>

#include "tests/harness/samples.hpp"

namespace quern::test {
namespace {

constexpr ElementType float64 = ElementType::float64;

testing::AssertionResult gives(const Problem& problem, const std::vector<double>& answer) {
  Problem known = with_answer(problem, answer);
  known.slack = mapped(known.exact, [](double value) { return 1e-15 * std::abs(value); });
  return answers(known, problem.exact);
}

TEST(Reference, Axpby) {
  const Values y{{2, 2}, {1, 2, 3, 4}};
  EXPECT_TRUE(gives(axpby_problem(float64, 0.5, filled({1}, 2), 0.7, filled({1}, 3)), {3.1}));
  EXPECT_TRUE(gives(axpby_problem(float64, 2, {{2}, {10, 20}}, -1, y), {19, 38, 17, 36}));
  EXPECT_TRUE(gives(axpby_problem(float64, 2, {{2, 1}, {10, 20}}, -1, y), {19, 18, 37, 36}));
  EXPECT_TRUE(gives(axpby_problem(float64, 0, poisoned({2, 2}), 2, y), {2, 4, 6, 8}));
  EXPECT_TRUE(gives(axpby_problem(float64, 2, y, 0, poisoned({2, 2})), {2, 4, 6, 8}));
}

TEST(Reference, Softmax) {
  const Values x = mapped({{2, 2}, {1, 3, 4, 1}}, [](double weight) { return std::log(weight); });
  EXPECT_TRUE(gives(softmax_problem(float64, x), {0.25, 0.75, 0.8, 0.2}));
  EXPECT_TRUE(gives(softmax_problem(float64, x, {.dim = 0}), {0.2, 0.75, 0.8, 0.25}));
  EXPECT_TRUE(gives(softmax_problem(float64, {{3}, {2000, 2001, 2002}}),
                    {0.090030573170380458, 0.24472847105479765, 0.66524095577482189}));
}

TEST(Reference, SoftmaxOfSpecialValues) {
  const auto of = [](double a, double b) { return softmax_problem(float64, {{2}, {a, b}}); };
  EXPECT_TRUE(gives(of(-infinity, 10), {0, 1}));
  EXPECT_TRUE(gives(of(-1e30, -1e30), {0.5, 0.5}));
  for (const Problem& problem : {of(1, not_a_number), of(1, infinity), of(-infinity, -infinity)}) {
    EXPECT_TRUE(gives(problem, {not_a_number, not_a_number}));
  }
}

TEST(Reference, Transpose) {
  EXPECT_TRUE(
      gives(transpose_problem(float64, {{2, 2, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}}),
            {1, 4, 2, 5, 3, 6, 7, 10, 8, 11, 9, 12}));
}

TEST(Reference, Matmul) {
  const Values a{{2, 3}, {1, 2, 3, 4, 5, 6}};
  const Values b{{3, 2}, {7, 8, 9, 10, 11, 12}};
  EXPECT_TRUE(gives(matmul_problem(float64, a, b, poisoned({2, 2})), {58, 64, 139, 154}));
  EXPECT_TRUE(gives(matmul_problem(float64, a, b, {{2, 2}, {1, 2, 3, 4}}, {.alpha = 2, .beta = -1}),
                    {115, 126, 275, 304}));
}

TEST(Reference, MatmulOfVectorsAndBatches) {
  const Values matrix{{2, 2}, {1, 2, 3, 4}};
  const Values vector{{2}, {1, 10}};
  EXPECT_TRUE(gives(matmul_problem(float64, matrix, vector, poisoned({2})), {21, 43}));
  EXPECT_TRUE(gives(matmul_problem(float64, vector, matrix, poisoned({2})), {31, 42}));
  EXPECT_TRUE(gives(matmul_problem(float64, vector, vector, poisoned(Dims())), {101}));
  EXPECT_TRUE(gives(matmul_problem(float64, {{2, 1, 1, 1}, {1, 10}}, {{3, 1, 1}, {2, 3, 4}},
                                   poisoned({2, 3, 1, 1})),
                    {2, 3, 4, 20, 30, 40}));
}

TEST(Reference, AttentionScalesByTheRootOfTheDimension) {
  const Values q{{4}, {0, 0, 0, std::log(3.0)}};
  const Values k{{2, 4}, {0, 0, 0, 0, 0, 0, 0, 2}};
  const Values v{{2, 2}, {20, 0, 0, 40}};
  EXPECT_TRUE(gives(attention_problem(float64, q, k, v), {5, 30}));
  EXPECT_TRUE(gives(attention_problem(float64, q, k, v, {.scale = 1.0}), {2, 36}));
  EXPECT_TRUE(gives(attention_problem(float64, q, k, v, {.scale = -0.5}), {15, 10}));
  EXPECT_TRUE(gives(attention_problem(float64, q, k, v, {.scale = 0.0}), {10, 20}));
}

TEST(Reference, AttentionAlignsCausality) {
  const auto of = [](Index queries, Causal causal) {
    return attention_problem(float64, filled({queries, 1}, 0), filled({3, 1}, 0),
                             {{3, 1}, {2, 4, 12}}, {.causal = causal});
  };
  EXPECT_TRUE(gives(of(2, Causal::none), {6, 6}));
  EXPECT_TRUE(gives(of(2, Causal::top_left), {2, 3}));
  EXPECT_TRUE(gives(of(2, Causal::bottom_right), {3, 6}));
  EXPECT_TRUE(gives(of(4, Causal::top_left), {2, 3, 6, 6}));
  EXPECT_TRUE(gives(of(4, Causal::bottom_right), {0, 2, 3, 6}));
}

TEST(Reference, AttentionGivesAKeyHeadToNeighbouringQueryHeads) {
  EXPECT_TRUE(gives(attention_problem(float64, filled({2, 4, 1, 1}, 1), filled({2, 1, 1}, 1),
                                      {{2, 2, 1, 1}, {1, 2, 3, 4}}),
                    {1, 1, 2, 2, 3, 3, 4, 4}));
}

TEST(Reference, RoundsOnceInEveryTypeAndLayout) {
  for (const Operation& operation : all_operations()) {
    for (const ElementType type : data_types) {
      Problem problem = sample_problem(operation.name, type);
      problem.slack = mapped(problem.exact, [](double value) { return 1e-15 * std::abs(value); });
      for (const Layouts& layouts : {Layouts{left, strided}, Layouts{reversed, shifted_columns}}) {
        const Trial trial(problem, layouts, Memory::host);
        problem.reference(trial.inputs(), trial.output().ref());
        EXPECT_TRUE(trial.verdict());
      }
    }
  }
}

TEST(Reference, WorksInPlace) {
  const Values x = uniform({5, 19});
  for (const Problem& problem :
       {in_place(axpby_problem(float64, 2, x, 3, x)), in_place(softmax_problem(float64, x))}) {
    const Trial trial(problem, {left}, Memory::host);
    problem.reference(trial.inputs(), trial.output().ref());
    EXPECT_TRUE(trial.verdict());
  }
}

}  // namespace
}  // namespace quern::test
