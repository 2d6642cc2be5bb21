// A dropped element has no slack and a kept one is far from zero, so a softmax that is solved has
// drawn the reference's very mask.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "tests/harness/row_fixture.hpp"

namespace quern::test {
namespace {

constexpr std::uint64_t seed = 0xFEDC'BA98'7654'3210;

using SoftmaxDropout = RowTest;
QUERN_TEST_ROWS(SoftmaxDropout, taking_all_options(row_variants({"softmax"})));

TEST_P(SoftmaxDropout, DrawsOneMaskInEveryLayout) {
  // Rows of these lengths start at every word of a block of random numbers.
  for (const Index n : {Index{3}, Index{7}, length(502) - 1}) {
    const SoftmaxSetup setup{.dropout = {.p = 0.4, .seed = seed}};
    ASSERT_TRUE(solves_anywhere(softmax_problem(type(), uniform({2, 3, n}), setup)));
  }
}

TEST_P(SoftmaxDropout, DrawsOneMaskAlongEveryDim) {
  const Values x = uniform({11, 2, 3});
  for (int dim = 0; dim < 3; ++dim) {
    const Problem problem = softmax_problem(type(), x, {.dim = dim, .dropout = {.p = 0.5}});
    const std::string_view expected = holds_any_strides(schedule()) ? schedule() : any_schedule;
    ASSERT_TRUE(chooses(problem, expected, {dim == 0 ? left : right}, schedule()));
  }
}

TEST_P(SoftmaxDropout, CountsRepeatedRowsApart) {
  const Problem problem =
      softmax_problem(type(), expanded(uniform({19}), {2, 3, 19}), {.dropout = {.p = 0.5}});
  EXPECT_TRUE(chooses(problem, any_schedule, {broadcast, padded}, schedule()));
}

TEST_P(SoftmaxDropout, KeepsAllOrNothingAtTheEnds) {
  const Index n = length(45);
  const Values x = uniform({2, n});
  const Problem all = softmax_problem(type(), x, {.dropout = {.p = 0, .seed = seed, .offset = 3}});
  EXPECT_TRUE(solves_at_home(with_answer(all, softmax_problem(type(), x).output().exact.elements)));
  const Problem nothing = softmax_problem(type(), x, {.dropout = {.p = 1}});
  EXPECT_TRUE(solves_at_home(with_answer(nothing, filled(x.extents, 0).elements)));
}

TEST_P(SoftmaxDropout, LeavesNanInARowThatEarnsIt) {
  const Index n = length(45);
  Values x = uniform({2, n});
  x.at({1, 20}) = not_a_number;
  EXPECT_TRUE(solves_at_home(in_place(softmax_problem(type(), x, {.dropout = {.p = 0.5}}))));
}

TEST_P(SoftmaxDropout, GivesASingleVisibleElementZeroOrDouble) {
  const Values mask{{3}, {0, 1, 0}};
  const Problem problem =
      softmax_problem(type(), uniform({9, 3}), {.mask = mask, .dropout = {.p = 0.5}});
  const std::vector<double>& exact = problem.output().exact.elements;
  const auto kept = std::ranges::count(exact, 2);
  ASSERT_GT(kept, 0);
  ASSERT_LT(kept, 9);
  ASSERT_EQ(std::ranges::count(exact, 0), 27 - kept);
  EXPECT_TRUE(solves_at_home(problem));
}

TEST_P(SoftmaxDropout, TakesAnOffsetOfEitherWidthAndSign) {
  const Index n = length(45);
  const Values x = uniform({2, n});
  for (const auto& [offset, width] :
       std::vector{std::pair{-3.0, ElementType::int32}, {0x1p40 + 5, ElementType::int64}}) {
    const DropoutSetup dropout{.p = 0.5, .seed = seed, .offset = offset, .offset_type = width};
    EXPECT_TRUE(solves_at_home(softmax_problem(type(), x, {.dropout = dropout})));
  }
}

TEST(DropoutOffset, IsReadAnewByEachCall) {
  const Values x = uniform({2, 45});
  const auto at = [&](double offset) {
    return softmax_problem(ElementType::float32, x, {.dropout = {.p = 0.5, .offset = offset}});
  };
  const Problem first = at(1);
  const Trial trial(first, {right});
  trial.run();
  ASSERT_TRUE(trial.verdict());

  const std::int64_t next = 2;
  copy_bytes(const_cast<void*>(trial.inputs()[1].data()), space_memory(), &next, Memory::host,
             sizeof(next));
  trial.run();
  EXPECT_TRUE(answers(at(2), trial.output().values()));
  EXPECT_FALSE(answers(first, trial.output().values()));
}

TEST(DropoutRate, IsTheProbability) {
  constexpr double count = 20'000;
  for (const double p : {0.01, 0.3, 0.9}) {
    const Problem problem =
        softmax_problem(ElementType::float32, filled({20, 1000}, 0), {.dropout = {.p = p}});
    const Trial trial(problem, {right});
    trial.run();
    const auto dropped = std::ranges::count(trial.output().values().elements, 0);
    EXPECT_NEAR(static_cast<double>(dropped), p * count, 4 * std::sqrt(count * p * (1 - p)));
  }
}

}  // namespace
}  // namespace quern::test
