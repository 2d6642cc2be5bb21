// How a model words its errors. Names come from a file, and so may hold any bytes.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>

#include <quern/dims.hpp>
#include <quern/element_type.hpp>

namespace quern::detail::model {

/// Prints in quotes, on one line, and with all but printable ASCII escaped.
struct Quoted {
  std::string_view name;
};

void print(std::ostream& stream, Quoted text);
void print(std::ostream& stream, const Dims& dims);
inline void print(std::ostream& stream, ElementType type) { stream << name_of(type); }
void print(std::ostream& stream, const auto& part) { stream << part; }

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream stream;
  (print(stream, parts), ...);
  return stream.str();
}

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw std::invalid_argument(text(parts...));
}

template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) fail(parts...);
}

/// Runs `action`, and puts the `parts` before what it finds wrong.
template <class Action, class... Parts>
decltype(auto) within(const Action& action, const Parts&... parts) {
  try {
    return action();
  } catch (const std::invalid_argument& error) {
    fail(parts..., ": ", error.what());
  }
}

}  // namespace quern::detail::model
