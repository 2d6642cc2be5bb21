// The types that a tensor's elements may have, as run-time values.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include <quern/float16.hpp>

namespace quern {

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"  // GCC warns although the enumerators are scoped
/// Data is one of the first four. The others are for masks, lengths and offsets.
enum class ElementType : std::uint8_t {
  float64,
  float32,
  float16,
  bfloat16,
  boolean,
  int32,
  int64
};
#pragma GCC diagnostic pop

constexpr bool is_floating(ElementType type) { return type <= ElementType::bfloat16; }

/// Bytes in one element.
constexpr int size_of(ElementType type) {
  constexpr int sizes[] = {8, 4, 2, 2, 1, 4, 8};
  return sizes[static_cast<int>(type)];
}

constexpr std::string_view name_of(ElementType type) {
  constexpr std::string_view names[] = {"double", "float", "float16", "bfloat16",
                                        "bool",   "int32", "int64"};
  return names[static_cast<int>(type)];
}

/// The element type that stands for the C++ type `T`, if any does.
template <class T>
constexpr std::optional<ElementType> element_type_of() {
  using Bare = std::remove_cv_t<T>;
  if (std::is_same_v<Bare, double>) return ElementType::float64;
  if (std::is_same_v<Bare, float>) return ElementType::float32;
  if (std::is_same_v<Bare, float16>) return ElementType::float16;
  if (std::is_same_v<Bare, bfloat16>) return ElementType::bfloat16;
  if (std::is_same_v<Bare, bool>) return ElementType::boolean;
  if (std::is_integral_v<Bare> && sizeof(Bare) == 4) return ElementType::int32;
  if (std::is_integral_v<Bare> && sizeof(Bare) == 8) return ElementType::int64;
  return std::nullopt;
}

}  // namespace quern
