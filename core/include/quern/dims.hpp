// A short list of extents, strides or dimension numbers.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <ranges>
#include <stdexcept>

namespace quern {

/// Every extent, stride and offset.
using Index = std::int64_t;

inline constexpr int max_rank = 8;

/// Up to `max_rank` integers. Braces take any mix of integer types: `{2, x.extent(0)}`.
class Dims {
 public:
  constexpr Dims() = default;

  template <std::integral... Integers>
  constexpr Dims(Integers... values)
      : values_{static_cast<Index>(values)...}, size_(sizeof...(Integers)) {
    static_assert(sizeof...(Integers) <= max_rank, "quern: a tensor has at most 8 dimensions");
  }

  template <std::ranges::range Range>
  requires std::integral<std::ranges::range_value_t<Range>>
  constexpr Dims(const Range& values) {
    for (const auto value : values) push_back(static_cast<Index>(value));
  }

  constexpr int size() const { return size_; }
  constexpr Index operator[](int i) const { return values_[i]; }
  constexpr Index& operator[](int i) { return values_[i]; }
  constexpr const Index* begin() const { return values_.data(); }
  constexpr const Index* end() const { return values_.data() + size_; }

  constexpr void push_back(Index value) {
    if (size_ == max_rank) throw std::invalid_argument("quern: a tensor has at most 8 dimensions");
    values_[size_++] = value;
  }

  friend constexpr bool operator==(const Dims& a, const Dims& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::array<Index, max_rank> values_{};
  int size_ = 0;
};

}  // namespace quern
