// Problems that span several of the SIMD kernels' blocks, which are larger than a GPU's tiles.
#include <algorithm>
#include <bit>
#include <cstdint>
#include <filesystem>
#include <future>
#include <numeric>
#include <set>

#include "tests/cases/attention.hpp"
#include "tests/cases/axpby.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/cases/rows.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/kokkos_space.hpp"
#include "tests/harness/samples.hpp"

namespace quern::test {
namespace {

Index threads() {
  return std::visit([](const auto& space) { return space.concurrency(); }, instance().state().any);
}

using SimdBlocks = VariantTest;
QUERN_TEST_VARIANTS(SimdBlocks, any_schedule);

TEST_P(SimdBlocks, OfAProductAreCrossedInEveryDirection) {
  const MatmulSetup fused{
      .alpha = 0.3, .beta = 2, .bias = uniform({1}), .activation = Activation::silu};
  for (const Dims& size :
       {Dims{53, 531, 259}, Dims{2051, 13, 261}, Dims{5, 1100, 37}, Dims{11, 67, 4101}}) {
    const Problem problem = random_product(type(), size[0], size[1], size[2], fused);
    for (const Layouts& layouts : {Layouts{right}, Layouts{left, columns, right}}) {
      ASSERT_TRUE(solves(problem, any_schedule, layouts));
    }
  }
}

TEST_P(SimdBlocks, OfAShallowProductAreFinishedPatchByPatch) {
  for (const Dims& size :
       {Dims{401, 16, 7}, Dims{197, 13, 3}, Dims{53, 1091, 5}, Dims{50, 272, 70}}) {
    const MatmulSetup biased{.bias = uniform({size[1]}), .activation = Activation::relu};
    for (const MatmulSetup& setup : {MatmulSetup{}, biased, MatmulSetup{.beta = 2}}) {
      const Problem problem = random_product(type(), size[0], size[1], size[2], setup);
      for (const Layout& layout : {right, left, upside_down}) {
        ASSERT_TRUE(solves(problem, any_schedule, {layout}));
      }
    }
  }
}

TEST_P(SimdBlocks, OfBatchedDotProductsHaveABatchInEachLane) {
  for (const Index depth : {3, 16, 21, 131}) {
    const Problem dots = random_matmul(type(), {133, 1, depth}, {133, depth, 1}, {133, 1, 1});
    EXPECT_TRUE(depth > 21 ? solves(dots, "elements", {right})
                           : chooses(dots, "elements", {right}));
  }
  const Problem several = random_matmul(type(), {67, 2, 1061}, {67, 1061, 3}, {67, 2, 3});
  EXPECT_TRUE(solves(several, "elements", {right, columns, right}));
}

TEST_P(SimdBlocks, OfAMapTakeShortLinesAndRepeatedElements) {
  for (const auto& [rows, cols] :
       std::vector{std::pair<Index, Index>{2803, 3}, {401, 21}, {3, 9001}}) {
    for (const Dims& repeated : {Dims{rows, 1}, Dims{1, cols}}) {
      const Problem problem = axpby_problem(type(), 3, uniform(repeated), 2, uniform({rows, cols}));
      for (const Layout& layout : {right, left, padded}) {
        ASSERT_TRUE(solves(problem, any_schedule, {layout}));
      }
    }
  }
}

TEST_P(SimdBlocks, OfAFewRowsWidenWithTheProduct) {
  const Index cols = 4096 * std::min<Index>(threads(), 4) + 3;
  for (const Index rows : {1, 3}) {
    const Problem problem = random_product(type(), rows, cols, 35);
    EXPECT_TRUE(chooses(problem, rows == 1 ? "vector" : "few_rows", {right, left, right}));
  }
}

TEST_P(SimdBlocks, HoldTheLongestRowThatIsReadOnceWithEveryOption) {
  for (const std::string_view operation : {"softmax", "layer_norm"}) {
    const Problem problem = row_problem(operation, type(), uniform({65'536}), Extras::general);
    EXPECT_TRUE(solves(problem, "scratch", {reversed}));
  }
}

TEST_P(SimdBlocks, OfAttentionAreCrossedWithEveryOption) {
  // Enough blocks of queries that each may be large, on up to 16 threads.
  const Dims q{32, 131, 4};
  const Dims k{2, 197, 4};
  const AttentionSetup band{.causal = Causal::bottom_right, .window = {.left = 150}, .lse = true};
  for (const AttentionSetup& setup : {band, with_general_options(band, {131, 197})}) {
    ASSERT_TRUE(chooses(random_attention(type(), q, k, k, setup),
                        prefers_pairs(type()) ? "pairs" : "tiles", {heads_inner}));
  }
}

TEST_P(SimdBlocks, OfInterleavedSequencesOrHeadsGoInBundles) {
  const AttentionSetup common{.causal = Causal::bottom_right, .lse = true};
  for (const AttentionSetup& setup : {common, with_general_options(common, {131, 23})}) {
    const Problem sequences =
        random_attention(type(), {19, 4, 131, 5}, {19, 2, 23, 5}, {19, 2, 23, 9}, setup);
    const Problem heads = random_attention(type(), {37, 131, 5}, {37, 23, 5}, {37, 23, 9}, setup);
    EXPECT_TRUE(solves(sequences, "tiles", {left}));
    EXPECT_TRUE(solves(sequences, "tiles", {right, left, left, right}));
    EXPECT_TRUE(solves(heads, "tiles", {left}));
  }
  // So many keys that a bundle must be narrow, and then too many for one.
  for (const Index keys : {1500, 3100}) {
    const Dims k{9, 1, keys, 33};
    EXPECT_TRUE(solves(random_attention(type(), {9, 1, 2, 33}, k, k), "tiles", {left}));
  }
}

TEST_P(SimdBlocks, OfStreamedKeysAreCrossedWithEveryOption) {
  constexpr Index keys = 11 * 373;
  const AttentionSetup common{.causal = Causal::bottom_right, .lse = true};
  const Values q = uniform({1, 1, 2, 8}, 2);
  for (const AttentionSetup& setup : {common, with_general_options(common, {2, keys})}) {
    EXPECT_TRUE(solves(random_head(type(), 2, keys, 8, setup), "groups", {right}));
    for (const Index slots : {11, 373}) {
      const Problem problem = paged_problem(type(), q, random_cache({keys}, slots), setup);
      EXPECT_TRUE(solves(problem, "groups", {right})) << slots;
    }
  }
}

TEST_P(SimdBlocks, OfPackedSequencesShareTheirKeysAmongThreads) {
  // Some tokens at each end are in no sequence.
  const Packing packing{offsets_for({1, 0, 35, 2}, 3), offsets_for({700, 5, 90, 0}, 2)};
  const Values q = uniform({43, 6, 24}, 2);
  const Values k = uniform({800, 2, 24}, 2);
  const AttentionSetup common{.causal = Causal::bottom_right, .lse = true};
  const AttentionSetup bad_length{.kv_lengths = Values{{4}, {600, 5, 91, 0}}};
  for (const AttentionSetup& setup : {common, with_general_options(common, {6, 800}), bad_length}) {
    const Problem problem = varlen_problem(type(), q, k, k, packing, setup);
    EXPECT_TRUE(solves(problem, "groups"));
    EXPECT_TRUE(solves(problem, "split"));
  }
  if (threads() == 1) return;
  const Values keys = uniform({9000, 1, 8}, 2);
  const Packing one_of_many{offsets_for({0, 0, 0, 1, 0, 0, 0, 0}),
                            offsets_for({0, 0, 0, 9000, 0, 0, 0, 0})};
  EXPECT_TRUE(chooses(varlen_problem(type(), uniform({1, 1, 8}), keys, keys, one_of_many), "split",
                      {right}));
}

TEST_P(SimdBlocks, OfOneQueryOrOneRowGoToEveryThread) {
  if (threads() == 1) GTEST_SKIP() << "it takes several threads";
  EXPECT_TRUE(chooses(random_head(type(), 1, 9000, 8), "split", {right}));
  for (const std::string_view operation : {"softmax", "layer_norm"}) {
    const Problem row = row_problem(operation, type(), uniform({1, 150'001}, 4), Extras::none);
    EXPECT_TRUE(chooses(row, "split", {right}));
  }
}

TEST_P(SimdBlocks, OfATallMatrixGoToThreadsByRows) {
  if (threads() == 1 || threads() > 16) GTEST_SKIP() << "it takes a few threads";
  for (const Index rows : {1, 3}) {
    const Index cols = 2400 / size_of(type());
    EXPECT_TRUE(chooses(random_product(type(), rows, cols, 251 * threads()), "split", {right}));
  }
}

TEST_P(SimdBlocks, OfLongRowsSideBySideFillTheWidestStrip) {
  for (const std::string_view operation : {"softmax", "layer_norm"}) {
    const Problem problem = row_problem(operation, type(), uniform({1031, 67}, 4), Extras::general);
    ASSERT_TRUE(solves(problem, "strided", {left}));
    ASSERT_TRUE(solves(problem, "strided_split", {left}));
  }
}

#if defined(QUERN_WITH_OPENMP) && defined(__linux__)
std::set<std::filesystem::path> living_threads() {
  return {std::filesystem::directory_iterator("/proc/self/task"), {}};
}

TEST(SimdThreads, AreNotWokenForASmallProblem) {
  if (!std::holds_alternative<Kokkos::OpenMP>(instance().state().any) || threads() == 1) {
    GTEST_SKIP() << "it takes several OpenMP threads";
  }
  // A new thread starts a team of its own when it first needs one.
  const auto wakes_threads = [](Index rows) {
    const Problem problem =
        row_problem("softmax", ElementType::float32, uniform({rows, 64}), Extras::none);
    const Trial trial(problem, {right});
    const auto starts_team = [&] {
      const auto before = living_threads();
      trial.run();
      return !std::ranges::includes(before, living_threads());
    };
    return std::async(std::launch::async, starts_team).get();
  };
  EXPECT_FALSE(wakes_threads(8));
  EXPECT_TRUE(wakes_threads(4096));
}
#endif

/// Outputs too large for the cache, with rows that start anywhere in a cache line. Each element is
/// checked by a formula, as the reference would take too long.
class SimdStreaming : public testing::Test {
 protected:
  static constexpr Index rows = 2603;
  static constexpr Index cols = 2605;

  template <class T>
  static MutableTensorRef matrix(std::vector<T>& data, const Dims& extents) {
    return {data.data(), Memory::host, extents};
  }

  /// Of elements whose bits are their numbers, as far as those fit.
  template <class T, class Bits>
  static void expect_transposes(Index height) {
    std::vector<T> from(height * cols);
    std::vector<T> to(from.size());
    for (Index i = 0; i < height * cols; ++i) from[i] = std::bit_cast<T>(static_cast<Bits>(i));
    detail::transpose(executor(), matrix(from, {height, cols}), matrix(to, {cols, height}));
    for (Index i = 0; i < height * cols; ++i) {
      ASSERT_EQ(std::bit_cast<Bits>(to[i]), static_cast<Bits>(i % height * cols + i / height)) << i;
    }
  }

  std::vector<float> x = std::vector<float>(rows * cols);
  std::vector<float> y = std::vector<float>(rows * cols, -1);
};

TEST_F(SimdStreaming, Copies) {
  std::iota(x.begin(), x.end(), 0.0F);
  detail::permute(executor(), matrix(x, {rows, cols}), matrix(y, {rows, cols}), {0, 1});
  ASSERT_TRUE(x == y);
}

TEST_F(SimdStreaming, TransposesElementsOfEverySize) {
  expect_transposes<bfloat16, std::uint16_t>(2 * rows);
  expect_transposes<float, std::uint32_t>(rows);
  expect_transposes<double, std::uint64_t>(rows / 2);
}

TEST_F(SimdStreaming, UpdatesEachElementOfAnAxpbyOnce) {
  std::iota(x.begin(), x.end(), 0.0F);
  detail::axpby(executor(), 2, matrix(x, {rows, cols}), 3, matrix(y, {rows, cols}));
  for (Index i = 0; i < rows * cols; ++i) ASSERT_EQ(y[i], 2 * x[i] - 3) << i;
}

TEST_F(SimdStreaming, ConvertsAndGates) {
  std::iota(x.begin(), x.end(), 0.0F);
  std::vector<double> wide(x.size());
  detail::copy(executor(), matrix(x, {rows, cols}), matrix(wide, {rows, cols}));
  ASSERT_TRUE(std::ranges::equal(x, wide));
  std::vector<float> signs(rows);
  for (Index row = 0; row < rows; ++row) signs[row] = row % 3 == 0 ? -1 : 2;
  detail::gate(executor(), matrix(x, {rows, cols}), matrix(signs, {rows, 1}),
               matrix(y, {rows, cols}), Activation::relu);
  for (Index i = 0; i < rows * cols; ++i) ASSERT_EQ(y[i], i / cols % 3 == 0 ? 0 : 2 * x[i]) << i;
}

TEST_F(SimdStreaming, Gathers) {
  std::iota(x.begin(), x.end(), 0.0F);
  std::vector<int> indices(rows);
  for (Index row = 0; row < rows; ++row) indices[row] = static_cast<int>(row * 5 % rows);
  detail::gather(executor(), matrix(x, {rows, cols}), matrix(indices, {rows}),
                 matrix(y, {rows, cols}));
  for (Index i = 0; i < rows * cols; ++i)
    ASSERT_EQ(y[i], x[i / cols * 5 % rows * cols + i % cols]) << i;
}

TEST_F(SimdStreaming, RotatesAsInPlace) {
  const Dims extents{rows, 20, 128};
  std::iota(x.begin(), x.end(), 0.0F);
  std::vector<int> positions(rows);
  std::iota(positions.begin(), positions.end(), 0);
  const Operand out(filled(extents, 0), ElementType::float32);
  for (const bool interleaved : {false, true}) {
    for (const MutableTensorRef& target : {out.ref(), matrix(x, extents)})
      detail::rope(executor(), matrix(x, extents), matrix(positions, {rows, 1}), target,
                   {.interleaved = interleaved});
    ASSERT_TRUE(std::equal(x.begin(), x.begin() + count_of(extents),
                           static_cast<const float*>(out.ref().data())));
  }
}

TEST_F(SimdStreaming, WritesSoftmaxesAlongAndAcross) {
  const auto is_chosen = [](Index i) { return i / cols == i % cols % rows; };
  for (Index i = 0; i < rows * cols; ++i) x[i] = is_chosen(i) ? 0 : -1000;
  detail::softmax(executor(), matrix(x, {rows, cols}), matrix(y, {rows, cols}), {.dim = 0});
  for (Index i = 0; i < rows * cols; ++i) ASSERT_EQ(y[i], is_chosen(i) ? 1 : 0) << i;
  detail::softmax(executor(), matrix(x, {rows, cols}), matrix(y, {rows, cols}), {.dim = 1});
  for (Index i = 0; i < rows * cols; ++i) {
    const float share = i / cols < cols - rows ? 0.5 : 1;
    ASSERT_EQ(y[i], is_chosen(i) ? share : 0) << i;
  }
}

TEST_F(SimdStreaming, RoundsSoftmaxesToSixteenBits) {
  const Dims extents{2 * rows, cols};
  const auto is_chosen = [](Index i) { return i / cols % cols == i % cols; };
  std::vector<bfloat16> scores(2 * rows * cols);
  for (Index i = 0; i < 2 * rows * cols; ++i) scores[i] = is_chosen(i) ? 0.0F : -1000.0F;
  for (const int dim : {0, 1}) {
    std::vector<bfloat16> weights(scores.size(), -1.0F);
    detail::softmax(executor(), matrix(scores, extents), matrix(weights, extents), {.dim = dim});
    for (Index i = 0; i < 2 * rows * cols; ++i) {
      const float share = dim == 0 && i % cols < 2 * rows - cols ? 0.5 : 1;
      ASSERT_EQ(static_cast<float>(weights[i]), is_chosen(i) ? share : 0) << i;
    }
  }
}

}  // namespace
}  // namespace quern::test
