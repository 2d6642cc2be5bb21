// Calls any operation from Python, by its description.
#pragma once

#include <nanobind/nanobind.h>

#include "core/runtime/operation.hpp"

namespace quern::python {

namespace nb = nanobind;

/// Python calls the result `out`, unless the operation updates it.
const char* name_of(const detail::Argument& argument);

/// `given` has an object for each of the operation's arguments, where an array that is None is
/// absent, or if it is the result, new. Then may come `also`, the names of the further outputs to
/// return after the result, which are new if None; and `dtype`, the name of a new result's type or
/// None. A backward call has no result and returns None; its caller has just made the gradients.
nb::object invoke(detail::Operation& operation, const nb::args& given);

/// The result's shape, without any memory. Each array is `(shape, name of its type)` here, and an
/// option that is None has its default. Unless `checks_extents`, extents may stand for any others.
nb::object result_shape(detail::Operation& operation, const nb::tuple& given, bool checks_extents);

}  // namespace quern::python
