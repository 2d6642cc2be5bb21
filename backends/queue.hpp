// The errands of composed operations, for the back end of a space.
#pragma once

#include <algorithm>

#include "backends/instantiate.hpp"
#include "core/runtime/errands.hpp"

namespace quern::detail {

template <class Backend, class Space>
void upload(const Space& exec, const Upload& bytes) {
  auto* const to = static_cast<char*>(bytes.to);
  const auto* const from = static_cast<const char*>(bytes.from);
  if constexpr (Backend::runs_on_host) {
    Backend::await_queue(exec);
    std::copy_n(from, bytes.bytes, to);
  } else {
    Kokkos::deep_copy(exec, Kokkos::View<char*, typename Space::memory_space>(to, bytes.bytes),
                      Kokkos::View<const char*, Kokkos::HostSpace>(from, bytes.bytes));
    exec.fence("quern::upload");
  }
}

template <class Space>
void run_errand(const Space& exec, const Errand& errand) {
  using Backend = BackendFor<Space>;
  if (const auto* wanted = std::get_if<TakeWorkspace>(&errand)) {
    wanted->held->emplace(Backend::allocator_of(exec), wanted->bytes);
  } else if (const auto* use = std::get_if<UseAllocator>(&errand)) {
    (*use)(Backend::allocator_of(exec));
  } else if (const auto* bytes = std::get_if<Upload>(&errand)) {
    upload<Backend>(exec, *bytes);
  } else {
    check_indices<Backend>(exec, std::get<CheckIndices>(errand));
  }
}

}  // namespace quern::detail
