// Which elements dropout keeps. That depends on the seed, the offset and the element's logical
// index alone, so every back end, layout and schedule draws the same mask.
#pragma once

#include <cstdint>

#include <quern/options.hpp>

#include "core/base/numbers.hpp"

namespace quern::detail {

/// The keys of the rounds. They are worked out once, as that takes a third of a block's time.
struct PhiloxKey {
  static constexpr int rounds = 10;

  // NOLINTNEXTLINE(google-explicit-constructor): it is another form of the seed
  constexpr PhiloxKey(std::uint64_t seed = 0) {
    for (std::uint32_t round = 0; round < rounds; ++round) {
      words[round][0] = static_cast<std::uint32_t>(seed) + round * 0x9E3779B9;
      words[round][1] = static_cast<std::uint32_t>(seed >> 32) + round * 0xBB67AE85;
    }
  }

  std::uint32_t words[rounds][2] = {};
};

/// Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
struct Philox {
  QUERN_INLINE Philox(const PhiloxKey& key, std::uint64_t low, std::uint64_t high)
      : words{low_word(low), low_word(low >> 32), low_word(high), low_word(high >> 32)} {
    QUERN_UNROLL
    for (const auto& round : key.words) {
      const std::uint64_t first = std::uint64_t{words[0]} * 0xD2511F53;
      const std::uint64_t second = std::uint64_t{words[2]} * 0xCD9E8D57;
      words[0] = low_word(second >> 32) ^ words[1] ^ round[0];
      words[1] = low_word(second);
      words[2] = low_word(first >> 32) ^ words[3] ^ round[1];
      words[3] = low_word(first);
    }
  }

  QUERN_INLINE static std::uint32_t low_word(std::uint64_t bits) {
    return static_cast<std::uint32_t>(bits);
  }

  std::uint32_t words[4];
};

/// Element `i` takes word `i % 4` of the block with the counter `(i / 4, offset)`.
struct DropoutDraw {
  QUERN_INLINE bool is_on() const { return gain != 1; }

  QUERN_INLINE std::uint64_t read_offset() const {
    if (offset == nullptr) return 0;
    return offset_type == ElementType::int32 ? *static_cast<const std::int32_t*>(offset)
                                             : *static_cast<const std::int64_t*>(offset);
  }

  /// Calls `use(i, kept)` for the elements `first + i * stride`, with `i` below `Count`.
  template <int Count, class Use>
  QUERN_INLINE void draw(std::uint64_t offset_value, Index first, Index stride,
                         const Use& use) const {
    if (Count % 4 == 0 && stride == 1 && first % 4 == 0) {
      QUERN_UNROLL
      for (int i = 0; i < Count / 4 * 4; i += 4) {
        const Philox block(seed, static_cast<std::uint64_t>(first + i) / 4, offset_value);
        QUERN_UNROLL
        for (int word = 0; word < 4; ++word) use(i + word, block.words[word] >= threshold);
      }
    } else {
      const unsigned bits = kept(offset_value, first, stride, Count);
      QUERN_UNROLL
      for (int i = 0; i < Count; ++i) use(i, (bits >> i & 1) != 0);
    }
  }

  /// Bit `i` says whether element `first + i` is kept, for `i` below `Count`. The higher ones are
  /// arbitrary.
  template <int Count>
  QUERN_INLINE unsigned kept_run(std::uint64_t offset_value, std::uint64_t first) const {
    static_assert(Count % 4 == 0 && Count < 32);
    unsigned bits = 0;
    const auto add_block = [&](int i) {
      const Philox block(seed, first / 4 + i / 4, offset_value);
      QUERN_UNROLL
      for (int word = 0; word < 4; ++word) {
        if (block.words[word] >= threshold) bits |= 1U << (i + word);
      }
    };
    QUERN_UNROLL
    for (int i = 0; i < Count; i += 4) add_block(i);
    if (first % 4 != 0) add_block(Count);
    return bits >> first % 4;
  }

  /// Bit `i` says whether element `first + i * stride` is kept, for `i` below `count`, at most 32.
  QUERN_INLINE unsigned kept(std::uint64_t offset_value, Index first, Index stride,
                             int count) const {
    unsigned bits = 0;
    QUERN_UNROLL_BY(1)
    for (int i = 0; i < count;) {
      const auto index = static_cast<std::uint64_t>(first + i * stride);
      const Philox block(seed, index / 4, offset_value);
      unsigned four = 0;
      QUERN_UNROLL
      for (int word = 0; word < 4; ++word) four |= unsigned{block.words[word] >= threshold} << word;
      const int skipped = static_cast<int>(index % 4);
      const int taken = stride == 1 ? min(4 - skipped, count - i) : 1;
      bits |= (four >> skipped & ((1U << taken) - 1)) << i;
      i += taken;
    }
    return bits;
  }

  double gain = 1;              ///< of an element that is kept
  std::uint32_t threshold = 0;  ///< the lowest word that keeps it
  ElementType offset_type = ElementType::int64;
  PhiloxKey seed = {};
  const void* offset = nullptr;
};

inline DropoutDraw draw_of(const Dropout& dropout) {
  return {.gain = dropout.p < 1 ? 1 / (1 - dropout.p) : 0,
          .threshold = static_cast<std::uint32_t>(min(dropout.p * 0x1p32, 0x1p32 - 1)),
          .offset_type = dropout.offset ? dropout.offset->type() : ElementType::int64,
          .seed = dropout.seed.value_or(0),
          .offset = dropout.offset ? dropout.offset->data() : nullptr};
}

}  // namespace quern::detail
