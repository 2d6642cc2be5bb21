// What differs between array libraries. The answers come from quern._kinds, once for each type.
#pragma once

#include <nanobind/nanobind.h>

#include "python/src/dlpack.hpp"

namespace quern::python {

namespace nb = nanobind;

struct Kind {
  nb::object methods;                  ///< a `quern._kinds.Kind`
  const dlpack::Exchange* exchange{};  ///< if the type has one that can describe an array
  bool has_streams{};
  bool may_export_copies{};

  // Bound once, as looking them up would show in a small call's time.
  nb::object admit;
  nb::object stream;
  nb::object empty;
  nb::object empty_like;
  nb::object note_write;
};

/// Null if `object` is no array.
const Kind* kind_of(nb::handle object);

}  // namespace quern::python
