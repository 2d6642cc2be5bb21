// The arguments that are not arrays, from their Python spelling.
#pragma once

#include <optional>
#include <string>

#include <quern/options.hpp>

#include "python/src/call.hpp"

namespace quern::python {

/// Sets an option of any type to what was `given`.
struct OptionReader {
  void operator()(bool& value) const;
  void operator()(int& value) const;
  void operator()(Index& value) const;
  void operator()(double& value) const { value = call.factor(name, given); }
  void operator()(std::optional<double>& value) const;
  void operator()(Dims& value) const;
  void operator()(Activation& value) const;
  void operator()(Causal& value) const;
  void operator()(Precision& value) const;

  /// From None, or a pair whose items are integers or None.
  void operator()(Window& value) const;

  /// From None, or the fields of a `quern.Dropout`, which draws anew if it has neither seed nor
  /// offset. The call must have its first input.
  void operator()(Dropout& value) const;

  [[noreturn]] void refuse(PyObject* exception, const std::string& expected) const;

  Call& call;
  const char* name;
  nb::handle given;
};

/// A string, or None.
nb::object spelling_of(Activation value);
nb::object spelling_of(Causal value);
nb::object spelling_of(Precision value);

}  // namespace quern::python
