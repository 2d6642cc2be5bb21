// The names that the docs' fragments of C++ take for granted. This is compiled, and never called.
#include <quern/model.hpp>
#include <quern/quern.hpp>

namespace quern::test {

using Vector = Kokkos::View<float*>;
using Matrix = Kokkos::View<float**>;
using Tokens = Kokkos::View<float***>;
using Integers = Kokkos::View<int*>;

struct Fragments {
  void compile() const {
#include "fragments.inc"
  }

  Kokkos::DefaultExecutionSpace exec;
  Matrix x, y, a, b, c, g, r, logits, lse, grad_lse, energy, ones, grad_r;
  Vector w, bias, losses, grad_bias, tangent_bias;
  Kokkos::View<bool**> visible, m;
  Tokens q, k, v, out, partial_lses, grad_out, grad_q, tangent_q, grad_grad_out;
  Kokkos::View<float****> k_pages, v_pages, partial_outs;
  Integers q_offsets, kv_offsets, kv_lengths;
  Integers page_table, positions, indices, targets;

  float* pointer;
  const void* address;
  Index n, rows, cols;
  Memory memory;
  Dims extents, strides, order;
  double alpha, beta, s, eps, theta;
  int d;
};

}  // namespace quern::test
