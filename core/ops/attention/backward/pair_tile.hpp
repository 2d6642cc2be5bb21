// The pairs of a subgroup's own tokens with one step of the others, in its registers. Own tokens
// are the rows, so for keys this is the transpose of the scores.
#pragma once

#include <cstdint>

#include "core/ops/attention/backward/blocks.hpp"
#include "core/ops/attention/backward/pairs.hpp"
#include "core/ops/attention/backward/token_sums.hpp"
#include "core/tile/register_tile.hpp"

namespace quern::detail {

/// Where a `PairTile` lies: at the tokens of a block from `first` on, and the others from
/// `first_other` on.
struct PairPlace {
  const TokenBlock& block;
  Index query_head;
  int first;
  Index first_other;
  bool is_inside = false;  ///< known to lie wholly within the band
};

/// None, a bias or a mask alone, or also a cap or dropout.
enum class PairOptions : std::uint8_t { none, terms, any };

QUERN_INLINE PairOptions pair_options_of(const AttentionBackwardProblem& problem) {
  const AttentionProblem& forward = problem.forward;
  if (forward.softcap != 0 || forward.dropout.is_on()) return PairOptions::any;
  return forward.bias || forward.mask || problem.bias_tangent ? PairOptions::terms
                                                              : PairOptions::none;
}

template <class Backend, class T, AttentionTile Tile, int Order, Side Own>
class PairTile {
  using Real = RealOf<T>;
  using Operands = SideTensors;
  /// For the usual options. Other tiles have no registers to spare.
  static constexpr bool has_short_way = Order == 1 && !Tile.sliced && sizeof(T) < 8;

 public:
  using Values = RegisterTile<Backend, T, Tile.atom, own_tokens, Tile.keys>;

  QUERN_INLINE explicit PairTile(int lane)
      : products(lane),
        grad_weights(lane),
        biases(lane),
        product_tangents(lane),
        grad_weight_tangents(lane),
        bias_tangents(lane) {}

  /// Adds one slice of the dimensions, from two `SideTiles`.
  template <class OwnTiles, class OtherTiles>
  QUERN_INLINE void add_products(const OwnTiles& own, const OtherTiles& others) {
    const auto add = [&](Values& sums, int of_own, int of_others) {
      sums.template add_product_of<Tile.dim, Tile.unroll>(own[of_own], others[of_others]);
    };
    add(products, Operands::vectors, Operands::vectors);
    add(grad_weights, Operands::values, Operands::values);
    if constexpr (Order == 2) {
      add(product_tangents, Operands::vector_tangents, Operands::vectors);
      add(product_tangents, Operands::vectors, Operands::vector_tangents);
      add(grad_weight_tangents, Own == key_side ? Operands::value_tangents : Operands::values,
          Own == key_side ? Operands::values : Operands::value_tangents);
    }
  }

  /// Reads the bias and the mask, and applies the band.
  QUERN_INLINE void take_terms(const AttentionBackwardProblem& problem, const PairPlace& place) {
    const AttentionProblem& forward = problem.forward;
    const auto widened = [](Real /*zero*/, auto element) { return Backend::widen(element); };
    if (forward.bias) {
      with_data_or_float<T>(forward.bias_type, [&]<class Element>(Element /*tag*/) {
        const auto bias = part_of<const Element>(forward.bias, place);
        Own == key_side&& has_short_way ? biases.combine_across(bias, widened)
                                        : biases.combine(bias, widened);
      });
    }
    if (Order == 2 && problem.bias_tangent)
      bias_tangents.combine(part_of<const T>(problem.bias_tangent, place), widened);
    if (forward.mask) {
      biases.combine(part_of<const Flag>(forward.mask, place),
                     [](Real bias, Flag visible) { return masked(bias, visible.bits() != 0); });
    }
    hide_outside_band(place);
  }

  /// That, and draws for dropout.
  QUERN_INLINE void take_options(const AttentionBackwardProblem& problem, const PairPlace& place) {
    take_terms(problem, place);
    draw(problem.forward, place);
  }

  QUERN_INLINE PairInputs<Real> operator()(int i, int j) {
    return {products(i, j),         grad_weights(i, j),
            biases(i, j),           (dropped_[i] >> j & 1) != 0 ? 0 : gain_,
            product_tangents(i, j), grad_weight_tangents(i, j),
            bias_tangents(i, j)};
  }

  /// Takes the options, and replaces each pair's inputs by its terms, given its query's
  /// `statistics_at(place)(i, col)`: `biases` by those of the score, `products` by those of the
  /// product, and `grad_weights` by those of the weight. In the second order those are tangents,
  /// and the other two get the terms themselves.
  template <class StatisticsAt>
  QUERN_INLINE void differentiate(const AttentionBackwardProblem& problem, const PairPlace& place,
                                  PairOptions options, Real scale,
                                  const StatisticsAt& statistics_at) {
    if (has_short_way && options == PairOptions::none && place.is_inside)
      return apply(uncapped(scale), statistics_at(place));
    take_terms(problem, place);
    differentiate_after_terms(problem, place, options, scale, statistics_at);
  }

