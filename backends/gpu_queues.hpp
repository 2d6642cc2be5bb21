// What a launcher says of an instance, where CUDA and HIP answer alike.
#pragma once

#include <atomic>
#include <cstdint>

#include "backends/gpu_runtime.hpp"
#include "backends/portable/launch.hpp"

namespace quern::detail {

struct GpuQueues {
  static int processors(const GpuSpace& exec) { return properties_of(exec).multiProcessorCount; }

  static portable::Queue queue_of(const GpuSpace& exec) {
    // One handle stands for a stream in each thread. Those get odd numbers from 3, which no handle
    // is.
    static std::atomic<std::uintptr_t> threads = 0;
    thread_local const std::uintptr_t this_thread = 2 * ++threads + 1;
    const auto stream = stream_of(exec);
    const bool per_thread = stream == QUERN_GPU(StreamPerThread);
    return {device_of(exec), per_thread ? this_thread : reinterpret_cast<std::uintptr_t>(stream)};
  }

  static bool is_capturing(const GpuSpace& exec) {
    QUERN_GPU(StreamCaptureStatus) capture{};
    check_gpu(QUERN_GPU(StreamIsCapturing)(stream_of(exec), &capture));
    return capture != QUERN_GPU(StreamCaptureStatusNone);
  }
};

}  // namespace quern::detail
