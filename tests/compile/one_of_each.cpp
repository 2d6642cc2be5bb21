// One instantiation of each kernel for QUERN_SPACE, so that a machine with no GPU can show in a few
// minutes that they all compile for one. Both atoms, and both orders of an operand, occur.
#include "backends/select.hpp"
#include "core/kernels/attention.hpp"
#include "core/kernels/elementwise.hpp"
#include "core/kernels/matmul.hpp"
#include "core/kernels/softmax_online.hpp"
#include "core/kernels/softmax_registers.hpp"
#include "core/kernels/softmax_strided.hpp"
#include "core/kernels/transpose.hpp"
#include "core/src/launch.hpp"

namespace quern::detail {

void launch_one_of_each(const QUERN_SPACE& exec, const Lines& lines, const Planes& planes,
                        const MatmulProblem& product, const AttentionProblem& heads) {
  using Backend = BackendFor<QUERN_SPACE>;
  using Half = Backend::Tuning<float16>;
  using Brain = Backend::Tuning<bfloat16>;
  using Single = Backend::Tuning<float>;
  using Double = Backend::Tuning<double>;
  constexpr auto depth = Contiguous::depth;
  constexpr auto outer = Contiguous::outer;
  constexpr LineTile registers = Single::softmax_registers[1].tile;
  constexpr AttentionTile attention = Brain::attention.back();
  const auto run = [&](const auto& kernel) { launch<Backend, "one of each">(exec, kernel); };

  run(Elementwise<Backend, float16, 8, Half::elementwise_packed, Axpby<Backend, float16>>(lines,
                                                                                          {1, 1}));
  run(RegisterSoftmax<Backend, float, registers, Row<Backend, float>>(lines, 1));
  run(OnlineSoftmax<Backend, bfloat16, Brain::softmax_online>(lines));
  run(StridedSoftmax<Backend, double, 2, Double::softmax_strided>(planes));
  run(TiledTranspose<Backend, float, 4, Single::transpose_packed>(planes));
  run(TiledMatmul<Backend, float16, Half::matmul, depth, outer>(product));
  run(TiledMatmul<Backend, double, Double::matmul_small, outer, depth>(product));
  run(TiledAttention<Backend, bfloat16, attention, true>(heads));
}

}  // namespace quern::detail
