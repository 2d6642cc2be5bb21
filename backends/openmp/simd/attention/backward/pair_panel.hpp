// The pairs of a panel of queries with a step of keys. Each query has a lane, and each key a row,
// so a query's statistics never cross lanes.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "backends/openmp/simd/attention/backward/arena.hpp"
#include "backends/openmp/simd/matmul/packing.hpp"
#include "backends/openmp/simd/vector/dropout.hpp"
#include "backends/openmp/simd/vector/strands.hpp"
#include "core/ops/attention/backward/blocks.hpp"
#include "core/ops/attention/backward/pairs.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// So many rows from `row` on, of one head.
template <class Void>
Block<Void> rows_in(const Heads<Void>& tensor, ElementType type, Index batch, Index head, Index row,
                    Index count) {
  return Block<Void>{tensor.first, type}
      .moved(batch * tensor.batch_stride + head * tensor.head_stride)
      .part(row, 0, count, tensor.first.cols);
}

template <class Void>
Block<Void> rows_in(const Heads<Void>& tensor, ElementType type, const TokenBlock& block) {
  return rows_in(tensor, type, block.batch, block.head, block.row, block.count);
}

template <class Real, int Order>
class PairPanel {
  using V = Lanes<Real>;
  using Operands = SideTensors;
  static constexpr Index width = panel_width<Real>;
  static constexpr Index padded_width = pitch_for<Real>(width);
  static constexpr int query_operands = Operands::operands_of(query_side, Order);
  static constexpr int key_operands = Operands::operands_of(key_side, Order);

 public:
  static constexpr Index most_keys = 16 * tile_rows;

  /// At most, of an arena.
  static Index room_for(Index dim) {
    return (query_operands * width + key_operands * pitch_for<Real>(most_keys)) *
               pitch_for<Real>(dim) +
           (9 * most_keys + 2) * padded_width;
  }

  PairPanel(const AttentionBackwardProblem& problem, Arena<Real>& arena) : problem_(problem) {
    const Index dim = problem.forward.widest_dim();
    for (Dense<Real>& columns : queries_) columns = arena.take(dim, width);
    for (Dense<Real>* tile :
         {&products, &grad_weights, &scores, &product_tangents, &grad_weight_tangents})
      *tile = arena.take(most_keys, width);
    for (Real*& room : option_rooms_) room = arena.take(most_keys, padded_width).data;
    for (Real*& room : key_rooms_)
      room = arena.take(pitch_for<Real>(most_keys), pitch_for<Real>(dim)).data;
    const Dense<Real> constants = arena.take(2, width);
    std::fill_n(constants[0], width, Real{0});
    std::fill_n(constants[1], width, Real{1});
    zeros_ = {constants[0], 0};
    ones_ = {constants[1], 0};
  }

  Index strands() const { return divide_up(block_.count, lanes<Real>); }
  bool has(Side side, int operand) const {
    return problem_.sides[side].operands[operand].first.cols > 0;
  }

  /// Transposed.
  Dense<const Real> queries(int operand) const { return queries_[operand]; }
  const Matrix<const Real>& keys(int operand) const { return keys_[operand]; }

  void take_queries(const TokenBlock& block) {
    block_ = block;
    count_ = 0;
    for (int n = 0; n < query_operands; ++n)
      load_block(rows_in(problem_.sides[query_side].operands[n], problem_.type, block).transposed(),
                 queries_[n]);
  }

  /// Works out the inputs of the pairs with so many keys from `first` on, unless it has them.
  void take_keys(Index first, Index count) {
    if (first == first_ && count == count_) return;
    first_ = first;
    count_ = count;
    const Index head = block_.head / problem_.forward.heads_per_key_head;
    for (int n = 0; n < key_operands; ++n) {
      const Source rows = rows_in(problem_.sides[key_side].operands[n], problem_.type, block_.batch,
                                  head, block_.other_row + first, count);
      // Rows that lie far apart may share a few sets of the cache.
      const bool is_compact = rows.col_stride == 1 && std::abs(rows.row_stride) <= 2 * rows.cols;
      keys_[n] = left_factor(rows, is_compact, key_rooms_[n]);
    }
    multiply_into(products, Operands::vectors, Operands::vectors, false);
    multiply_into(grad_weights, Operands::values, Operands::values, false);
    if constexpr (Order == 2) {
      multiply_into(product_tangents, Operands::vector_tangents, Operands::vectors, false);
      if (has(query_side, Operands::vector_tangents))
        multiply_into(product_tangents, Operands::vectors, Operands::vector_tangents, true);
      multiply_into(grad_weight_tangents, Operands::value_tangents, Operands::values, false);
    }
    take_options();
  }

  HWY_NOINLINE HWY_FLATTEN void survey(Survey<Math, V, Order>* surveys) const {
    const Inputs inputs = this->inputs();
    with_pair_formula<Math, V>(problem_.forward, [&](const auto& formula_of) {
      for (Index strand = 0; strand < strands(); ++strand) {
        const auto each = [&](const auto& visit) {
          for (Index key = 0; key < count_; ++key)
            visit(formula_of(inputs(key, strand * lanes<Real>)));
        };
        surveys[strand].absorb(each, [&](V own) { return own; });
      }
    });
  }

