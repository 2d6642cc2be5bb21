// A pack is a few adjacent elements that move with one instruction.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "core/base/numbers.hpp"

namespace quern::detail {

inline constexpr int pack_bytes = 16;

template <class T>
inline constexpr int pack_width = pack_bytes / sizeof(T);

template <class T, int Width>
struct alignas(min(Width * sizeof(T), std::size_t{pack_bytes})) Pack {
  /// Narrow elements share a word, as in a register: left apart, a compiler would split them as
  /// soon as they are loaded, and so wait for each load in turn.
  static constexpr bool shares_words = sizeof(T) < 4 && Width * sizeof(T) >= 4;
  static constexpr int per_word = shares_words ? 4 / sizeof(T) : 1;
  static constexpr int element_bits = 8 * sizeof(T);
  static_assert(std::endian::native == std::endian::little);

  /// The pack of `element(0)`, `element(1)`, ...
  template <class Element>
  QUERN_INLINE static Pack generate(const Element& element) {
    Pack pack;
    QUERN_UNROLL
    for (int i = 0; i < Width; ++i) {
      if constexpr (shares_words) {
        const auto bits = std::uint32_t{element(i).bits()} << (i % per_word * element_bits);
        pack.words[i / per_word] = i % per_word == 0 ? bits : pack.words[i / per_word] | bits;
      } else {
        pack.words[i] = element(i);
      }
    }
    return pack;
  }

  QUERN_INLINE static Pack filled(T value) {
    return generate([&](int /*i*/) { return value; });
  }

  QUERN_INLINE T operator[](int i) const {
    if constexpr (shares_words) {
      return T::from_bits(words[i / per_word] >> (i % per_word * element_bits));
    } else {
      return words[i];
    }
  }

  std::conditional_t<shares_words, std::uint32_t, T> words[Width / per_word];
};

/// An element of a mask.
struct Flag {
  QUERN_INLINE static Flag from_bits(unsigned bits) { return {static_cast<std::uint8_t>(bits)}; }
  QUERN_INLINE std::uint8_t bits() const { return byte; }

  std::uint8_t byte;
};

/// The pack of `value(0)`, `value(1)`, ..., each rounded to `T`.
template <class Backend, class T, int Width, class Value>
QUERN_INLINE Pack<T, Width> narrow(const Value& value) {
  if constexpr (sizeof(T) != 2) {
    return Pack<T, Width>::generate(value);
  } else if constexpr (Width == 1) {
    return {T::from_bits(Backend::template narrow_pair<T>(value(0), 0))};
  } else {
    Pack<T, Width> pack;
    QUERN_UNROLL
    for (int i = 0; i < Width; i += 2) {
      pack.words[i / 2] = Backend::template narrow_pair<T>(value(i), value(i + 1));
    }
    return pack;
  }
}

/// How many elements lie between the last boundary of a `Pack<T, Width>` and `pointer`.
template <int Width, class T>
QUERN_INLINE int misalignment(const T* pointer) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(pointer) % alignof(Pack<T, Width>) /
                          sizeof(T));
}

}  // namespace quern::detail
