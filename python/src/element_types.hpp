// Which element types an array argument may have.
#pragma once

#include <cstdint>
#include <iterator>
#include <optional>
#include <string>

#include <quern/element_type.hpp>

#include "core/base/numbers.hpp"
#include "python/src/dlpack.hpp"

namespace quern::python {

/// What an argument holds, given that the call's first input holds data.
enum class Holds : std::uint8_t {
  data,             ///< the same type
  data_or_float,    ///< the same type, or float32 beside a 16-bit one
  data_or_16_bits,  ///< the same type, or a 16-bit one beside float32
  statistics,       ///< the type in which the data is computed
  booleans,
  integers,
};

inline std::optional<ElementType> element_type_of(const dlpack::Tensor& tensor) {
  using dlpack::TypeCode;
  const auto is = [&](TypeCode code, int bits) {
    return tensor.code == code && tensor.bits == bits && tensor.lanes == 1;
  };
  if (is(TypeCode::floating, 64)) return ElementType::float64;
  if (is(TypeCode::floating, 32)) return ElementType::float32;
  if (is(TypeCode::floating, 16)) return ElementType::float16;
  if (is(TypeCode::bfloat, 16)) return ElementType::bfloat16;
  if (is(TypeCode::boolean, 8)) return ElementType::boolean;
  if (is(TypeCode::integer, 32)) return ElementType::int32;
  if (is(TypeCode::integer, 64)) return ElementType::int64;
  return std::nullopt;
}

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
    case Holds::booleans:
      return type == ElementType::boolean;
    default:
      return type == ElementType::int32 || type == ElementType::int64;
  }
}

/// Such as "float32 or bfloat16", in the array libraries' spelling.
inline std::string allowed_names(Holds holds, ElementType data) {
  constexpr const char* names[] = {"float64", "float32", "float16", "bfloat16",
                                   "bool",    "int32",   "int64"};
  std::string text;
  for (int type = 0; type < std::ssize(names); ++type) {
    if (!allows(holds, data, static_cast<ElementType>(type))) continue;
    text.append(text.empty() ? "" : " or ").append(names[type]);
  }
  return text;
}

}  // namespace quern::python
