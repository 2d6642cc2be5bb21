// The gradients of a block of keys, a row for each: `grad_k += ds^T q` and `grad_v += p^T
// grad_out`.
#pragma once

#include "backends/openmp/simd/attention/backward/gradient_sums.hpp"
#include "backends/openmp/simd/attention/backward/pair_panel.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real, int Order>
class KeyGradients {
  using Panel = PairPanel<Real, Order>;
  static constexpr int operands = SideTensors::operands_of(query_side, Order);

 public:
  static Index room_for(Index dim, Index keys) {
    return (operands * panel_width<Real> + 4 * keys) * pitch_for<Real>(dim) +
           2 * keys * lanes<Real>;
  }

  KeyGradients(const AttentionBackwardProblem& problem, Arena<Real>& arena, const TokenBlock& block)
      : problem_(problem),
        own_(problem.sides[key_side]),
        block_(block),
        of_vectors_(arena, block.count, pitch_for<Real>(problem.forward.k.first.cols)),
        of_values_(arena, block.count, pitch_for<Real>(problem.forward.v.first.cols)),
        of_bias_(arena, block.count, lanes<Real>) {
    for (Dense<Real>& rows : queries_)
      rows = arena.take(panel_width<Real>, pitch_for<Real>(problem.forward.widest_dim()));
    if (own_.of_vectors) of_vectors_.start(block.count, own_.of_vectors.first.cols);
    if (own_.of_values) of_values_.start(block.count, own_.of_values.first.cols);
  }

  void start_head() {
    if (own_.of_bias) of_bias_.start(block_.count, lanes<Real>);
  }

  void take_queries(const TokenBlock& queries) {
    count_ = queries.count;
    for (int n = 0; n < operands; ++n)
      load_block(rows_in(problem_.sides[query_side].operands[n], problem_.type, queries),
                 queries_[n]);
    if (own_.of_vectors) vectors_ = of_vectors_.next();
    if (own_.of_values) values_ = of_values_.next();
    if (own_.of_bias) bias_ = of_bias_.next();
  }

  /// The panel has the terms of so many `keys`, from this block's `first` on.
  void add(const Panel& panel, Index first, Index keys) const {
    const auto add_product = [&](Dense<Real> sums, Dense<Real> terms, int operand) {
      multiply<Real>(
          {terms.data, keys, count_, terms.pitch, 1}, Panels<Real>::of(queries_[operand]),
          problem_.sides[query_side].operands[operand].first.cols, sums.from(first), true);
    };
    if (own_.of_vectors) {
      add_product(vectors_, panel.products, SideTensors::vectors);
      if constexpr (Order == 2)
        add_product(vectors_, panel.product_tangents, SideTensors::vector_tangents);
    }
    if (own_.of_values) add_product(values_, panel.grad_weights, SideTensors::values);
    for (Index key = 0; key < keys && own_.of_bias; ++key) {
      Vec<Real> sum = zeros<Real>();
      for (Index lane = 0; lane < count_; lane += lanes<Real>)
        sum += hn::IfThenElseZero(hn::FirstN(Tag<Real>(), count_ - lane),
                                  load(panel.scores[key] + lane));
      store(load(bias_[first + key]) + sum, bias_[first + key]);
    }
  }

  void finish_head(Index head) const {
    const Target& target = own_.of_bias;
    if (!target) return;
    const Dense<Real> sums = of_bias_.finish(1);
    for (Index key = 0; key < block_.count; ++key)
      sums.data[key] = hn::GetLane(hn::SumOfLanes(Tag<Real>(), load(sums[key])));
    store_block<Real>(
        sums,
        rows_in(target, target.type, block_.batch, head, block_.row, block_.count).transposed());
  }

  void finish() const {
    const auto write = [&](const Target& target, const GradientSums<Real>& sums, double factor) {
      if (!target) return;
      store_block<Real>(sums.finish(block_.is_bad ? not_a_number<Real> : static_cast<Real>(factor)),
                        rows_in(target, target.type, block_));
    };
    write(own_.of_vectors, of_vectors_, problem_.forward.scale);
    write(own_.of_values, of_values_, 1);
  }

 private:
  const AttentionBackwardProblem& problem_;
  const SideTensors& own_;
  TokenBlock block_;
  GradientSums<Real> of_vectors_;
  GradientSums<Real> of_values_;
  GradientSums<Real> of_bias_;  ///< its lanes meet at the end

  // For the panel of queries at hand.
  Index count_ = 0;
  Dense<Real> queries_[operands];
  Dense<Real> vectors_ = {};
  Dense<Real> values_ = {};
  Dense<Real> bias_ = {};
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
