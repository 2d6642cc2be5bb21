// One instantiation of each kernel for QUERN_SPACE, so that a machine with no GPU can show in a few
// minutes that they all compile for one. Several atoms, and both orders of an operand, occur.
#include "backends/select.hpp"
#include "core/ops/attention/backward/kernels/tiled.hpp"
#include "core/ops/attention/backward/kernels/whole.hpp"
#include "core/ops/attention/kernels/grouped.hpp"
#include "core/ops/attention/kernels/offset_check.hpp"
#include "core/ops/attention/kernels/tiled.hpp"
#include "core/ops/axpby/formula.hpp"
#include "core/ops/copy/formula.hpp"
#include "core/ops/cross_entropy/backward/formula.hpp"
#include "core/ops/cross_entropy/formula.hpp"
#include "core/ops/gate/backward/formula.hpp"
#include "core/ops/gate/formula.hpp"
#include "core/ops/matmul/kernels/add_parts.hpp"
#include "core/ops/matmul/kernels/direct.hpp"
#include "core/ops/matmul/kernels/elements.hpp"
#include "core/ops/matmul/kernels/shallow.hpp"
#include "core/ops/matmul/kernels/tiled.hpp"
#include "core/ops/matmul/kernels/vector.hpp"
#include "core/ops/matmul/kernels/vector_across.hpp"
#include "core/ops/merge/kernels/merge.hpp"
#include "core/ops/norm/backward/formula.hpp"
#include "core/ops/norm/formula.hpp"
#include "core/ops/permute/box_plan.hpp"
#include "core/ops/permute/kernels/runs.hpp"
#include "core/ops/permute/kernels/transpose.hpp"
#include "core/ops/reduce/formula.hpp"
#include "core/ops/rope/kernels/rotate.hpp"
#include "core/ops/softmax/backward/formula.hpp"
#include "core/ops/softmax/formula.hpp"
#include "core/patterns/map/crossing.hpp"
#include "core/patterns/map/kernel.hpp"
#include "core/patterns/program/kernel.hpp"
#include "core/patterns/rows/kernels/folded.hpp"
#include "core/patterns/rows/kernels/folded_spans.hpp"
#include "core/patterns/rows/kernels/folded_strips.hpp"
#include "core/patterns/rows/kernels/in_registers.hpp"
#include "core/patterns/rows/kernels/spans.hpp"
#include "core/patterns/rows/kernels/streamed.hpp"
#include "core/patterns/rows/kernels/strips.hpp"
#include "core/patterns/rows/kernels/totals.hpp"
#include "core/patterns/segments/kernels/bins.hpp"
#include "core/patterns/segments/kernels/gather.hpp"
#include "core/patterns/segments/kernels/partition.hpp"
#include "core/patterns/segments/kernels/sums.hpp"
#include "core/runtime/launch.hpp"

#ifdef QUERN_WITH_HOPPER
#include "backends/cuda/hopper/attention/backward/schedules.hpp"
#include "backends/cuda/hopper/attention/schedules.hpp"
#include "backends/cuda/hopper/matmul/float_kernel.hpp"
#include "backends/cuda/hopper/matmul/kernel.hpp"
#endif

