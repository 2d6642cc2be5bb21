// Random choices, extents and values for the property test. Each uses `random_integer` alone, and
// each draw is a statement of its own or stands in braces, so that a seed means the same
// everywhere.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <utility>

#include "tests/harness/problem.hpp"
#include "tests/harness/schedules.hpp"

namespace quern::test {

inline bool once_in(Index times) { return random_integer(1, times) == 1; }

template <class Range>
auto any_of(const Range& range) {
  return *std::next(std::begin(range), random_integer(0, std::ssize(range) - 1));
}

template <class T>
T any_of(std::initializer_list<T> values) {
  return any_of<std::initializer_list<T>>(values);
}

template <class Make>
auto perhaps(Index times, const Make& make) {
  return once_in(times) ? std::optional(make()) : std::nullopt;
}

/// From 1 to `most`, in every order of magnitude alike, and often at or beside a power of two.
inline Index any_length(Index most) {
  const double top = std::log2(static_cast<double>(most) + 1);
  const double power = top * static_cast<double>(random_integer(0, 999)) / 1000;
  const auto length = static_cast<Index>(std::exp2(power));
  if (once_in(2)) return length;
  const Index edge = once_in(2) ? Index{1} << std::lround(power) : length / 8 * 8;
  return std::clamp<Index>(edge + (once_in(2) ? 0 : random_integer(-1, 1)), 1,
                           std::max<Index>(most, 1));
}

/// The same, but now and then zero.
inline Index any_extent(Index most) { return once_in(50) ? 0 : any_length(most); }

inline Dims shuffled(Dims dims) {
  for (int dim = 1; dim < dims.size(); ++dim) {
    std::swap(dims[dim], dims[static_cast<int>(random_integer(0, dim))]);
  }
  return dims;
}

/// Of at most `most` elements in all.
inline Dims any_extents(Index rank, Index most) {
  Dims extents;
  for (int dim = 0; dim < rank; ++dim) {
    extents.push_back(any_extent(most));
    most /= std::max<Index>(extents[dim], 1);
  }
  return shuffled(extents);
}

/// Extents that broadcast to `full`.
inline Dims any_part_of(const Dims& full) {
  Dims part;
  const Index first = once_in(2) ? 0 : random_integer(0, full.size());
  for (auto dim = static_cast<int>(first); dim < full.size(); ++dim) {
    part.push_back(once_in(3) ? 1 : full[dim]);
  }
  return part;
}

/// Now and then with a few of the `special` values.
inline Values any_values(const Dims& extents, std::initializer_list<double> special = {}) {
  Values values = uniform(extents, any_of({0.25, 1.0, 1.0, 3.0}));
  if (values.size() == 0 || special.size() == 0 || !once_in(5)) return values;
  for (Index count = random_integer(1, 3); count > 0; --count) {
    const Index place = random_integer(0, values.size() - 1);
    values.elements[place] = any_of(special);
  }
  return values;
}

inline constexpr std::initializer_list<double> specials = {not_a_number, infinity, -infinity, 0};

// The lane emulator gets smaller cases.
inline Index most_elements() { return is_emulated() ? 2000 : 60'000; }
inline Index most_products() { return is_emulated() ? 300'000 : 3'000'000; }

inline Dims joined(Dims first, const Dims& second) {
  for (const Index extent : second) first.push_back(extent);
  return first;
}

inline Dims any_shape(Index least_rank) {
  return any_extents(random_integer(least_rank, once_in(4) ? max_rank : 3), most_elements());
}

inline Activation any_activation() {
  return static_cast<Activation>(random_integer(0, static_cast<int>(Activation::leaky_relu)));
}

inline ElementType any_integer_type() { return any_of({ElementType::int32, ElementType::int64}); }

inline DropoutSetup any_dropout() {
  return {any_of({0.1, 0.5, 1.0}), static_cast<std::uint64_t>(random_integer(0, Index{1} << 40)),
          perhaps(2, [] { return double(random_integer(0, 1000)); }), any_integer_type()};
}

}  // namespace quern::test
