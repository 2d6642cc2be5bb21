// From a chain of maps to the step that runs it as one program.
#pragma once

#include <functional>

#include "core/model/plan/fusion.hpp"
#include "core/model/plan/plan.hpp"

namespace quern::detail::model {

using PlaceOf = std::function<Place(Value)>;

/// `root` is a map that is not inlined, or an iota.
Step program_step(Value root, const Chains& chains, const PlaceOf& place_of, const Place& result);

/// Within any one type.
Step copy_step(const Place& from, const Place& to);
Step fill_step(Word word, const Place& to);

/// Integers under the floating type of their size, for the operations that only move elements.
MutableTensorRef as_bits(const MutableTensorRef& tensor);

}  // namespace quern::detail::model