namespace quern::detail {

void launch_one_of_each(const QUERN_SPACE& exec, const AxpbyProblem& map, const Lines& lines,
                        const Planes& planes, const SoftmaxProblem& scores, const NormProblem& rows,
                        const StreamPlan& plan, const MatmulProblem& product,
                        const AttentionProblem& heads, const MergeProblem& parts) {
  using Backend = BackendFor<QUERN_SPACE>;
  using Half = Backend::Tuning<float16>;
  using Brain = Backend::Tuning<bfloat16>;
  using Single = Backend::Tuning<float>;
  using Double = Backend::Tuning<double>;
  constexpr auto depth = Contiguous::depth;
  constexpr auto outer = Contiguous::outer;
  constexpr AttentionTile attention = Brain::Attention::general_tiles.back();
  const int processors = Backend::processors(exec);
  const auto run = [&](const auto& kernel) { launch<Backend>(exec, {"one", "of each"}, kernel); };

  run(Elementwise<Backend, float16, AxpbyProblem,
                  LineWalk<Backend, AxpbyProblem, 8, Half::elementwise_packed>, false>(map));
  run(Elementwise<Backend, float, AxpbyProblem,
                  GatheringWalk<Backend, AxpbyProblem, 4, Single::elementwise_packed.threads>,
                  false>(map));
  run(RowsInRegisters<Backend, float, SoftmaxProblem, Fit::general, 4,
                      Single::Softmax::registers_general.back()>(scores));
  run(RowsInRegisters<Backend, float, NormProblem, Fit::whole, 4, Single::Norm::registers.front()>(
      rows));
  run(RowSpans<Backend, float16, NormProblem, Fit::whole, Half::Norm::span,
               Half::Norm::spans.front(), 0>(rows, processors));
  run(StreamedRows<Backend, bfloat16, NormProblem, Fit::ragged, Direction::along, 8,
                   Brain::Norm::stream.team>(rows, plan));
  run(StreamedRows<Backend, double, SoftmaxProblem, Fit::whole, Direction::across, 2,
                   Double::Softmax::strided.team>(scores, plan));
  run(StripsInRegisters<Backend, float, NormProblem, Single::Norm::strips.front()>(rows, 1, 1));
  run(TiledTranspose<Backend, float, Single::transpose.front()>(planes));
  run(BoxPermute<Backend, float, Single::box, unsigned>(
      BoxPlanner<Single::box>(lines).boxes<unsigned>(), footprint_of(lines)));
  run(TiledMatmul<Backend, float16, Half::Matmul::tiles, depth, outer>(product));
  run(TiledMatmul<Backend, double, shifting(Double::Matmul::few_rows), outer, depth>(product));
  run(ShallowMatmul<Backend, float, Single::Matmul::shallow>(product));
  run(VectorAcrossMatmul<Backend, double, Double::Matmul::vector_across, 1>(product, 1));
  run(VectorMatmul<Backend, bfloat16, Brain::Matmul::vector>(product));
  run(GroupAttention<Backend, float16, Half::Attention::general_group_tiles.front(), true>(heads,
                                                                                           {}));
  run(GroupAttention<Backend, float, Single::Attention::group_tiles.front(), false>(heads, {}));
  run(Merge<Backend, bfloat16, float, Brain::merge>(parts, processors));
  run(OffsetCheck<Backend, float16, Half::merge.threads>(heads, processors));
  run(TiledAttention<Backend, bfloat16, attention,
                     AttentionForm{.is_general = true, .is_huge = true}>(heads));
  run(TiledAttention<Backend, float, Single::Attention::short_tiles.front(), AttentionForm{}>(
      heads));
  run(ElementMatmul<Backend, float, Single::Matmul::elements, 1>(product));
  run(AddParts<Backend, float, Single::Matmul::elements>(product, product, processors));
#ifdef KOKKOS_ENABLE_CUDA
  run(DirectMatmul<Backend, bfloat16, Brain::Matmul::direct.back()>(product, 1, processors));
  run(RunPermute<Backend, bfloat16, Brain::runs>(RunBoxes{.lines = lines}));
#endif
#ifdef QUERN_WITH_HOPPER
  run(hopper::WarpgroupMatmul<float, 64, 128, 2, depth, depth>(product, 1, processors));
  run(hopper::WarpgroupMatmul<bfloat16, 64, 128, 1, depth, outer>(product, 1, processors));
  run(hopper::ThreeTermMatmul<64, depth, outer>(product, 1, processors));
  run(hopper::WarpgroupAttention<float16, hopper::general_tiles.front(), true>(heads, processors));
#endif
}

void launch_one_of_each(const QUERN_SPACE& exec, const CopyProblem& copy, const GateProblem& gate,
                        const RopeProblem& pairs, const ReduceProblem& rows,
                        const CrossEntropyProblem& logits, const FoldPlan& plan,
                        const Segments& segments, const RowSource<bfloat16>& source,
                        const Partition& partition, const Bins<bfloat16>& bins,
                        const SegmentPass& level) {
  using Backend = BackendFor<QUERN_SPACE>;
  using Brain = Backend::Tuning<bfloat16>;
  using Double = Backend::Tuning<double>;
  using Argmax = Folding<Backend, double, ReduceProblem, ArgmaxFormula<Backend, double>>;
  using Entropy = CrossEntropyFormula<Backend, float>;
  using Loss = Folding<Backend, bfloat16, CrossEntropyProblem, Entropy>;
  using Strips = FoldedStrips<Loss, Brain::fold_strips<true>>;
  const Loss loss{logits, Entropy(logits)};
  const auto run = [&](const auto& kernel) { launch<Backend>(exec, {"one", "of each"}, kernel); };

  run(Elementwise<Backend, double, CopyProblem,
                  LineWalk<Backend, CopyProblem, 2, Double::elementwise_mixed>, true>(copy));
  run(Elementwise<Backend, bfloat16, GateProblem,
                  LineWalk<Backend, GateProblem, 8, Brain::elementwise_packed>>(gate));
  run(CrossingMap<Backend, double, CopyProblem, Double::crossing>(copy));
  run(RotatePairs<Backend, bfloat16, Brain::rope, false>(pairs, 1));
  run(FoldedRows<Argmax, 1, Double::fold_elements>({rows, {}}, plan));
  run(FoldedSpans<Argmax, Double::fold_spans>({rows, {}}));
  run(MergedParts<Argmax, Double::merge.threads>({rows, {}}));
  run(FoldedRows<Loss, 8, Brain::fold_packs>(loss, plan));
  run(Strips(loss, Strips::Plan(logits, 1)));
  run(GatherRows<Backend, bfloat16, 8, Brain::gather_packs>(segments, segments.lines(), false));
  run(MoveItems<Backend, RowSource<bfloat16>, Brain::sort>(source, partition, nullptr, 1));
  run(BinSums<Backend, bfloat16, Brain::bins>(bins, false));
  run(SegmentSums<Backend, bfloat16, Brain::scatter>(segments, level));
}

void launch_one_of_each(const QUERN_SPACE& exec, const GateBackwardProblem& gate,
                        const SoftmaxBackwardProblem& scores, const NormBackwardProblem& rows,
                        const CrossEntropyBackwardProblem& logits, const StreamPlan& plan,
                        const AttentionBackwardProblem& heads) {
  using Backend = BackendFor<QUERN_SPACE>;
  using Half = Backend::Tuning<float16>;
  using Single = Backend::Tuning<float>;
  using Norm = RowsInRegisters<Backend, float16, NormBackwardProblem, Fit::whole, 8,
                               Half::RowGradients::registers.back()>;
  const auto run = [&](const auto& kernel) { launch<Backend>(exec, {"one", "of each"}, kernel); };

  run(Elementwise<Backend, float, GateBackwardProblem,
                  LineWalk<Backend, GateBackwardProblem, 4, Single::elementwise_packed>>(gate));
  run(RowsInRegisters<Backend, float, SoftmaxBackwardProblem, Fit::general, 4,
                      Single::RowGradients::registers_general.back()>(scores));
  run(InRounds<Norm, float>(Norm(rows), rows.partial));
  run(AddUpTotals<Backend, float16, NormBackwardProblem::totals, Half::merge.threads>(rows));
  run(StreamedRows<Backend, float16, CrossEntropyBackwardProblem, Fit::ragged, Direction::along, 8,
                   Half::RowGradients::stream.team>(logits, plan));
  run(TiledGradients<Backend, float16, Half::AttentionGradients<1>::tiles.back(), 1, key_side>(
      heads, nullptr));
  run(WholeGradients<Backend, float, Single::AttentionGradients<2>::whole.front(), 2>(heads));
#ifdef QUERN_WITH_HOPPER
  run(hopper::WarpgroupGradients<bfloat16, hopper::gradient_tiles<key_side, false>.back(), key_side,
                                 false>(heads, nullptr));
#endif
}

void launch_one_of_each(const QUERN_SPACE& exec, const ProgramProblem& program) {
  using Backend = BackendFor<QUERN_SPACE>;
  launch<Backend>(exec, {"one", "of each"}, Interpreter<Backend, float>(program, 1));
}

}  // namespace quern::detail
