// Float products on matrix units, which take each factor as several terms of fewer bits.
#include <algorithm>
#include <cmath>

#include "core/runtime/schedule.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/harness/fixtures.hpp"

namespace quern::test {
namespace {

class FloatProducts : public testing::TestWithParam<std::string_view> {
 protected:
  static constexpr ElementType type = ElementType::float32;

  void SetUp() override {
    if (!has_schedule(GetParam())) GTEST_SKIP() << "this space lacks the schedule";
  }

  static Values scaled(const Values& values, int exponent) {
    return rounded(mapped(values, [&](double x) { return std::ldexp(x, exponent); }), type);
  }

  static Values product_of(const Values& a, const Values& b) {
    const Operand left(a, type);
    const Operand right(b, type);
    const Operand c(filled({a.extents[0], b.extents[1]}, 0), type);
    const detail::ForcedSchedule force(GetParam());
    detail::matmul(executor(), left.ref(), right.ref(), c.ref(), {});
    return c.values();
  }
};
INSTANTIATE_TEST_SUITE_P(, FloatProducts,
                         testing::Values("tiles", "float_warpgroups", "small_float_warpgroups"));

TEST_P(FloatProducts, PermuteEveryBitAtEveryMagnitude) {
  constexpr Index n = 67;
  const auto partner = [](Index i) { return (i * 29 + 5) % n; };
  const Values permutation =
      tabulated({n, n}, [&](const Dims& i) { return i[1] == partner(i[0]) ? 1 : 0; });
  Values x = uniform({n, n});
  for (double& element : x.elements)
    element = rounded(std::ldexp(element, static_cast<int>(random_integer(-149, 127))), type);
  x.elements[0] = limits_of(type).largest;
  x.elements[1] = limits_of(type).smallest_subnormal;

  Values rows = product_of(permutation, x);
  Values cols = product_of(x, permutation);
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j < n; ++j) {
      ASSERT_EQ(rows.at({i, j}), x.at({partner(i), j}));
      ASSERT_EQ(cols.at({j, partner(i)}), x.at({j, i}));
    }
  }
}

TEST_P(FloatProducts, KeepTheirAccuracyAtTheEndsOfTheRange) {
  for (const auto& [of_a, of_b] :
       std::vector{std::pair{-130, 100}, {100, -130}, {-60, -60}, {120, -120}, {60, 60}}) {
    const Problem problem = matmul_problem(type, scaled(uniform({19, 70}), of_a),
                                           scaled(uniform({70, 21}), of_b), poisoned({19, 21}));
    EXPECT_TRUE(solves(problem, GetParam(), {right})) << of_a << ", " << of_b;
  }
}

TEST_P(FloatProducts, AreAsAccurateAsMultiplyAdds) {
  constexpr Index n = 24;
  for (const Index depth : {128, 2048}) {
    Values a = rounded(uniform({n, depth}), type);
    Values b = rounded(uniform({depth, n}), type);
    Values c = product_of(a, b);
    double ours = 0;
    double theirs = 0;
    for (Index i = 0; i < n * n; ++i) {
      double exact = 0;
      float running = 0;
      for (Index k = 0; k < depth; ++k) {
        const double term = a.elements[i / n * depth + k] * b.elements[k * n + i % n];
        exact += term;
        running = static_cast<float>(running + term);
      }
      ours = std::hypot(ours, c.elements[i] - exact);
      theirs = std::hypot(theirs, running - exact);
    }
    // Where a back end has multiply-adds, they round each product too.
    EXPECT_LE(ours, (needs_hopper(GetParam()) ? 1 : 1.3) * theirs) << "depth " << depth;
  }
}

}  // namespace
}  // namespace quern::test
