// OpenBLAS as a peer of the host's matmul, on its own threads.
#include "bench/peers.hpp"

#ifdef QUERN_BENCH_OPENBLAS

#include <cblas.h>

#include "bench/space.hpp"

namespace quern::bench {
namespace {

/// Of matrices, or of one batch of them, in turn.
template <class Real, class Gemm>
void multiply(const Gemm& gemm, const Tensors& t) {
  const MutableTensorRef& c = t[2];
  const auto is_row_major = [](const TensorRef& x) { return x.stride(-1) == 1; };
  const auto operation = [&](const TensorRef& x) {
    return is_row_major(x) == is_row_major(c) ? CblasNoTrans : CblasTrans;
  };
  const auto leading = [&](const TensorRef& x) {
    return static_cast<blasint>(x.stride(is_row_major(x) ? -2 : -1));
  };
  const auto extent = [](const TensorRef& x, int dim) {
    return static_cast<blasint>(x.extent(dim));
  };
  for (Index batch = 0; batch < (c.rank() == 2 ? 1 : c.extent(0)); ++batch) {
    const auto matrix = [&](const MutableTensorRef& x) {
      return static_cast<Real*>(x.data()) + batch * x.stride(0);
    };
    gemm(is_row_major(c) ? CblasRowMajor : CblasColMajor, operation(t[0]), operation(t[1]),
         extent(c, -2), extent(c, -1), extent(t[0], -1), 1, matrix(t[0]), leading(t[0]),
         matrix(t[1]), leading(t[1]), 0, matrix(c), leading(c));
  }
}

}  // namespace

void add_openblas_matmul(Contest& contest) {
  if (on_gpu || size_of(contest.type) == 2) return;
  contest.contenders.push_back({"OpenBLAS", [](const Tensors& t) {
                                  if (t[2].type() == ElementType::float64)
                                    return multiply<double>(cblas_dgemm, t);
                                  multiply<float>(cblas_sgemm, t);
                                }});
}

}  // namespace quern::bench

#else

namespace quern::bench {

void add_openblas_matmul(Contest& /*contest*/) {}

}  // namespace quern::bench

#endif
