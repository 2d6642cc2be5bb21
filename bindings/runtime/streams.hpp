// Kokkos instances on streams that other libraries own.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <stdexcept>

#include <Kokkos_Core.hpp>

#include "backends/gpu_runtime.hpp"
#include "bindings/runtime/runtime.hpp"

namespace quern::bindings {

using detail::CurrentDevice;

/// An instance on the stream of a `Place`, whose device is current, for one call.
///
/// Making an instance allocates and touches the default stream, which a capture does not allow, and
/// destroying one fences a stream that its owner may have destroyed. So a device has as many as it
/// has had calls at a time, and each is lent to one stream after another. quern's kernels use
/// nothing else of an instance.
class BorrowedInstance {
 public:
  BorrowedInstance(const Place& place, void (*start_kokkos)()) : device_(place.device) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): callers pass streams as integers
    const auto stream = reinterpret_cast<Stream>(place.stream);
    const std::scoped_lock lock(pool().mutex);
    Instances& idle = pool().idle[device_];
    if (idle.empty()) {
      const CurrentDevice with_context(device_);
      if (!Kokkos::is_initialized()) refuse_capture(stream);
      start_kokkos();
      const detail::RelaxedCapture relaxed;
      idle.emplace_back(Stream{});
    }
    own_.splice(own_.begin(), idle, idle.begin());
    get().impl_internal_space_instance()->m_stream = stream;
  }

  ~BorrowedInstance() {
    const std::scoped_lock lock(pool().mutex);
    Instances& idle = pool().idle.find(device_)->second;
    idle.splice(idle.begin(), own_);
  }

  BorrowedInstance(const BorrowedInstance&) = delete;
  BorrowedInstance& operator=(const BorrowedInstance&) = delete;

  const detail::GpuSpace& get() const { return own_.front(); }

 private:
  using Stream = QUERN_GPU(Stream_t);
  using Instances = std::list<detail::GpuSpace>;

  struct Pool {
    std::mutex mutex;
    std::map<int, Instances> idle;
  };

  static Pool& pool() {
    static auto& kept = *new Pool;
    return kept;
  }

  static void refuse_capture(Stream stream) {
    QUERN_GPU(StreamCaptureStatus) capture{};
    detail::check_gpu(QUERN_GPU(StreamIsCapturing)(stream, &capture));
    if (capture == QUERN_GPU(StreamCaptureStatusNone)) return;
    throw std::runtime_error(
        "quern: the first call starts Kokkos, so it cannot be captured. Warm up beforehand.");
  }

  int device_;
  Instances own_;
};

}  // namespace quern::bindings
