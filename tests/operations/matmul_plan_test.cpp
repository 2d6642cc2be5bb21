// Which batches become rows or columns of one product. Results do not show it, but speed does.
#include <optional>

#include <gtest/gtest.h>

#include "core/ops/matmul/problem.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/harness/layout.hpp"

namespace quern::test {
namespace {

MutableTensorRef tensor(const Dims& extents, const Layout& layout = right) {
  constexpr ElementType type = ElementType::float32;
  return {nullptr, type, Memory::host, extents, place(filled(extents, 0), type, layout).strides};
}

/// The batches, rows and columns of the canonical problem.
Dims shape_of(const TensorRef& a, const TensorRef& b, const MutableTensorRef& c,
              const std::optional<TensorRef>& bias = std::nullopt) {
  const detail::MatmulProblem problem = detail::matmul_problem(a, b, c, {.bias = bias});
  return {problem.batches.count, problem.c.rows, problem.c.cols};
}

TEST(MatmulPlan, MakesRowsOfBatchesThatShareB) {
  EXPECT_EQ(shape_of(tensor({8, 1, 5}), tensor({5, 7}), tensor({8, 1, 7})), Dims(1, 8, 7));
  EXPECT_EQ(shape_of(tensor({2, 4, 3, 5}), tensor({5, 7}), tensor({2, 4, 3, 7}), tensor({7})),
            Dims(1, 24, 7));
  EXPECT_EQ(shape_of(tensor({2, 4, 3, 5}), tensor({2, 1, 5, 7}), tensor({2, 4, 3, 7})),
            Dims(2, 12, 7));
}

TEST(MatmulPlan, DoesSoWhereTheBatchesVaryFastest) {
  EXPECT_EQ(shape_of(tensor({4, 3, 5}, left), tensor({5, 7}), tensor({4, 3, 7}, left)),
            Dims(1, 7, 12));
}

TEST(MatmulPlan, MakesColumnsOfBatchesThatShareA) {
  EXPECT_EQ(shape_of(tensor({3, 5}), tensor({8, 5, 1}), tensor({8, 3, 1})), Dims(1, 8, 3));
  EXPECT_EQ(shape_of(tensor({3, 5}), tensor({4, 5, 7}, columns), tensor({4, 3, 7}, columns)),
            Dims(1, 28, 3));
}

TEST(MatmulPlan, KeepsBatchesThatAnyTensorDoesNotContinue) {
  const TensorRef a = tensor({4, 3, 5});
  const TensorRef b = tensor({5, 7});
  const MutableTensorRef c = tensor({4, 3, 7});
  EXPECT_EQ(shape_of(tensor({4, 3, 5}, columns), b, c), Dims(4, 3, 7));
  EXPECT_EQ(shape_of(a, tensor({4, 5, 7}), c), Dims(4, 3, 7));
  EXPECT_EQ(shape_of(a, b, c, tensor({3, 7})), Dims(4, 3, 7));
  EXPECT_EQ(shape_of(a, b, tensor({4, 3, 7}, heads_inner)), Dims(4, 3, 7));
}

}  // namespace
}  // namespace quern::test
