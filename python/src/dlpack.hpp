// DLPack 1.x, as far as a consumer needs it: https://dmlc.github.io/dlpack. nanobind's header has
// the tensor and the codes, and leaves out what is wrapped around them.
#pragma once

#include <cstdint>

#include <nanobind/ndarray.h>

namespace quern::python::dlpack {

using Tensor = nanobind::dlpack::dltensor;
using TypeCode = nanobind::dlpack::dtype_code;

enum class DeviceType : std::int32_t {
  cpu = nanobind::device::cpu::value,
  cuda = nanobind::device::cuda::value,
  cuda_host = nanobind::device::cuda_host::value,
  rocm = nanobind::device::rocm::value,
  rocm_host = nanobind::device::rocm_host::value,
  cuda_managed = nanobind::device::cuda_managed::value,
};

struct Version {
  std::uint32_t major;
  std::uint32_t minor;
};

/// In a capsule of this name. An unversioned capsule's structure begins with its `Tensor`.
inline constexpr const char* versioned_name = "dltensor_versioned";
inline constexpr const char* unversioned_name = "dltensor";

struct VersionedTensor {
  static constexpr std::uint64_t read_only = 1;
  static constexpr std::uint64_t is_copied = 2;

  Version version;
  void* manager;
  void (*deleter)(VersionedTensor*);
  std::uint64_t flags;
  Tensor tensor;
};

/// In the capsule `__dlpack_c_exchange_api__` of an array type: a way in that runs no Python.
inline constexpr const char* exchange_name = "dlpack_exchange_api";

struct Exchange {
  Version version;
  const Exchange* older;
  void* unused[3];
  int (*describe)(void* object, Tensor* tensor);  ///< may be null; returns 0, or sets an exception
};

}  // namespace quern::python::dlpack
