// From run-time values to template arguments.
#pragma once

#include <cstddef>
#include <tuple>

#include <quern/element_type.hpp>
#include <quern/float16.hpp>

namespace quern::detail {

/// Calls `visit.operator()<T>()` for the C++ type of floating-point data.
template <class Visit>
decltype(auto) with_type(ElementType type, const Visit& visit) {
  switch (type) {
    case ElementType::float64:
      return visit.template operator()<double>();
    case ElementType::float32:
      return visit.template operator()<float>();
    case ElementType::float16:
      return visit.template operator()<float16>();
    default:
      return visit.template operator()<bfloat16>();
  }
}

/// Calls `visit.operator()<I>()` for the first entry `I` of a table that `fits`, or else its last.
template <std::size_t I = 0, class Table, class Fits, class Visit>
void with_first_fit(const Table& table, const Fits& fits, const Visit& visit) {
  if constexpr (I + 1 < std::tuple_size_v<Table>) {
    if (!fits(table[I])) return with_first_fit<I + 1>(table, fits, visit);
  }
  visit.template operator()<I>();
}

/// The same for `chosen`, which is one of its entries.
template <class Table, class Visit>
void with_entry(const Table& table, const typename Table::value_type* chosen, const Visit& visit) {
  with_first_fit(
      table, [&](const auto& entry) { return &entry == chosen; }, visit);
}

}  // namespace quern::detail
