// The statistics and the gradients of a panel of queries. They lie transposed, a query in each
// lane: `grad_q^T += k^T ds^T`.
#pragma once

#include "backends/openmp/simd/attention/backward/gradient_sums.hpp"
#include "backends/openmp/simd/attention/backward/pair_panel.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real, int Order>
class QueryGradients {
  using V = Lanes<Real>;
  using Panel = PairPanel<Real, Order>;
  using Statistics = QueryStatistics<V>;
  static constexpr Index width = panel_width<Real>;

 public:
  static Index room_for(Index dim) { return (5 * dim + 2) * width; }

  QueryGradients(const AttentionBackwardProblem& problem, Arena<Real>& arena)
      : problem_(problem),
        own_(problem.sides[query_side]),
        of_vectors_(arena, problem.forward.q.first.cols, width),
        of_values_(arena, problem.forward.v.first.cols, width),
        of_bias_(arena, 1, width),
        room_(arena.take(problem.forward.v.first.cols, width)) {}

  /// `walk(visit)` calls `visit()` once the panel has taken each step of its keys.
  template <class Walk>
  void find_statistics(Panel& panel, const TokenBlock& block, const Walk& walk,
                       Statistics* statistics) const {
    V grad_lse[panel_vectors] = {};
    if (problem_.grad_lse) read_column(problem_.grad_lse, block, grad_lse);
    if (Order == 1 && recall(panel, block, grad_lse, statistics)) return;
    Survey<Math, V, Order> surveys[panel_vectors];
    walk([&] { panel.survey(surveys); });
    for (Index strand = 0; strand < panel.strands(); ++strand)
      statistics[strand] = surveys[strand].statistics(grad_lse[strand], [&](V own) { return own; });
  }

  void start(const TokenBlock& block) {
    if (own_.of_vectors) of_vectors_.start(own_.of_vectors.first.cols, block.count);
    if (own_.of_values) of_values_.start(own_.of_values.first.cols, block.count);
    if (own_.of_bias) of_bias_.start(1, block.count);
  }

  /// The panel has the terms of so many `keys`, from `first_key` on.
  void add(const Panel& panel, const TokenBlock& block, Index first_key, Index keys) {
    const auto add_product = [&](GradientSums<Real>& sums, int operand, Dense<Real> terms) {
      if (panel.has(key_side, operand))
        multiply(panel.keys(operand).transposed(), Panels<Real>::of(terms), block.count,
                 sums.next(), true);
    };
    if (own_.of_vectors) {
      add_product(of_vectors_, SideTensors::vectors, panel.products);
      if constexpr (Order == 2)
        add_product(of_vectors_, SideTensors::vector_tangents, panel.product_tangents);
    }
    if constexpr (Order == 2) {
      if (own_.of_values) {
        add_product(of_values_, SideTensors::values, panel.grad_weights);
        add_product(of_values_, SideTensors::value_tangents, panel.grad_weight_tangents);
      }
    }
    if (own_.of_bias) {
      const Real one = 1;
      multiply<Real>({&one, 1, keys, 0, 0}, Panels<Real>::of(panel.scores), block.count,
                     of_bias_.next(), true);
    }
    if (const Target& target = problem_.of_scores) {
      const Sink part = rows_in(target, target.type, block).part(0, first_key, block.count, keys);
      store_block<Real>(panel.scores, part.transposed());
    }
  }

  void finish(const TokenBlock& block, const Statistics* statistics) const {
    const auto write = [&](const Target& target, Dense<Real> columns) {
      store_block<Real>(columns, rows_in(target, target.type, block).transposed());
    };
    const Real one = block.is_bad ? not_a_number<Real> : 1;
    if (own_.of_vectors)
      write(own_.of_vectors, of_vectors_.finish(one * static_cast<Real>(problem_.forward.scale)));
    if (own_.of_values) write(own_.of_values, of_values_.finish(one));
    if (own_.of_bias) write(own_.of_bias, of_bias_.finish(1));
    if (!problem_.of_grad_lse) return;
    for (Index lane = 0; lane < block.count; lane += lanes<Real>)
      store(vector_of(statistics[lane / lanes<Real>].lse_tangent), room_.data + lane);
    write(problem_.of_grad_lse, room_);
  }

 private:
  template <class Void>
  void read_column(const Heads<Void>& tensor, const TokenBlock& block, V* strands) const {
    load_block(rows_in(tensor, real_type_of(problem_.type), block).transposed().readable(), room_);
    for (Index lane = 0; lane < block.count; lane += lanes<Real>)
      strands[lane / lanes<Real>] = lanes_of(load(room_.data + lane));
  }

  /// From the forward call's outputs. Returns whether those will do.
  bool recall(const Panel& panel, const TokenBlock& block, const V* grad_lse,
              Statistics* statistics) const {
    const AttentionProblem& forward = problem_.forward;
    V lse[panel_vectors];
    read_column(forward.lse, block, lse);
    load_block(rows_in(forward.out, problem_.type, block).transposed().readable(), room_);
    const Dense<const Real> grad_out = panel.queries(SideTensors::values);
    const Strands<Real> shape(true, block.count, forward.out.first.cols);
    for (Index strand = 0; strand < shape.count(); ++strand) {
      const V dot = shape.sum([&](Index step) {
        return shape.of(grad_out, strand)[step] * shape.of(room_, strand)[step];
      });
      statistics[strand] = Statistics::of(lse[strand], dot - grad_lse[strand]);
      if (Math::somewhere(Math::abs(statistics[strand].max) >
                          static_cast<Real>(problem_.largest_trusted_lse())))
        return false;
    }
    return true;
  }

  const AttentionBackwardProblem& problem_;
  const SideTensors& own_;
  GradientSums<Real> of_vectors_;
  GradientSums<Real> of_values_;
  GradientSums<Real> of_bias_;
  Dense<Real> room_;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
