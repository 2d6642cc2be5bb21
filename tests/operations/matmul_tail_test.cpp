// Where a large product gives its last rows or columns to smaller tiles, in a second launch.
#include <gtest/gtest.h>

#include "backends/cuda/hopper/matmul/plan.hpp"
#include "core/ops/matmul/pieces.hpp"
#include "core/runtime/schedule.hpp"
#include "tests/cases/matmul.hpp"

namespace quern::test {
namespace {

using detail::MatmulChoice;
using detail::MatmulProblem;

/// For a dense 16-bit product of `{rows, cols, depth}` on a device with warpgroups.
MatmulChoice choice_for(const Dims& shape, int processors = tail_processors) {
  const auto matrix = [](Index rows, Index cols) {
    return MutableTensorRef(nullptr, ElementType::bfloat16, Memory::device, {rows, cols},
                            {cols, 1});
  };
  MatmulProblem problem = detail::matmul_problem(
      matrix(shape[0], shape[2]), matrix(shape[2], shape[1]), matrix(shape[0], shape[1]), {});
  return detail::choose(problem, {.processors = processors,
                                  .subgroup_width = 32,
                                  .gains_from_packs = true,
                                  .shallow = {16, 4, 64, 8},
                                  .vector = {128, 8},
                                  .vector_across = {256, 8},
                                  .few_rows = {16, 32, 256},
                                  .wide_rows = {16, 64, 128},
                                  .small_matrices = {32, 32, 32},
                                  .narrow_tiles = {64, 32, 128},
                                  .small_tiles = {64, 64, 64},
                                  .tiles = {128, 128, 64},
                                  .plan_tier = detail::hopper::plan_matmul});
}

Dims corner_of(const MatmulChoice& choice) {
  return {choice.tail.value().row, choice.tail.value().col};
}

TEST(MatmulTail, BeginsWhereTheFullWavesEnd) {
  for (const auto& [shape, corner] : std::vector{std::pair{shape_with_tail_rows, Dims{33 * 128, 0}},
                                                 {shape_with_tail_cols, {0, 33 * 256}}}) {
    const MatmulChoice choice = choice_for(shape);
    EXPECT_EQ(choice.name(), "warpgroups");
    EXPECT_EQ(choice.tail.value().schedule, "smallest_warpgroups");
    EXPECT_EQ(corner_of(choice), corner);
    EXPECT_EQ(choice.parts, 1);
  }
}

TEST(MatmulTail, IsLeftOutWhereTheWavesAreFull) {
  for (const MatmulChoice& choice :
       {choice_for({11 * 128, 12 * 256, 1024}), choice_for(shape_with_tail_rows, 144)}) {
    EXPECT_EQ(choice.name(), "warpgroups");
    EXPECT_FALSE(choice.tail);
  }
}

TEST(MatmulTail, IsLeftOutWhereALaunchCostsMoreOrAScheduleIsForced) {
  EXPECT_FALSE(choice_for({shape_with_tail_rows[0], shape_with_tail_rows[1], 64}).tail);
  const detail::ForcedSchedule force("warpgroups");
  EXPECT_FALSE(choice_for(shape_with_tail_rows).tail);
}

TEST(MatmulTail, LeavesTwoPartsThatAreNotEmpty) {
  int tails = 0;
  for (int round = 0; round < 2000; ++round) {
    const Dims shape{8 * random_integer(1, 1000), 8 * random_integer(1, 1000), 4096};
    const MatmulChoice choice = choice_for(shape);
    if (!choice.tail) continue;
    ++tails;
    ASSERT_NE(choice.tail->row > 0, choice.tail->col > 0) << text_of(shape);
    ASSERT_TRUE(choice.tail->row < shape[0] && choice.tail->col < shape[1]) << text_of(shape);
    ASSERT_TRUE(choice.tail->row % 128 == 0 && choice.tail->col % 256 == 0) << text_of(shape);
  }
  EXPECT_GT(tails, 0);
}

TEST(MatmulTail, CutsEveryTensorInItsOwnType) {
  float16 a[5 * 3] = {};
  float16 b[3 * 7] = {};
  float bias[7] = {};
  float c[5 * 7] = {};
  const MatmulProblem whole = detail::matmul_problem(
      {a, Memory::host, {5, 3}}, {b, Memory::host, {3, 7}}, {c, Memory::host, {5, 7}},
      {.bias = TensorRef(bias, Memory::host, {7})});
  const auto extents_of = [](const MatmulProblem& part) {
    return Dims{part.a.rows, part.b.rows, part.bias.rows, part.bias.cols, part.c.rows, part.c.cols};
  };
  using Starts = std::vector<const void*>;
  const auto starts_of = [](const MatmulProblem& part) {
    return Starts{part.a.data, part.b.data, part.bias.data, part.c.data};
  };

  const auto [top, bottom] = detail::cut_at(whole, 2, 0);
  EXPECT_EQ(extents_of(top), Dims(2, 7, 2, 7, 2, 7));
  EXPECT_EQ(extents_of(bottom), Dims(3, 7, 3, 7, 3, 7));
  EXPECT_EQ(starts_of(top), (Starts{a, b, bias, c}));
  EXPECT_EQ(starts_of(bottom), (Starts{a + 2 * 3, b, bias, c + 2 * 7}));

  const auto [first, last] = detail::cut_at(whole, 0, 4);
  EXPECT_EQ(extents_of(first), Dims(5, 4, 5, 4, 5, 4));
  EXPECT_EQ(extents_of(last), Dims(5, 3, 5, 3, 5, 3));
  EXPECT_EQ(starts_of(first), (Starts{a, b, bias, c}));
  EXPECT_EQ(starts_of(last), (Starts{a, b + 4, bias + 4, c + 4}));
}

}  // namespace
}  // namespace quern::test
