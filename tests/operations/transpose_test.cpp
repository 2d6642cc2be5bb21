#include <iterator>

#include "core/runtime/schedule.hpp"
#include "tests/cases/permute.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/trace.hpp"

namespace quern::test {
namespace {

Problem random_transpose(ElementType type, const Dims& extents) {
  return transpose_problem(type, uniform(extents));
}

class Transpose : public VariantTest {
 protected:
  /// `packed` and `scalar` are for tensors that share their fastest dimension.
  static bool copies_lines() { return schedule() == "packed" || schedule() == "scalar"; }

  /// Layouts that the schedule holds, whatever the extents.
  static Layouts layouts() { return {padded, copies_lines() ? padded_columns : padded}; }
};
QUERN_TEST_VARIANTS(Transpose, "packed", "scalar", "packed_tiles", "boxes");

TEST_P(Transpose, GivesTheWorkedExample) {
  const Problem problem = transpose_problem(type(), {{2, 3}, {1, 2, 3, 4, 5, 6}});
  EXPECT_TRUE(solves(with_answer(problem, {1, 4, 2, 5, 3, 6}), schedule(), layouts()));
}

TEST_P(Transpose, HandlesSizesAroundEveryTileEdge) {
  const std::vector<Index> sizes = around({3, 8, 32, 64, 128});
  for (const Index rows : sizes) {
    for (const Index cols : sizes) {
      ASSERT_TRUE(solves(random_transpose(type(), {rows, cols}), schedule(), layouts()));
    }
  }
}

TEST_P(Transpose, HandlesManyTilesWithARaggedEdge) {
  EXPECT_TRUE(solves(random_transpose(type(), {462, 1024}), schedule(), layouts()));
}

TEST_P(Transpose, HandlesEveryRank) {
  Dims extents{3};
  for (const Index extent : {2, 3, 2, 2, 3, 5, 9}) {
    extents.push_back(extent);
    ASSERT_TRUE(solves(random_transpose(type(), extents), schedule(), layouts()));
  }
}

TEST_P(Transpose, HandlesMoreBatchesThanAGridDimensionHolds) {
  QUERN_SLOW(tag::many_tasks);
  EXPECT_TRUE(solves(random_transpose(type(), {66'000, 2, 2}), schedule(), layouts()));
}

TEST_P(Transpose, KeepsEveryBitPattern) {
  // Every 16-bit pattern, and so signalling NaN of each type, fills the top of some element.
  constexpr Index side = 256;
  const Index size = size_of(type());
  Bytes original(side * side * size);
  for (std::byte& byte : original) byte = static_cast<std::byte>(random_integer(0, 255));
  for (Index i = 0; i < side * side; ++i) {
    original[(i + 1) * size - 1] = static_cast<std::byte>(i / side);
    original[(i + 1) * size - 2] = static_cast<std::byte>(i % side);
  }
  const Operand x(filled({side, side}, 0), type());
  const Operand y(filled({side, side}, 0), type(), copies_lines() ? left : right);
  copy_bytes(x.ref().data(), space_memory(), original.data(), Memory::host, std::ssize(original));

  const detail::ForcedSchedule force(schedule());
  const Trace trace = trace_of([&] { detail::transpose(executor(), x.ref(), y.ref()); });
  ASSERT_EQ(trace.kernels, std::vector{"quern::transpose::" + std::string(schedule())});

  Bytes result(original.size());
  copy_bytes(result.data(), Memory::host, y.ref().data(), space_memory(), std::ssize(result));
  const std::vector<Index> targets =
      offsets_of({side, side}, {y.ref().stride(1), y.ref().stride(0)});
  for (Index byte = 0; byte < std::ssize(original); ++byte) {
    ASSERT_EQ(result[targets[byte / size] * size + byte % size], original[byte])
        << "element " << byte / size;
  }
}

TEST_P(Transpose, AcceptsEmptyTensors) {
  for (const Dims& extents : {Dims{0, 0}, Dims{0, 5}, Dims{5, 0}, Dims{0, 2, 3}}) {
    EXPECT_TRUE(solves(random_transpose(type(), extents), schedule(), layouts()));
  }
}

using TransposeLayouts = VariantTest;
QUERN_TEST_VARIANTS(TransposeLayouts, any_schedule, "boxes");

TEST_P(TransposeLayouts, MixFreely) {
  for (const Dims& extents : {Dims{3, 35, 67}, Dims{8, 16, 8}, Dims{2, 1, 9}}) {
    const Problem problem = random_transpose(type(), extents);
    for (const Layout& x : all_layouts) {
      for (const Layout& y : all_layouts) ASSERT_TRUE(solves(problem, schedule(), {x, y}));
    }
  }
}

TEST_P(TransposeLayouts, IncludeSingleRowsAndColumns) {
  for (const Dims& extents : {Dims{1, 1}, Dims{1, 131}, Dims{131, 1}}) {
    const Problem problem = random_transpose(type(), extents);
    for (const Layout& layout : all_layouts) ASSERT_TRUE(solves(problem, schedule(), {layout}));
  }
}

TEST_P(TransposeLayouts, MayRepeatXWithZeroStrides) {
  for (const Dims& distinct : {Dims{1, 1, 1}, Dims{1, 35, 19}, Dims{3, 1, 19}, Dims{3, 35, 1}}) {
    const Problem problem = transpose_problem(type(), expanded(uniform(distinct), {3, 35, 19}));
    EXPECT_TRUE(solves(problem, schedule(), {broadcast, padded}));
  }
}

using TransposeChoice = VariantTest;
QUERN_TEST_VARIANTS(TransposeChoice, any_schedule);

TEST_P(TransposeChoice, FollowsTheStridesAndTheAlignment) {
  const Problem problem = random_transpose(type(), {120, 248});
  const std::string_view for_small = has_schedule("runs") ? "runs" : "packed_tiles";
  EXPECT_TRUE(chooses(problem, for_small, {right, right}));
  EXPECT_TRUE(chooses(problem, for_small, {left, left}));
  EXPECT_TRUE(chooses(problem, "packed", {right, left}));
  const std::string_view for_odd = has_schedule("gather") ? "gather" : "packed";
  EXPECT_TRUE(chooses(problem, runs_lone_threads() ? "scalar" : for_odd, {shifted, left}));
  EXPECT_TRUE(chooses(random_transpose(type(), {64, 5, 7}), for_odd, {left, left}));
}

TEST_P(TransposeChoice, UsesNoPacksOnMisalignedLinesEvenIfForced) {
  const Problem problem = random_transpose(type(), {72, 136});
  for (const Layout& layout : {shifted, odd_pitch, strided}) {
    for (const Layouts& layouts : {Layouts{layout, right}, Layouts{right, layout}}) {
      if (runs_simd_kernels() && layout.step == 1) {
        EXPECT_TRUE(chooses(problem, "packed_tiles", layouts));
        continue;
      }
      EXPECT_TRUE(
          chooses(problem, has_schedule("runs") && layout.step == 1 ? "runs" : "boxes", layouts));
      EXPECT_TRUE(chooses(problem, "scalar", layouts, "packed_tiles"));
      EXPECT_TRUE(chooses(problem, "scalar", layouts, "packed"));
    }
  }
}

TEST_P(TransposeChoice, TakesTwoOrThreeComponentsApartAndTogether) {
  for (const Index components : {2, 3}) {
    for (const Index length : {4, 8, 13, 1031}) {
      EXPECT_TRUE(solves(random_transpose(type(), {length, components}), any_schedule, {right}));
      EXPECT_TRUE(solves(random_transpose(type(), {components, length}), any_schedule, {right}));
    }
  }
}

TEST(TransposeOfThinMatrices, GoesThereAndBack) {
  QUERN_SLOW(tag::many_tasks);
  constexpr Index length = 2'097'152;
  for (const Dims& extents : {Dims{length, 2}, Dims{2, length}}) {
    const Problem problem = random_transpose(ElementType::float16, extents);
    for (const std::string_view forced : {"", "packed_tiles", "boxes", "scalar"}) {
      if (is_emulated() && !forced.empty()) break;
      EXPECT_TRUE(chooses(problem, any_schedule, {right}, forced));
    }
  }
}

}  // namespace
}  // namespace quern::test
