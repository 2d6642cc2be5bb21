// Transpose has the same schedules, and its tests walk the edges of their tiles.
#include "tests/cases/permute.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "core/runtime/schedule.hpp"
#include "tests/harness/fixtures.hpp"

namespace quern::test {
namespace {

Problem random_permute(ElementType type, const Dims& extents, const Dims& order) {
  return permute_problem(type, uniform(extents), order);
}

std::vector<Index> identity(int rank) {
  std::vector<Index> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Dims random_order(int rank) {
  std::vector<Index> order = identity(rank);
  for (int i = 1; i < rank; ++i) std::swap(order[i], order[random_integer(0, i)]);
  return order;
}

Layout random_layout() { return all_layouts[random_integer(0, std::ssize(all_layouts) - 1)]; }

using Permute = VariantTest;
QUERN_TEST_VARIANTS(Permute, any_schedule, "boxes", "scalar");

TEST_P(Permute, GivesTheWorkedExample) {
  const Problem problem = permute_problem(type(), {{2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8}}, {2, 0, 1});
  EXPECT_TRUE(solves(with_answer(problem, {1, 3, 5, 7, 2, 4, 6, 8}), schedule()));
}

TEST_P(Permute, TakesEveryOrder) {
  for (const Dims& extents : {Dims{37, 3, 18}, Dims{8, 3, 16, 8}, Dims{3, 2, 5, 2, 3}}) {
    const Values x = uniform(extents);
    std::vector<Index> order = identity(extents.size());
    do {
      ASSERT_TRUE(solves(permute_problem(type(), x, order), schedule()));
    } while (std::next_permutation(order.begin(), order.end()));
  }
}

TEST_P(Permute, HandlesEveryRank) {
  for (int rank = 0; rank <= max_rank; ++rank) {
    Dims extents;
    for (int dim = 0; dim < rank; ++dim) extents.push_back(2 + dim % 2);
    std::vector<Index> backwards = identity(rank);
    std::ranges::reverse(backwards);
    ASSERT_TRUE(solves(random_permute(type(), extents, backwards), schedule()));
    ASSERT_TRUE(solves(random_permute(type(), extents, random_order(rank)), schedule(), {padded}));
  }
}

TEST_P(Permute, CountsNegativeDimsFromTheLast) {
  const Values x = uniform({3, 4, 5});
  const Problem positive = permute_problem(type(), x, {2, 0, 1});
  EXPECT_TRUE(
      solves(with_answer(permute_problem(type(), x, {-1, 0, -2}), positive.output().exact.elements),
             schedule()));
}

TEST_P(Permute, HandlesThinShapes) {
  for (const Index thin : {1, 2, 3, 5, 8, 17}) {
    ASSERT_TRUE(solves(random_permute(type(), {2, 1031, thin}, {0, 2, 1}), schedule()));
    ASSERT_TRUE(solves(random_permute(type(), {2, thin, 1031}, {0, 2, 1}), schedule()));
    ASSERT_TRUE(solves(random_permute(type(), {33, 35, thin}, {1, 0, 2}), schedule()));
    ASSERT_TRUE(solves(random_permute(type(), {thin, 257, 3}, {2, 1, 0}), schedule()));
  }
}

TEST_P(Permute, HandlesRandomShapesInRandomLayouts) {
  constexpr Index sizes[] = {1, 2, 3, 4, 7, 8, 16, 31, 33, 64, 65, 130};
  for (int draw = 0; draw < 60; ++draw) {
    const auto rank = static_cast<int>(random_integer(2, 6));
    Dims extents;
    while (extents.size() < rank) {
      const Index extent = sizes[random_integer(0, std::ssize(sizes) - 1)];
      if (count_of(extents) * extent <= 10'000) extents.push_back(extent);
    }
    const Problem problem = random_permute(type(), extents, random_order(rank));
    ASSERT_TRUE(solves(problem, schedule(), {random_layout(), random_layout()}));
  }
}

TEST_P(Permute, ReadsThroughZeroStrides) {
  for (const Dims& distinct : {Dims{1, 1, 1}, Dims{1, 35, 19}, Dims{3, 1, 19}, Dims{3, 35, 1}}) {
    const Problem problem =
        permute_problem(type(), expanded(uniform(distinct), {3, 35, 19}), {2, 0, 1});
    EXPECT_TRUE(solves(problem, schedule(), {broadcast, padded}));
  }
}

TEST_P(Permute, KeepsEveryBit) {
  // A quarter of the elements have every bit of the exponent set, so some are signalling NaN.
  const Dims extents{5, 24, 40};
  const Index size = size_of(type());
  Bytes original(count_of(extents) * size);
  for (std::byte& byte : original) byte = static_cast<std::byte>(random_integer(0, 255));
  const std::byte exponent_end{
      static_cast<unsigned char>(type() == ElementType::float64 ? 0xF0 : 0x80)};
  for (Index i = 0; i < count_of(extents); i += 4) {
    original[(i + 1) * size - 1] |= std::byte(type() == ElementType::float16 ? 0x7C : 0x7F);
    original[(i + 1) * size - 2] |= exponent_end;
  }
  const Operand x(filled(extents, 0), type());
  const Operand y(filled({40, 5, 24}, 0), type());
  copy_bytes(x.ref().data(), space_memory(), original.data(), Memory::host, std::ssize(original));

  const detail::ForcedSchedule force(schedule());
  detail::permute(executor(), x.ref(), y.ref(), {2, 0, 1});

  Bytes result(original.size());
  copy_bytes(result.data(), Memory::host, y.ref().data(), space_memory(), std::ssize(result));
  const std::vector<Index> targets = offsets_of(extents, {24, 1, 5 * 24});
  for (Index byte = 0; byte < std::ssize(original); ++byte) {
    ASSERT_EQ(result[targets[byte / size] * size + byte % size], original[byte])
        << "element " << byte / size;
  }
}

TEST_P(Permute, AcceptsEmptyTensors) {
  for (const Dims& extents : {Dims{0, 2, 3}, Dims{2, 0, 3}, Dims{2, 3, 0}}) {
    EXPECT_TRUE(solves(random_permute(type(), extents, {2, 0, 1}), schedule()));
  }
}

using PermuteInRuns = VariantTest;
QUERN_TEST_VARIANTS(PermuteInRuns, "runs");

TEST_P(PermuteInRuns, TakesEveryOrderOfOddExtentsAtAnyAlignment) {
  for (const Dims& extents : {Dims{67, 3, 45}, Dims{5, 131, 29}, Dims{37, 51, 2}}) {
    const Values x = uniform(extents);
    std::vector<Index> order = identity(3);
    while (std::next_permutation(order.begin(), order.end())) {
      const Problem problem = permute_problem(type(), x, order);
      for (const Layout& layout : {right, shifted, left})
        ASSERT_TRUE(solves(problem, schedule(), {layout}));
    }
  }
}

using PermuteInPacks = VariantTest;
QUERN_TEST_VARIANTS(PermuteInPacks, "packed", "packed_tiles");

TEST_P(PermuteInPacks, TakesEveryOrderThatItHolds) {
  const Values x = uniform({3, 9, 2, 35});
  std::vector<Index> order = identity(4);
  do {
    const bool keeps_lines = order.back() == 3;
    if (keeps_lines != (schedule() == "packed")) continue;
    ASSERT_TRUE(solves(permute_problem(type(), x, order), schedule(), {padded}));
  } while (std::next_permutation(order.begin(), order.end()));
}

}  // namespace
}  // namespace quern::test
