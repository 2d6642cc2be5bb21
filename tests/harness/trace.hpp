// What Kokkos Tools see of a piece of work.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace quern::test {

struct Trace {
  std::vector<std::string> kernels;      ///< their labels
  std::vector<std::uint32_t> instances;  ///< for each kernel, `Instance::tools_id`
  std::vector<std::string> fences;
  std::vector<std::string> allocations;
  std::vector<std::string> deallocations;
  std::uint64_t allocated_bytes = 0;
};

/// No other thread may use Kokkos meanwhile.
Trace trace_of(const std::function<void()>& work);

}  // namespace quern::test
