#include <quern/quern.hpp>

namespace quern::bench {

struct Tensors {
  Kokkos::View<float*> weights;
  Kokkos::View<float**> x, y, z;
  Kokkos::View<float***> q, k, v, out;
  Kokkos::View<float****> k_pages, v_pages;
  Kokkos::View<int*> integers;
};

void call_every_operation(const Kokkos::DefaultExecutionSpace& exec, const Tensors& t) {
  axpby(exec, 2, t.x, 3, t.y);
  softmax(exec, t.x, t.y, {.dim = 0});
  log_softmax(exec, t.x, t.y);
  layer_norm(exec, t.x, t.y, {.weight = t.weights});
  rms_norm(exec, t.x, t.y);
  transpose(exec, t.x, t.y);
  permute(exec, t.q, t.out, {1, 0, 2});
  matmul(exec, t.x, t.y, t.z, {.activation = Activation::gelu});
  attention(exec, t.q, t.k, t.v, t.out, {.causal = Causal::top_left});
  attention_varlen(exec, t.q, t.k, t.v, t.integers, t.integers, t.out);
  attention_paged(exec, t.q, t.k_pages, t.v_pages, t.integers, t.integers, t.out);
  merge_attention(exec, t.q, t.x, t.y);
}

}  // namespace quern::bench
