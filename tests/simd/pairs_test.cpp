// bfloat16 on the processor's own instructions for it, which flush subnormals.
#include "core/runtime/schedule.hpp"
#include "tests/cases/attention.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/harness/fixtures.hpp"

namespace quern::test {
namespace {

constexpr ElementType type = ElementType::bfloat16;

Values result_of(const Problem& problem, const Layout& layout) {
  const Trial trial(problem, {layout});
  const detail::ForcedSchedule force("pairs");
  trial.run();
  return trial.output().values();
}

TEST(SimdPairs, AreChosenWhereTheProcessorHasThem) {
  EXPECT_TRUE(
      chooses(random_product(type, 70, 90, 40), prefers_pairs(type) ? "pairs" : "tiles", {right}));
}

TEST(SimdPairs, CrossTheBlocksOfAProductInEveryDirection) {
  const MatmulSetup fused{.alpha = 0.3, .beta = 2, .bias = uniform({1})};
  for (const Dims& size : {Dims{1061, 17, 35}, Dims{49, 1043, 33}, Dims{50, 47, 1029}}) {
    const Problem problem = random_product(type, size[0], size[1], size[2], fused);
    for (const Layouts& layouts :
         {Layouts{right}, Layouts{left, columns, right}, Layouts{strided}}) {
      ASSERT_TRUE(solves(problem, "pairs", layouts));
    }
  }
}

TEST(SimdPairs, KeepATinyFactorWhereverItLies) {
  // One is subnormal itself, and the other's product is.
  for (const auto& [tiny, other] : std::vector{std::pair{0x1p-130, 0x1p120}, {-0x1p-75, 0x1p-55}}) {
    for (const Dims& place : {Dims{0, 0}, Dims{17, 41}, Dims{34, 66}}) {
      Values a = filled({35, 67}, 0);
      Values b = filled({67, 35}, 0);
      a.at(place) = b.at({place[1], place[0]}) = tiny;
      for (const Layout& layout : {right, left}) {
        Values by_a =
            result_of(matmul_problem(type, a, filled({67, 35}, other), poisoned({35, 35})), layout);
        Values by_b =
            result_of(matmul_problem(type, filled({35, 67}, other), b, poisoned({35, 35})), layout);
        ASSERT_EQ(by_a.at({place[0], 3}), tiny * other);
        ASSERT_EQ(by_b.at({3, place[0]}), tiny * other);
      }
    }
  }
}

TEST(SimdPairs, KeepTinyQueriesKeysAndValues) {
  const Values tiny = uniform({70, 16}, 0x1p-127);
  const Values large = uniform({70, 16}, 0x1p127);
  EXPECT_TRUE(solves(attention_problem(type, tiny, large, uniform({70, 16})), "pairs"));
  EXPECT_TRUE(solves(attention_problem(type, large, tiny, uniform({70, 16})), "pairs"));
  const Values zeros = filled({70, 16}, 0);
  const Problem mean = attention_problem(type, zeros, zeros, filled({70, 16}, 0x1p-130));
  EXPECT_EQ(result_of(mean, right).elements, filled({70, 16}, 0x1p-130).elements);
}

}  // namespace
}  // namespace quern::test
