// The errands of composed operations, for the back end of a space.
#pragma once

#include "backends/instantiate.hpp"
#include "core/runtime/errands.hpp"

namespace quern::detail {

template <class Space>
void run_errand(const Space& exec, const Errand& errand) {
  using Backend = BackendFor<Space>;
  if (const auto* wanted = std::get_if<TakeWorkspace>(&errand)) {
    wanted->held->emplace(Backend::allocator_of(exec), wanted->bytes);
  } else {
    check_indices<Backend>(exec, std::get<CheckIndices>(errand));
  }
}

}  // namespace quern::detail
