// Kokkos instances on streams that other libraries own.
#pragma once

#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>

#include <Kokkos_Core.hpp>

#include "backends/gpu_runtime.hpp"
#include "python/src/runtime.hpp"

namespace quern::python {

/// Makes a device current for a while. Kokkos switches devices and does not switch back.
class CurrentDevice {
 public:
  explicit CurrentDevice(int device) : device_(device), before_(get()) {
    if (before_ != device_) detail::check_gpu(QUERN_GPU(SetDevice)(device_));
  }

  ~CurrentDevice() {
    if (before_ != device_) (void)QUERN_GPU(SetDevice)(before_);
  }

  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;

  /// Throws if there is no device, where Kokkos would abort.
  static int get() {
    int device = 0;
    const auto status = QUERN_GPU(GetDevice)(&device);
    if (status != QUERN_GPU(Success)) {
      throw std::runtime_error(std::string("quern: this is a GPU build, which needs a GPU even "
                                           "for host arrays: ") +
                               QUERN_GPU(GetErrorString)(status));
    }
    return device;
  }

 private:
  int device_;
  int before_;
};

/// The first call on a stream makes its instance. None is ever destroyed, because that would fence
/// a stream which its owner may have destroyed by then.
inline const detail::GpuSpace& instance_on(const Place& place, void (*start_kokkos)()) {
  using Instances = std::map<std::pair<int, std::uintptr_t>, detail::GpuSpace>;
  static auto& instances = *new Instances;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);

  const std::pair key(place.device, place.stream);
  if (const auto known = instances.find(key); known != instances.end()) return known->second;

  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python passes streams as integers
  const auto stream = reinterpret_cast<QUERN_GPU(Stream_t)>(place.stream);
  QUERN_GPU(StreamCaptureStatus) capture{};
  detail::check_gpu(QUERN_GPU(StreamIsCapturing)(stream, &capture));
  if (capture != QUERN_GPU(StreamCaptureStatusNone)) {
    throw std::runtime_error(
        "quern: the first call on a stream allocates, so it cannot be captured. Warm up on the "
        "stream that captures: torch.cuda.graph(graph, stream=warmed_up_stream)");
  }
  start_kokkos();
  return instances.emplace(key, stream).first->second;
}

}  // namespace quern::python
