// The kernels' and the reference's random numbers, against the known answers of Random123.
#include "backends/serial/philox.hpp"

#include <array>
#include <cstdint>

#include "core/math/dropout.hpp"
#include "tests/cases/rows.hpp"
#include "tests/harness/samples.hpp"

namespace quern::test {
namespace {

using Block = std::array<std::uint32_t, 4>;

struct KnownAnswer {
  Block counter;
  std::array<std::uint32_t, 2> key;
  Block words;
};

constexpr std::uint32_t ones = 0xffffffff;
constexpr KnownAnswer known_answers[] = {
    {{0, 0, 0, 0}, {0, 0}, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
    {{ones, ones, ones, ones}, {ones, ones}, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
    {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
     {0xa4093822, 0x299f31d0},
     {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}}};

std::uint64_t joined(std::uint64_t low, std::uint64_t high) { return low | high << 32; }

/// Whether the reference keeps the element at `position` of a vector.
bool reference_keeps(Index position, const DropoutSetup& dropout) {
  const Problem problem =
      softmax_problem(ElementType::float64, filled({position + 1}, 0), {.dropout = dropout});
  return problem.output().exact.elements.back() != 0;
}

/// Whether the element is kept with the threshold at `word`, and dropped with it one higher.
bool reference_draws(std::uint32_t word, Index position, DropoutSetup dropout) {
  dropout.p = (word + 0.5) * 0x1p-32;
  const bool kept = reference_keeps(position, dropout);
  dropout.p = (word + 1.0) * 0x1p-32;
  return kept && !reference_keeps(position, dropout);
}

TEST(Philox, OfTheKernelsGivesTheKnownAnswers) {
  for (const auto& [counter, key, words] : known_answers) {
    const detail::Philox block(joined(key[0], key[1]), joined(counter[0], counter[1]),
                               joined(counter[2], counter[3]));
    EXPECT_EQ(std::to_array(block.words), words);
  }
}

TEST(Philox, OfTheReferenceGivesTheKnownAnswers) {
  for (const auto& [counter, key, words] : known_answers) {
    EXPECT_EQ(detail::serial::philox(counter, key), words);
  }
}

TEST(Philox, GivesTheFirstFourElementsTheFirstKnownAnswer) {
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(reference_draws(known_answers[0].words[i], i, {})) << i;
}

TEST(Philox, IsKeyedByTheSeedAndCountsElementsThenTheOffset) {
  const auto word = [](const Block& counter) { return detail::serial::philox(counter, {3, 4})[1]; };
  const std::uint64_t seed = joined(3, 4);
  EXPECT_TRUE(reference_draws(word({2, 0, 5, 1}), 9, {.seed = seed, .offset = 0x1p32 + 5}));
  EXPECT_TRUE(reference_draws(word({2, 0, ones - 1, ones}), 9,
                              {.seed = seed, .offset = -2, .offset_type = ElementType::int32}));
}

TEST(Philox, CountsElementsBeyondThirtyTwoBitsInTheKernels) {
  const detail::DropoutDraw draw{.gain = 2, .threshold = 1U << 31, .seed = joined(3, 4)};
  const Index first = (Index{3} << 34) - 7;
  for (const Index stride : {Index{1}, Index{3}, Index{1} << 33}) {
    const unsigned kept = draw.kept(5, first, stride, 16);
    for (int i = 0; i < 16; ++i) {
      const Index index = first + i * stride;
      const Block counter = {static_cast<std::uint32_t>(index >> 2),
                             static_cast<std::uint32_t>(index >> 34), 5, 0};
      EXPECT_EQ(kept >> i & 1, detail::serial::philox(counter, {3, 4})[index % 4] >> 31)
          << "element " << index;
    }
  }
}

}  // namespace
}  // namespace quern::test
