// References, and the ways to rearrange one.
#include <array>
#include <limits>
#include <type_traits>
#include <utility>

#include <Kokkos_Core.hpp>
#include <gtest/gtest.h>

#include <quern/softmax.hpp>
#include <quern/tensor_ref.hpp>

#include "tests/harness/layout.hpp"
#include "tests/harness/refusal.hpp"

namespace quern::test {
namespace {

using HostView = Kokkos::View<float***, Kokkos::LayoutLeft, Kokkos::HostSpace>;

static_assert(std::is_convertible_v<MutableTensorRef, TensorRef>);
static_assert(!std::is_convertible_v<TensorRef, MutableTensorRef>);
static_assert(std::is_same_v<decltype(transposed(HostView())), MutableTensorRef>);
static_assert(std::is_same_v<decltype(transposed(HostView::const_type())), TensorRef>);
static_assert(std::is_same_v<decltype(permuted(std::declval<TensorRef>(), {})), TensorRef>);
static_assert(
    std::is_same_v<decltype(reshaped(std::declval<MutableTensorRef>(), {})), MutableTensorRef>);

/// Whether any strides visit `offsets` in order under `extents`.
bool can_be_strided(const std::vector<Index>& offsets, const Dims& extents) {
  Dims strides = detail::row_major_strides(extents);
  for (int dim = 0; dim < extents.size(); ++dim) {
    strides[dim] = extents[dim] == 1 ? 0 : offsets[strides[dim]];
  }
  return offsets_of(extents, strides) == offsets;
}

/// Up to four random extents whose product is 24.
Dims random_factors() {
  Dims extents;
  for (Index dim = random_integer(1, 4); dim > 0; --dim) extents.push_back(1);
  for (const Index prime : {2, 2, 2, 3}) {
    extents[static_cast<int>(random_integer(0, extents.size() - 1))] *= prime;
  }
  return extents;
}

class References : public testing::Test {
 protected:
  std::array<float, 24> storage{};
  MutableTensorRef tensor{storage.data(), Memory::host, {2, 3, 4}};
};

TEST_F(References, AreDenseAndRowMajorByDefault) {
  EXPECT_EQ(tensor.type(), ElementType::float32);
  EXPECT_EQ(tensor.strides(), Dims(12, 4, 1));
  EXPECT_EQ(tensor.size(), 24);
  EXPECT_EQ(tensor.extent(-1), 4);
  EXPECT_EQ(tensor.stride(-3), 12);
}

TEST_F(References, DescribeAView) {
  const HostView view(storage.data(), 2, 3, 4);
  const TensorRef ref = Kokkos::subview(view, 1, Kokkos::ALL, std::pair(1, 3));
  EXPECT_EQ(ref.data(), &view(1, 0, 1));
  EXPECT_EQ(ref.memory(), Memory::host);
  EXPECT_EQ(ref.extents(), Dims(3, 2));
  EXPECT_EQ(ref.strides(), Dims(2, 6));
}

TEST_F(References, NeedOneStrideForEachOfAtMostEightExtents) {
  EXPECT_THROW(tensor.with_layout({2, 3}, {1}), std::invalid_argument);
  EXPECT_THROW(Dims(std::vector<int>(max_rank + 1, 1)), std::invalid_argument);
}

TEST_F(References, NeedKokkosToFindADefaultInstance) {
  if (Kokkos::is_initialized()) GTEST_SKIP() << "runs with --space=none";
  EXPECT_THROW(softmax(tensor, tensor), std::logic_error);
}

TEST_F(References, TransposeTheirLastTwoDimensions) {
  const MutableTensorRef result = transposed(tensor);
  EXPECT_EQ(result.data(), tensor.data());
  EXPECT_EQ(result.extents(), Dims(2, 4, 3));
  EXPECT_EQ(result.strides(), Dims(12, 1, 4));
  EXPECT_TRUE(refuses("transposed", {"[24]"}, [&] { transposed(reshaped(tensor, {24})); }));
}

TEST_F(References, PermuteInTheOrderGiven) {
  for (const Dims& order : {Dims{2, 0, 1}, Dims{-1, 0, -2}}) {
    const MutableTensorRef result = permuted(tensor, order);
    EXPECT_EQ(result.data(), tensor.data());
    EXPECT_EQ(result.extents(), Dims(4, 2, 3));
    EXPECT_EQ(result.strides(), Dims(1, 12, 4));
  }
}

TEST_F(References, RefuseAnOrderThatIsNoPermutation) {
  for (const Dims& order : {Dims{0, 1}, Dims{0, 1, 1}, Dims{0, 1, 3}, Dims{0, 2, -1},
                            Dims{0, 1, -4}, Dims{0, 1, 2, 3}}) {
    EXPECT_TRUE(
        refuses("permuted", {text_of(order), "[2, 3, 4]"}, [&] { permuted(tensor, order); }));
  }
}

TEST_F(References, SliceAndSelect) {
  const MutableTensorRef odd = sliced(tensor, -1, 1, 4, 2);
  EXPECT_EQ(odd.data(), storage.data() + 1);
  EXPECT_EQ(odd.extents(), Dims(2, 3, 2));
  EXPECT_EQ(odd.strides(), Dims(12, 4, 2));
  const MutableTensorRef middle = sliced(HostView(storage.data(), 2, 3, 4), 1, -2, -1);
  EXPECT_EQ(middle.data(), storage.data() + 2);
  EXPECT_EQ(middle.extents(), Dims(2, 1, 4));
  EXPECT_EQ(sliced(tensor, 0, 2, 2).extents(), Dims(0, 3, 4));
  EXPECT_EQ(sliced(tensor, 0, 0, 2, std::numeric_limits<Index>::max()).extents(), Dims(1, 3, 4));

  const MutableTensorRef last = selected(tensor, 1, -1);
  EXPECT_EQ(last.data(), storage.data() + 8);
  EXPECT_EQ(last.extents(), Dims(2, 4));
  EXPECT_EQ(last.strides(), Dims(12, 1));
}

TEST_F(References, RefuseWhatLiesOutside) {
  for (const Dims& range : {Dims{0, 4}, Dims{-4, 2}, Dims{2, 1}}) {
    EXPECT_TRUE(refuses("sliced", {"[2, 3, 4]"}, [&] { sliced(tensor, 1, range[0], range[1]); }));
  }
  EXPECT_TRUE(refuses("sliced", {"step = 0"}, [&] { sliced(tensor, 1, 0, 2, 0); }));
  EXPECT_TRUE(refuses("sliced", {"dim = 3"}, [&] { sliced(tensor, 3, 0, 1); }));
  for (const Index index : {3, -4})
    EXPECT_TRUE(refuses("selected", {"[2, 3, 4]"}, [&] { selected(tensor, 1, index); }));
}

TEST_F(References, ExpandAsNumPyBroadcasts) {
  const TensorRef column = sliced(tensor, 2, 0, 1);
  EXPECT_EQ(quern::expanded(column, {5, -1, 3, 7}).extents(), Dims(5, 2, 3, 7));
  EXPECT_EQ(quern::expanded(column, {5, -1, 3, 7}).strides(), Dims(0, 12, 4, 0));
  for (const Dims& extents :
       {Dims{3, 4}, Dims{2, 4, 1}, Dims{-1, 2, 3, 1}, Dims{2, 3, -2}, Dims{2, 3, Index{1} << 62}})
    EXPECT_TRUE(refuses("expanded", {text_of(extents)}, [&] { quern::expanded(column, extents); }));
}

TEST_F(References, ReshapeToAnyMixOfIntegers) {
  const HostView view(storage.data(), 2, 3, 4);
  EXPECT_EQ(reshaped(view, {view.extent(0), 3U, short{2}, -1}).extents(), Dims(2, 3, 2, 2));
  EXPECT_EQ(reshaped(tensor.with_layout({1, 1}, {5, 7}), {}).rank(), 0);
  EXPECT_EQ(reshaped(tensor.with_layout({0, 3}, {1, 1}), {5, -1}).extents(), Dims(5, 0));
}

TEST_F(References, RefuseToReshapeToAnotherCount) {
  constexpr Index wraps_to_24 = (Index{1} << 62) + 6;
  for (const Dims& extents :
       {Dims{25}, Dims{5, -1}, Dims{-1, -1}, Dims{-2, -12}, Dims{0, -1}, Dims{4, wraps_to_24}}) {
    EXPECT_TRUE(
        refuses("reshaped", {text_of(extents), "[2, 3, 4]"}, [&] { reshaped(tensor, extents); }));
  }
}

TEST_F(References, ReshapeExactlyWhenNoCopyIsNeeded) {
  for (int round = 0; round < 200; ++round) {
    const Dims from = random_factors();
    const Dims to = random_factors();
    for (const Layout& layout : all_layouts) {
      const Dims strides = place(filled(from, 0), tensor.type(), layout).strides;
      const TensorRef source = tensor.with_layout(from, strides);
      const std::vector<Index> offsets = offsets_of(from, strides);
      SCOPED_TRACE(text_of(from) + " with strides " + text_of(strides) + " as " + text_of(to));
      if (can_be_strided(offsets, to)) {
        ASSERT_EQ(offsets_of(to, reshaped(source, to).strides()), offsets);
      } else {
        ASSERT_TRUE(refuses("reshaped", {"copy"}, [&] { reshaped(source, to); }));
      }
    }
  }
}

}  // namespace
}  // namespace quern::test
