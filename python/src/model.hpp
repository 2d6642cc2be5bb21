// quern._core.Model, which quern.Model wraps.
#pragma once

#include <nanobind/nanobind.h>

namespace quern::python {

void define_model(nanobind::module_& core);

}  // namespace quern::python
