// The search for shared addresses, against a list of every address.
#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "core/runtime/overlap.hpp"
#include "tests/harness/values.hpp"

namespace quern::test {
namespace {

constexpr int rounds = 20'000;

class OverlapSearch : public testing::Test {
 protected:
  TensorRef random_tensor() const {
    const ElementType type = data_types[random_integer(0, 3)];
    Dims extents;
    Dims strides;
    for (Index dim = random_integer(0, 4); dim > 0; --dim) {
      extents.push_back(random_integer(0, 30) == 0 ? 0 : random_integer(1, 4));
      strides.push_back(random_integer(-12, 12));
    }
    return {middle() + random_integer(-12, 12) * size_of(type), type, Memory::host, extents,
            strides};
  }

  /// In ascending order, as distances from the middle of the buffer.
  std::vector<Index> bytes_of(const TensorRef& tensor) const {
    const int size = size_of(tensor.type());
    std::vector<Index> bytes;
    for (const Index offset : offsets_of(tensor.extents(), tensor.strides())) {
      for (int i = 0; i < size; ++i) bytes.push_back(start_of(tensor) + offset * size + i);
    }
    std::sort(bytes.begin(), bytes.end());
    return bytes;
  }

  std::string describe(const TensorRef& tensor) const {
    return std::string(name_of(tensor.type())) + " " + text_of(tensor.extents()) +
           " with strides " + text_of(tensor.strides()) + " at byte " +
           std::to_string(start_of(tensor));
  }

  const std::byte* middle() const { return buffer_.data() + buffer_.size() / 2; }

 private:
  Index start_of(const TensorRef& tensor) const {
    return static_cast<const std::byte*>(tensor.data()) - middle();
  }

  alignas(double) std::array<std::byte, 4096> buffer_{};
};

TEST_F(OverlapSearch, FindsExactlyThePairsThatShareAByte) {
  int intersecting = 0;
  for (int round = 0; round < rounds; ++round) {
    const TensorRef a = random_tensor();
    const TensorRef b = random_tensor();
    const std::vector<Index> in_a = bytes_of(a);
    const std::vector<Index> in_b = bytes_of(b);
    const bool shared = std::any_of(in_a.begin(), in_a.end(), [&](Index byte) {
      return std::binary_search(in_b.begin(), in_b.end(), byte);
    });
    ASSERT_EQ(detail::intersect(a, b), shared) << describe(a) << " and " << describe(b);
    intersecting += shared ? 1 : 0;
  }
  EXPECT_NEAR(intersecting, 0.5 * rounds, 0.4 * rounds) << "both answers should be common";
}

TEST_F(OverlapSearch, FindsExactlyTheTensorsThatRepeatAnAddress) {
  int repeating = 0;
  for (int round = 0; round < rounds; ++round) {
    const TensorRef tensor = random_tensor();
    const std::vector<Index> bytes = bytes_of(tensor);
    const bool repeats = std::adjacent_find(bytes.begin(), bytes.end()) != bytes.end();
    ASSERT_EQ(detail::overlaps_itself(tensor), repeats) << describe(tensor);
    repeating += repeats ? 1 : 0;
  }
  EXPECT_NEAR(repeating, 0.5 * rounds, 0.4 * rounds) << "both answers should be common";
}

TEST_F(OverlapSearch, TellsSlicesOfAVastTensorApart) {
  // Queries, keys and values side by side, as [batch, length, heads, 3, dim]. None is accessed.
  constexpr Index length = 1'000'003;
  constexpr Index heads = 32;
  constexpr Index dim = 128;
  const auto slice = [&](Index first) {
    return TensorRef(middle() - 2048 + first, ElementType::boolean, Memory::host,
                     {64, heads, length, dim},
                     {length * heads * 3 * dim, 3 * dim, heads * 3 * dim, 1});
  };
  EXPECT_FALSE(detail::overlaps_itself(slice(0)));
  EXPECT_FALSE(detail::intersect(slice(0), slice(dim)));
  EXPECT_FALSE(detail::intersect(slice(0), slice(2 * dim)));
  EXPECT_TRUE(detail::intersect(slice(0), slice(dim - 1)));
  EXPECT_TRUE(detail::intersect(slice(0), slice(2 * dim + 1)));
}

}  // namespace
}  // namespace quern::test
