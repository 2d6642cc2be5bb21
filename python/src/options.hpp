// The options that are neither arrays nor plain numbers, from their Python spelling.
#pragma once

#include <quern/options.hpp>

#include "python/src/call.hpp"

namespace quern::python {

Activation activation_of(const Call& call, nb::handle name);
Causal causal_of(const Call& call, nb::handle name);
Precision precision_of(const Call& call, nb::handle name);

/// From None, or a pair whose items are integers or None.
Window window_of(const Call& call, nb::handle sides);

/// From None, or the fields of a `quern.Dropout`, which draws anew if it has neither seed nor
/// offset. The call must have its first input.
Dropout dropout_of(Call& call, nb::handle fields);

}  // namespace quern::python
