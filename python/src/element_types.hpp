// Element types, as DLPack and the array libraries spell them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include <quern/element_type.hpp>

#include "python/src/dlpack.hpp"

namespace quern::python {

struct Dtype {
  ElementType type;
  dlpack::TypeCode code;
  const char* name;
};

inline constexpr std::array dtypes{
    Dtype{ElementType::float64, dlpack::TypeCode::Float, "float64"},
    Dtype{ElementType::float32, dlpack::TypeCode::Float, "float32"},
    Dtype{ElementType::float16, dlpack::TypeCode::Float, "float16"},
    Dtype{ElementType::bfloat16, dlpack::TypeCode::Bfloat, "bfloat16"},
    Dtype{ElementType::boolean, dlpack::TypeCode::Bool, "bool"},
    Dtype{ElementType::int32, dlpack::TypeCode::Int, "int32"},
    Dtype{ElementType::int64, dlpack::TypeCode::Int, "int64"}};

inline const char* dtype_name(ElementType type) {
  return std::ranges::find(dtypes, type, &Dtype::type)->name;
}

inline bool holds(const dlpack::Tensor& tensor, dlpack::TypeCode code, int bytes) {
  return tensor.dtype.code == static_cast<std::uint8_t>(code) && tensor.dtype.bits == 8 * bytes &&
         tensor.dtype.lanes == 1;
}

inline std::optional<ElementType> element_type_of(const dlpack::Tensor& tensor) {
  for (const Dtype& dtype : dtypes) {
    if (holds(tensor, dtype.code, size_of(dtype.type))) return dtype.type;
  }
  return std::nullopt;
}

inline std::optional<ElementType> element_type_of(std::string_view name) {
  for (const Dtype& dtype : dtypes) {
    if (name == dtype.name) return dtype.type;
  }
  return std::nullopt;
}

}  // namespace quern::python