  /// Replaces the inputs by the terms: `scores` gets those of the score, `products` of the product,
  /// and `grad_weights` of the weight. In the second order those are tangents, and the other two
  /// get the terms themselves.
  HWY_NOINLINE HWY_FLATTEN void differentiate(const QueryStatistics<V>* statistics) {
    const Inputs inputs = this->inputs();
    const Index count = std::exchange(count_, 0);
    Real* const of_scores = scores.data;
    with_pair_formula<Math, V>(problem_.forward, [&](const auto& formula_of) {
      for (Index strand = 0; strand < strands(); ++strand) {
        const QueryStatistics<V> query = statistics[strand];
        for (Index key = 0; key < count; ++key) {
          const auto pair = formula_of(inputs(key, strand * lanes<Real>));
          const auto set = [&](Real* tile, V value) {
            store(vector_of(value), tile + key * width + strand * lanes<Real>);
          };
          const PairTerms<V> terms = pair.terms(query);
          const PairTerms<V> highest = Order == 1 ? terms : pair.tangents(query);
          set(of_scores, highest.score);
          set(inputs.products, highest.product);
          set(inputs.grad_weights, highest.weight);
          if (Order == 1) continue;
          set(inputs.product_tangents, terms.product);
          set(inputs.grad_weight_tangents, terms.weight);
        }
      }
    });
  }

  Dense<Real> products;
  Dense<Real> grad_weights;
  Dense<Real> scores;
  Dense<Real> product_tangents;
  Dense<Real> grad_weight_tangents;

 private:
  /// A local copy of these stays in registers.
  struct Inputs {
    HWY_INLINE PairInputs<V> operator()(Index key, Index lane) const {
      const auto of_tile = [&](const Real* tile) {
        return lanes_of(load(tile + key * width + lane));
      };
      const auto of = [&](Dense<const Real> option) { return lanes_of(load(option[key] + lane)); };
      if (Order == 1) return {of_tile(products), of_tile(grad_weights), of(bias), of(kept) * gain};
      return {of_tile(products), of_tile(grad_weights),     of(bias),
              of(kept) * gain,   of_tile(product_tangents), of_tile(grad_weight_tangents),
              of(bias_tangent)};
    }

    Real* products;
    Real* grad_weights;
    Real* product_tangents;
    Real* grad_weight_tangents;
    Dense<const Real> bias;
    Dense<const Real> bias_tangent;
    Dense<const Real> kept;
    Real gain;
  };

  HWY_INLINE Inputs inputs() const {
    return {products.data,
            grad_weights.data,
            product_tangents.data,
            grad_weight_tangents.data,
            bias_,
            bias_tangent_,
            kept_,
            static_cast<Real>(problem_.forward.dropout.gain)};
  }

  void multiply_into(Dense<Real> tile, int of_keys, int of_queries, bool adds) const {
    multiply(keys_[of_keys], Panels<Real>::of(queries_[of_queries]), block_.count, tile, adds);
  }

  /// The bias becomes -inf where the mask or the band hides a key.
  HWY_NOINLINE HWY_FLATTEN void take_options() {
    const AttentionProblem& forward = problem_.forward;
    const Strands<Real> shape(true, block_.count, count_);
    const Index first_key = block_.other_row + first_;
    const auto view_of = [&](const Heads<const void>& tensor, ElementType type, int room) {
      return shape.view(rows_in(tensor, type, block_).part(0, first_key, block_.count, count_),
                        option_rooms_[room]);
    };
    const Dense<Real> visible = shape.in(option_rooms_[0]);
    bias_ = forward.bias ? view_of(forward.bias, forward.bias_type, 1) : zeros_;
    bias_tangent_ =
        problem_.bias_tangent ? view_of(problem_.bias_tangent, forward.bias_type, 2) : zeros_;
    if (forward.mask) {
      shape.map(
          visible, [&](V bias, V flags) { return masked(bias, flags != 0); }, bias_,
          view_of(forward.mask, ElementType::boolean, 3));
      bias_ = visible;
    }
    hide_outside_band(visible);
    kept_ = ones_;
    if (!forward.dropout.is_on()) return;
    const Index keys = forward.k.first.rows;
    const Index row =
        forward.head_number(block_.batch, block_.head) * forward.q.first.rows + block_.row;
    kept_ = shape.view(
        draw_kept(forward.dropout, row * keys + first_key, block_.count, count_, keys, 1, flags_),
        option_rooms_[3]);
  }

  /// Key `j` of these is in the band of query `i` if `low <= j - i < high`.
  HWY_INLINE void hide_outside_band(Dense<Real> visible) {
    const Index low = max(block_.low - first_, -width);
    const Index high = min(block_.high - first_, count_);
    if (low <= 1 - block_.count && high == count_) return;
    const auto lowest = static_cast<Real>(low);
    const auto beyond = static_cast<Real>(high);
    for (Index lane = 0; lane < block_.count; lane += lanes<Real>) {
      V distance = -lanes_of(hn::Iota(Tag<Real>(), static_cast<Real>(lane)));
      for (Index key = 0; key < count_; ++key, distance += 1) {
        const V bias = lanes_of(load(bias_[key] + lane));
        store(vector_of(masked(masked(bias, distance >= lowest), distance < beyond)),
              visible[key] + lane);
      }
    }
    bias_ = visible;
  }

  const AttentionBackwardProblem& problem_;
  TokenBlock block_ = {};
  Index first_ = 0;
  Index count_ = 0;  ///< of the keys whose inputs it has
  Dense<Real> queries_[query_operands];
  Matrix<const Real> keys_[key_operands];
  Real* key_rooms_[key_operands];
  Real* option_rooms_[4];
  Dense<const Real> zeros_;
  Dense<const Real> ones_;
  Dense<const Real> bias_;
  Dense<const Real> bias_tangent_;
  Dense<const Real> kept_;
  bool flags_[most_keys * width];
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
