// The host API of the GPU that the library was built for, if any. CUDA's and HIP's differ only in
// their prefix, so `QUERN_GPU(SetDevice)` is `cudaSetDevice` or `hipSetDevice`.
#pragma once

#include <stdexcept>
#include <string>

#include <Kokkos_Core.hpp>

#include <quern/config.hpp>

#if defined(QUERN_WITH_CUDA) || defined(QUERN_WITH_HIP)

namespace quern::detail {

#ifdef QUERN_WITH_CUDA
#define QUERN_GPU(name) cuda##name
using GpuSpace = Kokkos::Cuda;
using GpuAttribute = cudaDeviceAttr;
inline int device_of(const GpuSpace& exec) { return exec.cuda_device(); }
inline cudaStream_t stream_of(const GpuSpace& exec) { return exec.cuda_stream(); }
#else
#define QUERN_GPU(name) hip##name
using GpuSpace = Kokkos::HIP;
using GpuAttribute = hipDeviceAttribute_t;
inline int device_of(const GpuSpace& exec) { return exec.hip_device(); }
inline hipStream_t stream_of(const GpuSpace& exec) { return exec.hip_stream(); }
#endif

inline void check_gpu(QUERN_GPU(Error_t) status, const char* context = "quern") {
  if (status == QUERN_GPU(Success)) return;
  throw std::runtime_error(std::string(context) + ": " + QUERN_GPU(GetErrorString)(status));
}

/// The properties that a Kokkos instance reports are those of the first device, not of its own.
inline int attribute_of(int device, GpuAttribute attribute) {
  int value = 0;
  check_gpu(QUERN_GPU(DeviceGetAttribute)(&value, attribute, device));
  return value;
}

/// Makes a device current for a while. Kokkos switches devices and does not switch back.
class CurrentDevice {
 public:
  /// A thread has no context until it sets a device, even the one that is current.
  explicit CurrentDevice(int device) : device_(device), before_(get()) {
    check_gpu(QUERN_GPU(SetDevice)(device_));
  }

  ~CurrentDevice() {
    if (before_ != device_) (void)QUERN_GPU(SetDevice)(before_);
  }

  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;

  /// Throws if there is no device, where Kokkos would abort.
  static int get() {
    int device = 0;
    check_gpu(QUERN_GPU(GetDevice)(&device),
              "quern: this is a GPU build, which needs a GPU even for host arrays");
    return device;
  }

 private:
  int device_;
  int before_;
};

/// While one lives, this thread may allocate without breaking a capture, its own or another's.
class RelaxedCapture {
 public:
  RelaxedCapture() { check_gpu(QUERN_GPU(ThreadExchangeStreamCaptureMode)(&mode_)); }
  ~RelaxedCapture() { (void)QUERN_GPU(ThreadExchangeStreamCaptureMode)(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  QUERN_GPU(StreamCaptureMode) mode_ = QUERN_GPU(StreamCaptureModeRelaxed);
};

}  // namespace quern::detail

#endif