  /// The rest of that, after `take_terms`.
  template <class StatisticsAt>
  QUERN_INLINE void differentiate_after_terms(const AttentionBackwardProblem& problem,
                                              const PairPlace& place, PairOptions options,
                                              Real scale, const StatisticsAt& statistics_at) {
    if (options != PairOptions::any) return apply(uncapped(scale), statistics_at(place));
    draw(problem.forward, place);
    with_pair_formula<Backend, Real>(
        problem.forward, [&](const auto& formula_of) { apply(formula_of, statistics_at(place)); });
  }

  /// Then adds the scores' terms to the gradient of a bias of the own tokens, or if it `may_store`,
  /// stores them as that of any other.
  QUERN_INLINE void give_scores(const AttentionBackwardProblem& problem, const PairPlace& place,
                                CompensatedSum<Real>* of_bias, bool may_store) {
    if (problem.sides[Own].of_bias) {
      QUERN_UNROLL
      for (int i = 0; i < Values::lane_rows; ++i) of_bias[i].add(biases.fold_row(i, 0, Add{}));
    }
    if (Own == query_side && problem.of_scores && may_store) store_scores(problem, place, biases);
  }

  /// Stores the gradient of a bias that varies along both sides.
  QUERN_INLINE static void store_scores(const AttentionBackwardProblem& problem,
                                        const PairPlace& place, Values& terms) {
    with_data_or_float<T>(problem.of_scores.type, [&]<class Element>(Element /*tag*/) {
      terms.store(part_of<Element>(problem.of_scores, place));
    });
  }

  /// What the tile covers of a tensor with a row for each query and a column for each key.
  template <class Element, class Void>
  QUERN_INLINE static Matrix<Element> part_of(const Heads<Void>& tensor, const PairPlace& place) {
    const TokenBlock& block = place.block;
    const Matrix<Element> scores = tensor.template at<Element>(block.batch, place.query_head);
    Matrix<Element> part = (Own == query_side ? scores : scores.transposed())
                               .from(block.row + place.first, block.other_row + place.first_other);
    part.rows = block.active - place.first;
    part.cols = block.others - place.first_other;
    return part;
  }

  Values products;
  Values grad_weights;
  Values biases;
  Values product_tangents;
  Values grad_weight_tangents;
  Values bias_tangents;

 private:
  QUERN_INLINE static auto uncapped(Real scale) {
    return [=](const PairInputs<Real>& pair) {
      return PairFormula<Backend, Real, false>(pair, scale);
    };
  }

  template <class FormulaOf, class Statistics>
  QUERN_INLINE void apply(const FormulaOf& formula_of, const Statistics& statistics) {
    biases.update([&](Real /*bias*/, int i, int j) {
      const auto pair = formula_of((*this)(i, j));
      const QueryStatistics<Real> query = statistics(i, biases.col(j));
      const PairTerms<Real> terms = pair.terms(query);
      const PairTerms<Real> highest = Order == 1 ? terms : pair.tangents(query);
      products(i, j) = highest.product;
      grad_weights(i, j) = highest.weight;
      product_tangents(i, j) = terms.product;
      grad_weight_tangents(i, j) = terms.weight;
      return highest.score;
    });
  }

  QUERN_INLINE void hide_outside_band(const PairPlace& place) {
    if (place.is_inside) return;
    const TileBand<own_tokens, Tile.keys> band(place.block, place.first, place.first_other);
    if (band.is_whole()) return;
    biases.update([&](Real bias, int i, int j) {
      return masked(bias, band.has(biases.row(i), biases.col(j)));
    });
  }

  /// The inner loop is not unrolled, as its code is long.
  QUERN_INLINE void draw(const AttentionProblem& problem, const PairPlace& place) {
    static_assert(Values::lane_cols <= 32);
    if (!problem.dropout.is_on()) return;
    gain_ = static_cast<Real>(problem.dropout.gain);
    const TokenBlock& block = place.block;
    const Index keys = problem.k.first.rows;
    const Index own_stride = Own == query_side ? keys : 1;
    const Index other_stride = Own == query_side ? 1 : keys;
    const Index corner =
        problem.head_number(block.batch, place.query_head) * problem.q.first.rows * keys +
        (block.row + place.first) * own_stride +
        (block.other_row + place.first_other) * other_stride;
    const std::uint64_t offset = problem.dropout.read_offset();
    QUERN_UNROLL
    for (int i = 0; i < Values::lane_rows; ++i) {
      unsigned kept = 0;
      QUERN_UNROLL_BY(1)
      for (int j = 0; j < Values::lane_cols; j += Values::run) {
        const Index first = corner + biases.row(i) * own_stride + biases.col(j) * other_stride;
        kept |= problem.dropout.kept(offset, first, other_stride, Values::run) << j;
      }
      dropped_[i] = ~kept;
    }
  }

  unsigned dropped_[Values::lane_rows] = {};  ///< a bit for each of this lane's columns
  Real gain_ = 1;
};

}  // namespace quern::detail
