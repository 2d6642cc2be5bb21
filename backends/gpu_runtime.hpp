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
inline int device_of(const GpuSpace& exec) { return exec.cuda_device(); }
inline cudaStream_t stream_of(const GpuSpace& exec) { return exec.cuda_stream(); }
inline const cudaDeviceProp& properties_of(const GpuSpace& exec) { return exec.cuda_device_prop(); }
#else
#define QUERN_GPU(name) hip##name
using GpuSpace = Kokkos::HIP;
inline int device_of(const GpuSpace& exec) { return exec.hip_device(); }
inline hipStream_t stream_of(const GpuSpace& exec) { return exec.hip_stream(); }
inline const hipDeviceProp_t& properties_of(const GpuSpace& exec) { return exec.hip_device_prop(); }
#endif

inline void check_gpu(QUERN_GPU(Error_t) status, const char* context = "quern") {
  if (status == QUERN_GPU(Success)) return;
  throw std::runtime_error(std::string(context) + ": " + QUERN_GPU(GetErrorString)(status));
}

}  // namespace quern::detail

#endif
