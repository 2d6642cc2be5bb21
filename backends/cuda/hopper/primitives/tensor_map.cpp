#include "backends/cuda/hopper/primitives/tensor_map.hpp"

#include <array>
#include <stdexcept>
#include <string>

#include "backends/gpu_runtime.hpp"

namespace quern::detail::hopper {
namespace {

/// Asked of the runtime, so that the library need not link the driver's.
auto* encoder() {
  static auto* const function = [] {
    void* address = nullptr;
    const char* const name = "cuTensorMapEncodeTiled";
#if CUDART_VERSION >= 12050
    check_gpu(cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault));
#else
    check_gpu(cudaGetDriverEntryPoint(name, &address, cudaEnableDefault));
#endif
    if (address == nullptr) throw std::runtime_error("quern: this driver has no tensor maps");
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(address);
  }();
  return function;
}

}  // namespace

TensorMap::TensorMap(const Stack& stack, int box_rows) {
  const std::array<Axis<1>, 3> axes{Axis<1>{stack.first.rows, {stack.first.row_stride}},
                                    stack.batches.axes[0], stack.batches.axes[1]};
  std::array<cuuint64_t, 4> extents{static_cast<cuuint64_t>(stack.first.cols)};
  std::array<cuuint64_t, 3> strides{};
  for (int i = 0; i < 3; ++i) {
    const bool moves = axes[i].strides[0] != 0;
    extents[i + 1] = moves ? axes[i].extent : 1;
    strides[i] = moves ? axes[i].strides[0] * size_of(stack.type) : pack_bytes;
    if (i > 0) steps_[i - 1] = moves ? 1 : 0;
  }
  const std::array<cuuint32_t, 4> box{static_cast<cuuint32_t>(panel_bytes / size_of(stack.type)),
                                      static_cast<cuuint32_t>(box_rows), 1, 1};
  const std::array<cuuint32_t, 4> every_element{1, 1, 1, 1};
  const CUtensorMapDataType type = stack.type == ElementType::float32
                                       ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                                       : CU_TENSOR_MAP_DATA_TYPE_UINT16;
  const CUresult status =
      encoder()(&map_, type, extents.size(), const_cast<void*>(stack.first.data), extents.data(),
                strides.data(), box.data(), every_element.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) {
    throw std::runtime_error("quern: the driver refused a tensor map: " + std::to_string(status));
  }
}

}  // namespace quern::detail::hopper
