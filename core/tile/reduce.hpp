// Reductions over lanes. Every lane gets the result, and the order of the operations is fixed, so
// the bits are too.
#pragma once

#include <cstring>
#include <type_traits>

#include "core/base/numbers.hpp"

namespace quern::detail {

struct Add {
  template <class Value>
  QUERN_INLINE static Value identity() {
    return {};
  }

  template <class Value>
  QUERN_INLINE Value operator()(Value a, Value b) const {
    return a + b;
  }
};

template <class Backend>
struct Larger {
  template <class Real>
  QUERN_INLINE static Real identity() {
    return lowest_finite<Real>;
  }

  template <class Real>
  QUERN_INLINE Real operator()(Real a, Real b) const {
    return Backend::max(a, b);
  }
};

/// `Backend::shuffle_xor` of a number, or of a structure of numbers.
template <class Backend, class Value>
QUERN_INLINE Value shuffle_xor(Value value, int mask) {
  if constexpr (std::is_arithmetic_v<Value>) {
    return Backend::shuffle_xor(value, mask);
  } else {
    int words[sizeof(Value) / sizeof(int)];
    memcpy(words, static_cast<void*>(&value), sizeof value);
    QUERN_UNROLL
    for (int& word : words) word = Backend::shuffle_xor(word, mask);
    memcpy(static_cast<void*>(&value), words, sizeof value);
    return value;
  }
}

/// Over each `count` lanes that are `step` apart. Both are powers of two.
template <class Backend, class Value, class Combine>
QUERN_INLINE Value reduce_lanes(Value value, Combine combine, int count, int step = 1) {
  QUERN_UNROLL
  for (int distance = 1; distance < Backend::subgroup_width; distance *= 2) {
    if (distance < count) value = combine(value, shuffle_xor<Backend>(value, distance * step));
  }
  return value;
}

}  // namespace quern::detail
