// The stated bounds of the vector functions, on the SIMD target that the library has chosen.
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include <gtest/gtest.h>

#include "backends/openmp/simd/targets.hpp"
#include "tests/simd/probe.hpp"

namespace quern::test {
namespace {

const Probe& probe() { return probes().at(detail::simd::chosen_target()); }

template <class Real>
class VectorMath : public testing::Test {
 protected:
  using Limits = std::numeric_limits<Real>;
  using Function = void (*)(std::span<Real>);

  static const MathProbe<Real>& math() { return probe(); }

  static Real at(Function function, Real x) {
    function({&x, 1});
    return x;
  }

  /// Negative numbers down to `least`: evenly spaced ones, and some of every size.
  static std::vector<Real> points_down_to(Real least) {
    constexpr int count = 200'003;
    std::vector<Real> points;
    for (int i = 1; i <= count; ++i) {
      const Real share = static_cast<Real>(i) / count;
      points.push_back(least * share);
      points.push_back(least * std::exp2((Limits::min_exponent + 2) * share));
    }
    return points;
  }

  /// In units of the last place of the exact result.
  template <class Exact>
  static double worst_error(Function function, const std::vector<Real>& points, Exact exact_at) {
    std::vector<Real> results = points;
    function(results);
    double worst = 0;
    for (std::size_t i = 0; i < points.size(); ++i) {
      const long double exact = exact_at(static_cast<long double>(points[i]));
      const auto error = static_cast<double>(
          std::ldexp(std::abs(results[i] - exact), Limits::digits - 1 - std::ilogb(exact)));
      if (std::isnan(error)) return error;
      worst = std::max(worst, error);
    }
    return worst;
  }
};
using Reals = testing::Types<float, double>;
TYPED_TEST_SUITE(VectorMath, Reals);

TYPED_TEST(VectorMath, Exp2KeepsItsBoundOverAllNormalResults) {
  const auto points = this->points_down_to(TestFixture::Limits::min_exponent - 1);
  EXPECT_LE(this->worst_error(this->math().exp2, points, [](auto x) { return std::exp2(x); }), 1.5);
}

TYPED_TEST(VectorMath, Exp2IsExactAtWholeNumbers) {
  for (int power = 0; power >= TestFixture::Limits::min_exponent - 1; --power) {
    ASSERT_EQ(this->at(this->math().exp2, power), std::ldexp(TypeParam{1}, power));
  }
}

TYPED_TEST(VectorMath, Exp2FlushesToZeroAndKeepsNan) {
  const auto exp2 = this->math().exp2;
  const TypeParam last = TestFixture::Limits::min_exponent - 1;
  for (const TypeParam x : {std::nextafter(last, 2 * last), 2 * last, TypeParam(-1e10),
                            TestFixture::Limits::lowest(), -TestFixture::Limits::infinity()}) {
    EXPECT_EQ(this->at(exp2, x), 0) << x;
  }
  for (const TypeParam x : {TestFixture::Limits::quiet_NaN(), -TestFixture::Limits::quiet_NaN(),
                            TestFixture::Limits::infinity()}) {
    EXPECT_TRUE(std::isnan(this->at(exp2, x))) << x;
  }
}

TYPED_TEST(VectorMath, LogKeepsItsBoundAndItsLimits) {
  const auto log = this->math().log;
  std::vector<TypeParam> points;
  for (const TypeParam x : this->points_down_to(-3)) points.insert(points.end(), {-x, -1 / x});
  std::erase(points, 1);
  EXPECT_LE(this->worst_error(log, points, [](auto x) { return std::log(x); }), 3);
  EXPECT_EQ(this->at(log, 1), 0);
  EXPECT_EQ(this->at(log, 0), -TestFixture::Limits::infinity());
  EXPECT_EQ(this->at(log, TestFixture::Limits::infinity()), TestFixture::Limits::infinity());
  EXPECT_TRUE(std::isnan(this->at(log, -1)));
  EXPECT_TRUE(std::isnan(this->at(log, TestFixture::Limits::quiet_NaN())));
}

TYPED_TEST(VectorMath, TanhKeepsItsBoundAndItsLimits) {
  const auto tanh = this->math().tanh;
  const auto points = this->points_down_to(-25);
  EXPECT_LE(this->worst_error(tanh, points, [](auto x) { return std::tanh(x); }), 4);
  EXPECT_EQ(this->at(tanh, 0.75), -this->at(tanh, -0.75));
  EXPECT_EQ(this->at(tanh, 0), 0);
  EXPECT_EQ(this->at(tanh, TestFixture::Limits::max()), 1);
  EXPECT_EQ(this->at(tanh, -TestFixture::Limits::infinity()), -1);
  EXPECT_TRUE(std::isnan(this->at(tanh, TestFixture::Limits::quiet_NaN())));
}

template <class T>
class VectorConversion : public testing::Test {
 protected:
  static const ConversionProbe<T>& conversions() { return probe(); }

  static std::vector<T> every_number() {
    std::vector<T> numbers(1 << 16);
    for (std::uint32_t bits = 0; bits < numbers.size(); ++bits) numbers[bits] = T::from_bits(bits);
    return numbers;
  }

  static bool are_same(float a, float b) {
    return std::isnan(a) ? std::isnan(b)
                         : std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b);
  }
};
using TwoByteTypes = testing::Types<float16, bfloat16>;
TYPED_TEST_SUITE(VectorConversion, TwoByteTypes);

TYPED_TEST(VectorConversion, WidensEveryNumberExactly) {
  const std::vector<TypeParam> numbers = this->every_number();
  std::vector<float> wide(numbers.size());
  this->conversions().widen(numbers, wide.data());
  for (std::size_t i = 0; i < wide.size(); ++i)
    ASSERT_TRUE(this->are_same(wide[i], numbers[i])) << i;
}

TYPED_TEST(VectorConversion, RoundsAsTheScalarTypeDoesAroundEveryTie) {
  // With any upper half, these lower halves make each type's ties and their neighbours.
  std::vector<float> wide;
  for (std::uint32_t upper = 0; upper < 1 << 16; ++upper) {
    for (const std::uint32_t tie : {0, 0x1000, 0x2000, 0x3000, 0x4000, 0x8000}) {
      for (const int step : {-1, 0, 1})
        wide.push_back(std::bit_cast<float>((upper << 16) + tie + step));
    }
  }
  std::vector<TypeParam> narrow(wide.size());
  this->conversions().narrow(wide, narrow.data());
  for (std::size_t i = 0; i < wide.size(); ++i) {
    ASSERT_TRUE(this->are_same(narrow[i], TypeParam(wide[i]))) << std::hexfloat << wide[i];
  }
}

}  // namespace
}  // namespace quern::test
