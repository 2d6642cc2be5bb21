// The binary layout of DLPack 1.x, as far as a consumer needs it: https://dmlc.github.io/dlpack
#pragma once

#include <cstdint>

namespace quern::python::dlpack {

enum class DeviceType : std::int32_t {
  cpu = 1,
  cuda = 2,
  cuda_host = 3,
  rocm = 10,
  rocm_host = 11,
  cuda_managed = 13,
};

enum class TypeCode : std::uint8_t {
  integer = 0,
  unsigned_integer = 1,
  floating = 2,
  bfloat = 4,
  boolean = 6,
};

struct Tensor {
  void* data;
  DeviceType device_type = DeviceType::cpu;
  std::int32_t device_id;
  std::int32_t rank;
  TypeCode code = TypeCode::floating;
  std::uint8_t bits;
  std::uint16_t lanes;
  std::int64_t* extents;
  std::int64_t* strides;  ///< null for row-major
  std::uint64_t byte_offset;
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
