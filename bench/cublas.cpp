// cuBLAS as a peer. It is column-major, so a row-major matrix goes to it as its transpose.
#include "bench/peers.hpp"

#ifdef QUERN_BENCH_CUBLAS

#include <stdexcept>

#include <cublas_v2.h>

#include <quern/tensor_ref.hpp>

#include "bench/space.hpp"

namespace quern::bench {
namespace {

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasGetStatusString(status));
}

/// With the workspace that NVIDIA recommends for Hopper, which a captured call cannot allocate.
cublasHandle_t handle() {
  static const cublasHandle_t created = [] {
    constexpr std::size_t workspace_bytes = 32 << 20;
    cublasHandle_t result = nullptr;
    void* workspace = nullptr;
    if (cudaMalloc(&workspace, workspace_bytes) != cudaSuccess) throw std::bad_alloc();
    check(cublasCreate(&result));
    check(cublasSetStream(result, Space().cuda_stream()));
    check(cublasSetWorkspace(result, workspace, workspace_bytes));
    return result;
  }();
  return created;
}

float* floats(const MutableTensorRef& tensor) { return static_cast<float*>(tensor.data()); }

/// Of matrices, or of one batch of them. `c` is column-major.
void multiply(const MutableTensorRef& a, const MutableTensorRef& b, const MutableTensorRef& c) {
  const auto operation = [](const TensorRef& x) {
    return x.stride(-2) == 1 ? CUBLAS_OP_N : CUBLAS_OP_T;
  };
  const auto leading = [](const TensorRef& x) { return x.stride(x.stride(-2) == 1 ? -1 : -2); };
  constexpr cudaDataType types[] = {CUDA_R_64F, CUDA_R_32F, CUDA_R_16F, CUDA_R_16BF};
  const cudaDataType type = types[static_cast<int>(c.type())];
  const bool wide = type == CUDA_R_64F;
  constexpr double wide_factors[] = {1, 0};
  constexpr float factors[] = {1, 0};
  const auto factor = [&](int i) {
    return wide ? static_cast<const void*>(&wide_factors[i]) : &factors[i];
  };
  const cublasComputeType_t summed_in = wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
  if (c.rank() == 2) {
    return check(cublasGemmEx_64(handle(), operation(a), operation(b), c.extent(0), c.extent(1),
                                 a.extent(1), factor(0), a.data(), type, leading(a), b.data(), type,
                                 leading(b), factor(1), c.data(), type, leading(c), summed_in,
                                 CUBLAS_GEMM_DEFAULT));
  }
  check(cublasGemmStridedBatchedEx_64(
      handle(), operation(a), operation(b), c.extent(1), c.extent(2), a.extent(2), factor(0),
      a.data(), type, leading(a), a.stride(0), b.data(), type, leading(b), b.stride(0), factor(1),
      c.data(), type, leading(c), c.stride(0), c.extent(0), summed_in, CUBLAS_GEMM_DEFAULT));
}

}  // namespace

void add_cublas_axpby(Contest& contest, double alpha, double beta) {
  static constexpr Index rows = 1024;
  if (contest.type != ElementType::float32 || contest.shapes[0].extents[0] % rows != 0) return;
  const auto call = [a = static_cast<float>(alpha),
                     b = static_cast<float>(beta)](const Tensors& t) {
    check(cublasSgeam_64(handle(), CUBLAS_OP_N, CUBLAS_OP_N, rows, t[1].size() / rows, &a,
                         floats(t[0]), rows, &b, floats(t[1]), rows, floats(t[1]), rows));
  };
  contest.contenders.push_back({"cuBLAS", call});
}

void add_cublas_transpose(Contest& contest) {
  if (contest.type != ElementType::float32) return;
  const auto call = [](const Tensors& t) {
    const float one = 1;
    const float zero = 0;
    const Index rows = t[0].extent(0);
    const Index cols = t[0].extent(1);
    check(cublasSgeam_64(handle(), CUBLAS_OP_T, CUBLAS_OP_N, rows, cols, &one, floats(t[0]), cols,
                         &zero, floats(t[1]), rows, floats(t[1]), rows));
  };
  contest.contenders.push_back({"cuBLAS", call});
}

void add_cublas_matmul(Contest& contest) {
  const auto call = [](const Tensors& t) {
    if (t[2].stride(-2) == 1) return multiply(t[0], t[1], t[2]);
    multiply(transposed(t[1]), transposed(t[0]), transposed(t[2]));
  };
  contest.contenders.push_back({"cuBLAS", call});
}

}  // namespace quern::bench

#else

namespace quern::bench {

void add_cublas_axpby(Contest& /*contest*/, double /*alpha*/, double /*beta*/) {}
void add_cublas_transpose(Contest& /*contest*/) {}
void add_cublas_matmul(Contest& /*contest*/) {}

}  // namespace quern::bench

#endif
