// Attention on inputs whose answers are known, and that kernels tend to get wrong.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "examples/attention_16x16.hpp"
#include "tests/cases/attention.hpp"
#include "tests/harness/fixtures.hpp"

namespace quern::test {
namespace {

using AttentionCases = VariantTest;
QUERN_TEST_VARIANTS_OF(AttentionCases, attention_schedules);

TEST_P(AttentionCases, GivesTheWorkedExample) {
  namespace data = examples::attention_16x16;
  const Problem problem = attention_problem(
      type(), tabulated({16}, [](const Dims& i) { return data::query[i[0]]; }),
      tabulated({16, 16}, [](const Dims& i) { return data::keys[i[0]][i[1]]; }),
      tabulated({16, 16}, [](const Dims& i) { return data::values[i[0]][i[1]]; }), {.scale = 1.0});
  EXPECT_TRUE(solves(problem, schedule()));

  // The published digits are those of the inputs as floats.
  const double precision = 1e-8 + limits_of(type()).epsilon / 16;
  const std::vector<double> beginning = {-0.00935538, -0.0243433, 0.00306551, 0.02346884, 0.019306};
  const std::vector<double>& exact = problem.output().exact.elements;
  for (std::size_t i = 0; i < beginning.size(); ++i) EXPECT_NEAR(exact[i], beginning[i], precision);
  EXPECT_NEAR(std::sqrt(std::inner_product(exact.begin(), exact.end(), exact.begin(), 0.0)),
              0.092764, 5e-7 + precision);
}

TEST_P(AttentionCases, AlignsCausalityAtEitherCorner) {
  const auto with = [](Causal causal) {
    return attention_problem(type(), filled({3, 8}, 0), uniform({128, 8}), numbered_rows(128, 8),
                             {.causal = causal});
  };
  EXPECT_TRUE(
      solves(with_answer(with(Causal::bottom_right), rows_of({62.5, 63, 63.5}, 8)), schedule()));
  EXPECT_TRUE(solves(with_answer(with(Causal::top_left), rows_of({0, 0.5, 1}, 8)), schedule()));
}

TEST_P(AttentionCases, CountsTheLastOfSeventyTwoDimensions) {
  Values q = filled({72}, 0);
  Values k = filled({2, 72}, 0);
  q.at({71}) = 1;
  k.at({0, 71}) = 8;
  const Problem problem = attention_problem(type(), q, k, {{2, 72}, rows_of({1, 0}, 72)});
  EXPECT_TRUE(solves(with_answer(problem, rows_of({0.719667}, 72), 5e-7), schedule()));
}

TEST_P(AttentionCases, GivesZeroWhereThereAreNoKeys) {
  for (const Causal causal : {Causal::none, Causal::top_left, Causal::bottom_right}) {
    for (const Index dim : {8, 300}) {
      const Problem problem = attention_problem(type(), uniform({2, 19, dim}), uniform({2, 0, dim}),
                                                uniform({2, 0, dim}), {.causal = causal});
      EXPECT_TRUE(solves(with_answer(problem, filled({2, 19, dim}, 0).elements), schedule()));
    }
  }
}

TEST_P(AttentionCases, GivesZeroToQueriesBeforeTheFirstKey) {
  std::vector<double> rows(300, 0);
  rows.back() = 3;
  const Problem problem = attention_problem(type(), uniform({300, 8}), uniform({1, 8}),
                                            filled({1, 8}, 3), {.causal = Causal::bottom_right});
  EXPECT_TRUE(solves(with_answer(problem, rows_of(rows, 8)), schedule()));
}

TEST_P(AttentionCases, GivesZeroWhereEveryScoreIsMinusInfinity) {
  const Problem problem =
      attention_problem(type(), filled({3, 5}, 1), filled({150, 5}, -infinity), uniform({150, 5}));
  EXPECT_TRUE(solves(with_answer(problem, rows_of({0, 0, 0}, 5)), schedule()));
}

TEST_P(AttentionCases, FindsTheOnlyFiniteScoreAnywhere) {
  for (const Index key : {0, 15, 16, 63, 64, 128, 199}) {
    for (const double sign : {1.0, -1.0}) {
      Values k = filled({200, 1}, -sign * infinity);
      k.at({key, 0}) = -sign * 1000;
      const Problem problem =
          attention_problem(type(), filled({1}, 1), k, numbered_rows(200, 1), {.scale = sign});
      EXPECT_TRUE(solves(with_answer(problem, {double(key)}), schedule()));
    }
  }
}

TEST_P(AttentionCases, SurvivesScoresFarBeyondTheRangeOfExp) {
  for (const double scale : {1.0, -1.0, 1e20}) {
    Problem problem = attention_problem(type(), filled({2, 4}, 256), filled({128, 4}, 256),
                                        numbered_rows(128, 4), {.scale = scale});
    // Equal scores have equal errors, so their size earns no slack.
    problem.output().slack = filled({2, 4}, 4 * 63.5 * limits_of(type()).epsilon);
    EXPECT_TRUE(solves(with_answer(problem, rows_of({63.5, 63.5}, 4)), schedule()));
  }
}

TEST_P(AttentionCases, AveragesTheLargestFloat16WithoutOverflow) {
  const double most = rounded(limits_of(ElementType::float16).largest, type());
  const Problem problem =
      attention_problem(type(), filled({2, 8}, 0), uniform({256, 8}), filled({256, 8}, most));
  EXPECT_TRUE(solves(with_answer(problem, rows_of({most, most}, 8)), schedule()));
}

TEST_P(AttentionCases, IgnoresWhateverAHiddenKeyHolds) {
  for (const double junk : {not_a_number, infinity, -infinity}) {
    const Values q = uniform({70, 8});
    const Values v = uniform({150, 8});
    Values k = uniform({150, 8});
    const Problem clean = attention_problem(type(), q, k, v, {.causal = Causal::top_left});
    std::fill(&k.at({70, 0}), &k.at({149, 7}) + 1, junk);
    const Problem problem = attention_problem(type(), q, k, v, {.causal = Causal::top_left});
    EXPECT_TRUE(solves(with_answer(problem, clean.output().exact.elements), schedule()));
  }
}

TEST_P(AttentionCases, IgnoresWhateverAKeyBeforeTheWindowHolds) {
  for (const double junk : {not_a_number, infinity, -infinity}) {
    Values k = uniform({150, 8});
    std::fill(&k.at({0, 0}), &k.at({75, 0}), junk);
    const Problem problem =
        attention_problem(type(), uniform({70, 8}), k, uniform({150, 8}), {.window = {.left = 5}});
    EXPECT_TRUE(std::ranges::all_of(problem.output().exact.elements,
                                    [](double x) { return std::isfinite(x); }));
    EXPECT_TRUE(solves(problem, schedule()));
  }
}

TEST_P(AttentionCases, ConfinesNanToTheQueriesThatMeetIt) {
  Values q = uniform({2, 40, 8});
  Values k = uniform({2, 40, 8});
  q.at({0, 3, 7}) = not_a_number;
  k.at({1, 37, 0}) = not_a_number;
  const Problem problem =
      attention_problem(type(), q, k, uniform({2, 40, 8}), {.causal = Causal::top_left});
  const std::vector<double>& exact = problem.output().exact.elements;
  EXPECT_EQ(std::count_if(exact.begin(), exact.end(), [](double x) { return std::isnan(x); }),
            (1 + 3) * 8);
  EXPECT_TRUE(solves(problem, schedule()));
}

using AttentionOfManyHeads = VariantTest;
QUERN_TEST_VARIANTS_OF(AttentionOfManyHeads, attention_schedules);

TEST_P(AttentionOfManyHeads, TreatsEachAsIfAlone) {
  QUERN_SLOW(tag::many_tasks);
  const Dims extents{65'536, 10, 1};
  EXPECT_TRUE(solves(random_attention(type(), extents, extents, extents), schedule()));
}

}  // namespace
}  // namespace quern::test
