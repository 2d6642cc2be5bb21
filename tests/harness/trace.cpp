#include "tests/harness/trace.hpp"

#include <Kokkos_Core.hpp>

namespace quern::test {
namespace {

namespace tools = Kokkos::Tools::Experimental;

/// Kokkos' callbacks carry no context.
Trace& current() {
  static Trace trace;
  return trace;
}

void note_kernel(const char* label, std::uint32_t instance, std::uint64_t* /*handle*/) {
  current().kernels.emplace_back(label);
  current().instances.push_back(instance);
}

void note_fence(const char* label, std::uint32_t /*instance*/, std::uint64_t* /*handle*/) {
  current().fences.emplace_back(label);
}

void note_allocation(Kokkos::Tools::SpaceHandle /*space*/, const char* label, const void* /*data*/,
                     std::uint64_t bytes) {
#ifdef KOKKOS_ENABLE_HIP
  if (bytes == 0) return;  // Kokkos 4.7 reports an empty allocation with each team launch there
#endif
  current().allocations.emplace_back(label);
  current().allocated_bytes += bytes;
}

void note_deallocation(Kokkos::Tools::SpaceHandle /*space*/, const char* label,
                       const void* /*data*/, std::uint64_t bytes) {
  if (bytes > 0) current().deallocations.emplace_back(label);
}

class Listening {
 public:
  Listening() : previous_(tools::get_callbacks()) {
    tools::set_begin_parallel_for_callback(note_kernel);
    tools::set_begin_parallel_reduce_callback(note_kernel);
    tools::set_begin_parallel_scan_callback(note_kernel);
    tools::set_begin_fence_callback(note_fence);
    tools::set_allocate_data_callback(note_allocation);
    tools::set_deallocate_data_callback(note_deallocation);
  }
  ~Listening() { tools::set_callbacks(previous_); }
  Listening(const Listening&) = delete;
  Listening& operator=(const Listening&) = delete;

 private:
  tools::EventSet previous_;
};

}  // namespace

Trace trace_of(const std::function<void()>& work) {
  current() = {};
  const Listening listening;
  work();
  return current();
}

}  // namespace quern::test
