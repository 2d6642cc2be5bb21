// Which element types a tensor argument may have.
#pragma once

#include <cstdint>
#include <string>

#include <quern/element_type.hpp>

#include "core/base/numbers.hpp"

namespace quern::detail {

/// What an argument holds, given that the call's first input holds data.
enum class Holds : std::uint8_t {
  data,             ///< the same type
  data_or_float,    ///< the same type, or float32 beside a 16-bit one
  data_or_16_bits,  ///< the same type, or a 16-bit one beside float32
  statistics,       ///< the type in which the data is computed
  floating,         ///< any type of data
  float_or_double,
  booleans,
  integers,
};

/// Whether the types that are allowed depend on the data's.
inline bool follows_data(Holds holds) { return holds < Holds::floating; }

inline bool allows(Holds holds, ElementType data, ElementType type) {
  const ElementType computed_in = detail::real_type_of(data);
  switch (holds) {
    case Holds::data:
      return type == data;
    case Holds::data_or_float:
      return type == data || type == computed_in;
    case Holds::data_or_16_bits:
      return type == data || (data == ElementType::float32 && size_of(type) == 2);
    case Holds::statistics:
      return type == computed_in;
    case Holds::floating:
      return is_floating(type);
    case Holds::float_or_double:
      return type == real_type_of(type);
    case Holds::booleans:
      return type == ElementType::boolean;
    default:
      return type == ElementType::int32 || type == ElementType::int64;
  }
}

/// Such as "float or bfloat16", with each type as `spell(type)` gives it.
template <class Spell>
std::string allowed_names(Holds holds, ElementType data, const Spell& spell) {
  std::string text(allows(holds, data, data) ? spell(data) : "");
  for (int number = 0; number <= static_cast<int>(ElementType::int64); ++number) {
    const auto type = static_cast<ElementType>(number);
    if (type != data && allows(holds, data, type))
      text.append(text.empty() ? "" : " or ").append(spell(type));
  }
  return text;
}

}  // namespace quern::detail
