// The 16-bit types in kernels that a user writes.
#include <cmath>

#include <Kokkos_Core.hpp>
#include <gtest/gtest.h>

#include <quern/axpby.hpp>
#include <quern/float16.hpp>

#include "tests/harness/kokkos_space.hpp"

namespace quern::test {

// nvcc wants a function that holds a device lambda to have a name and linkage.
namespace user_kernels {

constexpr int bit_patterns = 1 << 16;

/// Stores minus three times each number that `T` holds.
template <class T, class Space>
void triple(const Space& space, const Kokkos::View<T*, Space>& results) {
  Kokkos::parallel_for(
      Kokkos::RangePolicy<Space, Kokkos::IndexType<int>>(space, 0, bit_patterns),
      KOKKOS_LAMBDA(int bits) {
        T x = T::from_bits(bits);
        x *= 3;
        results(bits) = -x;
      });
}

/// Fills with 0, 1, 2, ..., lets quern halve that, and sums it, with no fence in between.
template <class T, class Space>
T sum_of_halves(const Space& space, int count) {
  const Kokkos::View<T*, Space> x("x", count);
  const Kokkos::RangePolicy<Space, Kokkos::IndexType<int>> range(space, 0, count);
  Kokkos::parallel_for(
      range, KOKKOS_LAMBDA(int i) { x(i) = i; });
  quern::axpby(space, 0.5, x, 0, x);
  T sum = 0;
  Kokkos::parallel_reduce(
      range, KOKKOS_LAMBDA(int i, T& partial) { partial += x(i); }, sum);
  return sum;
}

}  // namespace user_kernels

namespace {

template <class T, class Space>
void expect_same_arithmetic_as_host(const Space& space) {
  const Kokkos::View<T*, Space> results("results", user_kernels::bit_patterns);
  user_kernels::triple(space, results);
  const auto on_host = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), results);
  for (int bits = 0; bits < user_kernels::bit_patterns; ++bits) {
    const T expected = -3.0 * static_cast<double>(T::from_bits(bits));
    if (std::isnan(float{expected})) {
      ASSERT_TRUE(std::isnan(float{on_host(bits)})) << bits;
    } else {
      ASSERT_EQ(on_host(bits).bits(), expected.bits()) << bits;
    }
  }
}

TEST(UserKernel, ConvertsAndRoundsEveryNumberAsTheHostDoes) {
  with_space([](const auto& space) {
    expect_same_arithmetic_as_host<float16>(space);
    expect_same_arithmetic_as_host<bfloat16>(space);
  });
}

TEST(UserKernel, FeedsACallAndReducesItsResult) {
  with_space([](const auto& space) {
    EXPECT_EQ(float{user_kernels::sum_of_halves<float16>(space, 21)}, 105.0F);
    EXPECT_EQ(float{user_kernels::sum_of_halves<bfloat16>(space, 21)}, 105.0F);
  });
}

}  // namespace
}  // namespace quern::test
