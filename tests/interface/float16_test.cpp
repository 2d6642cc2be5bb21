// The 16-bit types, against their definition.
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include <gtest/gtest.h>

#include <quern/float16.hpp>

namespace quern::test {
namespace {

template <class T>
class TwoByteFloats : public testing::Test {
 protected:
  static constexpr int fraction_bits = std::is_same_v<T, float16> ? 10 : 7;
  static constexpr int bias = std::is_same_v<T, float16> ? 15 : 127;
  static constexpr int infinity_bits = std::is_same_v<T, float16> ? 0x7C00 : 0x7F80;
  static constexpr int sign_bit = 0x8000;

  static_assert(sizeof(T) == 2 && std::is_trivially_copyable_v<T>);

  /// What positive `bits` stand for. Those of infinity give the first power of two out of range.
  static double value_of(int bits) {
    const int exponent = bits >> fraction_bits;
    const double fraction = std::ldexp(bits % (1 << fraction_bits), -fraction_bits);
    return exponent == 0 ? std::ldexp(fraction, 1 - bias)
                         : std::ldexp(1 + fraction, exponent - bias);
  }

  template <class Wide>
  static void expect_rounding_from() {
    const auto rounds_to = [](Wide value, int bits) {
      return T(value).bits() == bits && T(-value).bits() == (bits | sign_bit);
    };
    for (int bits = 0; bits < infinity_bits; ++bits) {
      const auto tie = static_cast<Wide>((value_of(bits) + value_of(bits + 1)) / 2);
      ASSERT_TRUE(rounds_to(static_cast<Wide>(value_of(bits)), bits)) << bits;
      ASSERT_TRUE(rounds_to(std::nextafter(tie, Wide{0}), bits)) << bits;
      ASSERT_TRUE(rounds_to(tie, bits + bits % 2)) << bits;
      ASSERT_TRUE(rounds_to(std::nextafter(tie, 2 * tie), bits + 1)) << bits;
    }
    using Limits = std::numeric_limits<Wide>;
    EXPECT_TRUE(rounds_to(Limits::denorm_min(), 0));
    EXPECT_TRUE(rounds_to(Limits::max(), infinity_bits));
    EXPECT_TRUE(rounds_to(Limits::infinity(), infinity_bits));
    EXPECT_TRUE(std::isnan(static_cast<float>(T(Limits::quiet_NaN()))));
  }
};

using BothTypes = testing::Types<float16, bfloat16>;
TYPED_TEST_SUITE(TwoByteFloats, BothTypes);

TYPED_TEST(TwoByteFloats, WidenEveryBitPatternExactly) {
  for (int bits = 0; bits < TestFixture::sign_bit; ++bits) {
    const float positive = TypeParam::from_bits(bits);
    const float negative = TypeParam::from_bits(bits | TestFixture::sign_bit);
    if (bits > TestFixture::infinity_bits) {
      ASSERT_TRUE(std::isnan(positive) && std::isnan(negative)) << bits;
      continue;
    }
    const bool finite = bits < TestFixture::infinity_bits;
    ASSERT_EQ(positive, finite ? TestFixture::value_of(bits) : HUGE_VAL) << bits;
    ASSERT_EQ(negative, -positive) << bits;
    ASSERT_TRUE(std::signbit(negative) && !std::signbit(positive)) << bits;
  }
}

TYPED_TEST(TwoByteFloats, RoundFloatsToNearestEvenAtEveryTie) {
  TestFixture::template expect_rounding_from<float>();
}

TYPED_TEST(TwoByteFloats, RoundDoublesOnceAtEveryTie) {
  TestFixture::template expect_rounding_from<double>();
}

TYPED_TEST(TwoByteFloats, KeepANanWhosePayloadIsAllInTheDroppedBits) {
  const auto nan = __builtin_bit_cast(float, std::uint32_t{0x7F800001});
  EXPECT_TRUE(std::isnan(static_cast<float>(TypeParam(nan))));
}

TYPED_TEST(TwoByteFloats, KnowTheirLimits) {
  using Limits = std::numeric_limits<TypeParam>;
  const auto one = TypeParam(1).bits();
  EXPECT_EQ(Limits::digits, TestFixture::fraction_bits + 1);
  EXPECT_EQ(float{Limits::epsilon()}, TestFixture::value_of(one + 1) - 1);
  EXPECT_EQ(float{Limits::denorm_min()}, TestFixture::value_of(1));
  EXPECT_EQ(float{Limits::min()}, std::ldexp(1.0, 1 - TestFixture::bias));
  EXPECT_EQ(float{Limits::max()}, TestFixture::value_of(TestFixture::infinity_bits - 1));
  EXPECT_EQ(float{Limits::lowest()}, -float{Limits::max()});
  EXPECT_EQ(float{Limits::infinity()}, HUGE_VALF);
  EXPECT_TRUE(std::isnan(float{Limits::quiet_NaN()}));
}

TYPED_TEST(TwoByteFloats, ComputeInFloatAndRoundWhenStored) {
  const TypeParam one = 1;
  const TypeParam half_step = std::ldexp(1.0F, -TestFixture::fraction_bits - 1);
  EXPECT_GT(one + half_step, 1.0F);
  TypeParam x = one;
  EXPECT_EQ(float{x += half_step}, 1.0F);
  EXPECT_EQ(float{x *= 6}, 6.0F);
  EXPECT_EQ(float{x -= 1}, 5.0F);
  EXPECT_EQ(float{x /= 4}, 1.25F);
  EXPECT_TRUE(-x < one && one < x);
}

TEST(TwoByteConversions, GoFromOneTypeToTheOther) {
  static_assert(float16(1.0F).bits() == 0x3C00 && bfloat16(1.0F).bits() == 0x3F80);
  EXPECT_EQ(float{bfloat16(float16(65'504))}, 65'536.0F);
  EXPECT_EQ(float{float16(bfloat16(65'536))}, HUGE_VALF);
}

}  // namespace
}  // namespace quern::test
