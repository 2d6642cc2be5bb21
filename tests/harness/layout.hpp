// The ways in which the tests lay a tensor out in memory.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "tests/harness/values.hpp"

namespace quern::test {

inline constexpr Index pack_bytes = 16;

/// Which dimensions vary fastest in memory.
enum class Order : std::uint8_t {
  right,        ///< the last
  left,         ///< the first
  columns,      ///< batches of column-major matrices
  heads_inner,  ///< `[batch, heads, length, dim]` stored as `[batch, length, heads, dim]`
};

/// A line is a run of elements along the fastest dimension.
struct Layout {
  std::string_view name;
  Order order = Order::right;
  bool padded = false;      ///< lines are whole packs apart, with a gap between them
  Index extra_pitch = 0;    ///< elements added to that distance
  Index shift = 0;          ///< elements from an aligned address to the lowest one
  Index step = 1;           ///< the stride within a line
  bool descending = false;  ///< the other strides are negative
  bool collapsed = false;   ///< dimensions along which the values repeat have stride 0
};

inline constexpr Layout right{.name = "right"};
inline constexpr Layout left{.name = "left", .order = Order::left};
inline constexpr Layout columns{.name = "columns", .order = Order::columns};
inline constexpr Layout heads_inner{.name = "heads_inner", .order = Order::heads_inner};
inline constexpr Layout padded{.name = "padded", .padded = true};
inline constexpr Layout padded_left{.name = "padded_left", .order = Order::left, .padded = true};
inline constexpr Layout padded_columns{
    .name = "padded_columns", .order = Order::columns, .padded = true};
inline constexpr Layout shifted{.name = "shifted", .padded = true, .shift = 1};
inline constexpr Layout shifted_dense{.name = "shifted_dense", .shift = 1};
inline constexpr Layout shifted_columns{
    .name = "shifted_columns", .order = Order::columns, .padded = true, .shift = 1};
inline constexpr Layout odd_pitch{.name = "odd_pitch", .padded = true, .extra_pitch = 1};
inline constexpr Layout strided{.name = "strided", .step = 3};
inline constexpr Layout upside_down{.name = "upside_down", .padded = true, .descending = true};
inline constexpr Layout reversed{.name = "reversed", .step = -1, .descending = true};
inline constexpr Layout broadcast{.name = "broadcast", .padded = true, .collapsed = true};

/// All that can hold an output.
inline constexpr std::array<Layout, 13> all_layouts = {
    right,           left,      columns, heads_inner, padded,  padded_left, padded_columns, shifted,
    shifted_columns, odd_pitch, strided, upside_down, reversed};

/// Where a tensor lies, in elements from an aligned address.
struct Placement {
  Dims strides;
  Index origin = 0;  ///< the element whose index is all zeros
  Index span = 0;    ///< no element lies here or beyond
};

Placement place(const Values& values, ElementType type, const Layout& layout);

}  // namespace quern::test
