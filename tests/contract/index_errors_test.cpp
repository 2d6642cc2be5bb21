// Wrong arguments of rope, gather, scatter_add, the reductions and cross_entropy throw, say what is
// wrong, and write nothing. So they do in the reference.
#include <type_traits>

#include "tests/harness/option_fixture.hpp"

namespace quern::test {
namespace {

using detail::Reduction;

constexpr ElementType int32 = ElementType::int32;

class IndexErrors : public RefusalTest {
 protected:
  template <class... Parameters>
  testing::AssertionResult refused(std::string_view operation,
                                   void (*call)(const detail::Executor&, Parameters...),
                                   void (*reference)(Parameters...), const Phrases& phrases,
                                   std::type_identity_t<Parameters>... arguments) const {
    return refuses(operation, phrases,
                   [&] { GetParam() ? reference(arguments...) : call(executor(), arguments...); });
  }

  MutableTensorRef x = tensor({3, 4});
  MutableTensorRef y = tensor({3, 4});
  MutableTensorRef ones = tensor({3}, int32);
};
QUERN_TEST_REFUSALS(IndexErrors);

TEST_P(IndexErrors, Rope) {
  const auto rope = [&](const TensorRef& positions, const RopeOptions& options,
                        const Phrases& phrases) {
    return refused("rope", detail::rope, detail::reference_rope, phrases, x, positions, y, options);
  };
  EXPECT_TRUE(rope(tensor({4}, int32), {}, {"positions [4]", "[3]"}));
  EXPECT_TRUE(rope(tensor({3}), {}, {"positions [3] holds float"}));
  for (const double base : {0.5, -2.0, not_a_number, infinity})
    EXPECT_TRUE(rope(ones, {.base = base}, {"base"}));
  EXPECT_TRUE(rope(ones, {.frequencies = tensor({3})}, {"frequencies [3]", "x [3, 4]"}));
  EXPECT_TRUE(rope(ones, {.frequencies = tensor({1, 2})}, {"frequencies [1, 2]"}));
  EXPECT_TRUE(rope(ones, {.frequencies = tensor({2}, ElementType::bfloat16)}, {"float or double"}));
  x = tensor({3, 5});
  y = tensor({3, 5});
  EXPECT_TRUE(rope(ones, {}, {"x [3, 5]", "even"}));
}

TEST_P(IndexErrors, Gather) {
  const auto gather = [&](const TensorRef& table, const TensorRef& indices,
                          const Phrases& phrases) {
    return refused("gather", detail::gather, detail::reference_gather, phrases, table, indices, y);
  };
  EXPECT_TRUE(gather(tensor(Dims()), ones, {"x []"}));
  EXPECT_TRUE(gather(tensor({0, 4}), ones, {"x [0, 4] has no rows"}));
  EXPECT_TRUE(gather(x, tensor({3}, ElementType::boolean), {"indices [3] holds bool"}));
  EXPECT_TRUE(gather(x, tensor({1, 1, 1, 1, 1, 1, 1, 3}, int32), {"0 to 7 dimensions"}));
  EXPECT_TRUE(gather(x, inside(y, {3}, int32), {"y [3, 4] overlaps indices"}));
}

TEST_P(IndexErrors, ScatterAdd) {
  const auto scatter = [&](const TensorRef& indices, const MutableTensorRef& table,
                           const Phrases& phrases) {
    return refused("scatter_add", detail::scatter_add, detail::reference_scatter_add, phrases, x,
                   indices, table);
  };
  EXPECT_TRUE(scatter(tensor({2}, int32), y, {"x [3, 4] must be [2, 4]"}));
  EXPECT_TRUE(scatter(ones, tensor({0, 4}), {"y [0, 4] has no rows"}));
  EXPECT_TRUE(scatter(ones, x, {"overlaps x"}));
}

TEST_P(IndexErrors, Reductions) {
  const auto reduce = [&](std::string_view name, Reduction reduction,
                          const MutableTensorRef& output, int dim, const Phrases& phrases) {
    return refused(name, detail::reduce, detail::reference_reduce, phrases, reduction, x, output,
                   {dim});
  };
  EXPECT_TRUE(reduce("sum", Reduction::sum, tensor({3}), 2, {"dim = 2", "x [3, 4]"}));
  EXPECT_TRUE(reduce("mean", Reduction::mean, tensor({3}), 0, {"y [3] must be [4]"}));
  EXPECT_TRUE(reduce("argmax", Reduction::argmax, tensor({3}), 1, {"int32 or int64"}));
  x = x.with_layout({3, (Index{1} << 31) + 1}, {1, 0});
  EXPECT_TRUE(reduce("argmax", Reduction::argmax, ones, 1, {"y [3] holds int32"}));
  x = tensor({3, 0});
  EXPECT_TRUE(reduce("max", Reduction::max, tensor({3}), 1, {"x [3, 0] has no largest"}));
  EXPECT_TRUE(reduce("argmax", Reduction::argmax, ones, 1, {"x [3, 0] has no largest"}));
}

TEST_P(IndexErrors, CrossEntropy) {
  const auto loss = [&](const TensorRef& targets, const MutableTensorRef& losses,
                        const Phrases& phrases) {
    return refused("cross_entropy", detail::cross_entropy, detail::reference_cross_entropy, phrases,
                   x, targets, losses, {});
  };
  EXPECT_TRUE(loss(tensor({4}, int32), tensor({3}), {"targets [4] must be [3]"}));
  x = tensor({3, 4}, ElementType::bfloat16);
  EXPECT_TRUE(loss(ones, tensor({3}, ElementType::bfloat16), {"losses [3]", "must hold float"}));
}

}  // namespace
}  // namespace quern::test
