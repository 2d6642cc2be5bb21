// What a launcher says of an instance, where CUDA and HIP answer alike.
#pragma once

#include <cstdint>

#include "backends/gpu_runtime.hpp"
#include "backends/portable/launch.hpp"

namespace quern::detail {

struct GpuQueues {
  static int processors(const GpuSpace& exec) { return properties_of(exec).multiProcessorCount; }

  static portable::Queue queue_of(const GpuSpace& exec) {
    thread_local const char this_thread = 0;  // one handle stands for a stream in each thread
    const void* stream = stream_of(exec);
    if (stream == QUERN_GPU(StreamPerThread)) stream = &this_thread;
    return {device_of(exec), reinterpret_cast<std::uintptr_t>(stream)};
  }

  static bool is_capturing(const GpuSpace& exec) {
    QUERN_GPU(StreamCaptureStatus) capture{};
    check_gpu(QUERN_GPU(StreamIsCapturing)(stream_of(exec), &capture));
    return capture != QUERN_GPU(StreamCaptureStatusNone);
  }
};

}  // namespace quern::detail
