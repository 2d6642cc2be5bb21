// How a schedule launches its kernel.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>

namespace quern::detail {

/// A string literal as a template argument.
template <std::size_t Size>
struct Label {
  constexpr Label(const char (&literal)[Size]) { std::copy_n(literal, Size, text); }

  char text[Size] = {};
};

/// Enqueues all of `kernel`'s teams. The label's string is made once, so a call allocates nothing.
template <class Backend, Label Name, class Space, class Kernel>
void launch(const Space& exec, const Kernel& kernel) {
  static const std::string label = Name.text;
  Backend::launch(exec, label, kernel.teams(), kernel);
}

}  // namespace quern::detail
