// The two products of tiled.hpp, and the copies of their operands: in `Real`, or of bfloat16 in
// pairs. Either kind is made for one block of queries, on buffers in the thread's scratch.
#pragma once

#include <cstdlib>

#include "backends/openmp/simd/matmul/packing.hpp"
#include "backends/openmp/simd/pairs/product.hpp"
#include "core/ops/attention/problem.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

inline constexpr Index keys_per_step = 16 * tile_rows;

template <class Real>
inline constexpr int queries_per_block = 512 / sizeof(Real);

/// Some of the keys of a step.
struct KeySpan {
  Index first;
  Index count;
};

/// The micro-kernel takes keys and values as they lie, if it can.
template <class Real>
class PlainProducts {
  static constexpr Index width = panel_width<Real>;

 public:
  static constexpr Index key_unit = 1;

  struct Buffers {
    alignas(cache_line) Real queries[queries_per_block<Real> * max_head_dim];
    alignas(cache_line) Real keys[pitch_for<Real>(keys_per_step) * pitch_for<Real>(max_head_dim)];
    alignas(cache_line) Real values[pitch_for<Real>(keys_per_step) * pitch_for<Real>(max_head_dim)];
  };

  explicit PlainProducts(Buffers& buffers) : buffers_(buffers) {}

  void take_queries(Index panel, const Source& queries) {
    load_block(queries.transposed(), queries_of(panel, queries.cols));
  }

  void take_step(const Source& keys, const Source& values) {
    const auto factor = [](const Source& rows, Real* room) {
      // Rows that lie far apart may share a few sets of the cache.
      const bool is_compact = rows.col_stride == 1 && std::abs(rows.row_stride) <= 2 * rows.cols;
      return left_factor(rows, is_compact, room);
    };
    keys_ = factor(keys, buffers_.keys);
    values_ = factor(values, buffers_.values);
  }

  void score(Index panel, Index queries, KeySpan span, Dense<Real> scores) const {
    multiply(rows_in(keys_, span), Panels<Real>::of(queries_of(panel, keys_.cols)), queries, scores,
             false);
  }

  void weigh(Dense<Real> weights, Index queries, KeySpan span, Dense<Real> out, bool adds) const {
    multiply(rows_in(values_, span).transposed(), Panels<Real>::of(weights), queries, out, adds);
  }

 private:
  Dense<Real> queries_of(Index panel, Index dim) const {
    return {buffers_.queries + panel * width * dim, width};
  }

  static Matrix<const Real> rows_in(const Matrix<const Real>& all, KeySpan span) {
    Matrix<const Real> some = all.from(span.first, 0);
    some.rows = span.count;
    return some;
  }

  Buffers& buffers_;
  Matrix<const Real> keys_ = {};
  Matrix<const Real> values_ = {};
};

/// The weights are rounded to bfloat16, as on a GPU's matrix units.
class ProductsInPairs {
  static constexpr Index width = panel_width<float>;
  static constexpr Index panels = queries_per_block<float> / width;

 public:
  static constexpr Index key_unit = pair_tile_depth;
  static_assert(keys_per_step % key_unit == 0);

  struct Buffers {
    alignas(cache_line) Pair queries[panels * PairStrips::room_for(width, max_head_dim)];
    alignas(cache_line) Pair weights[PairStrips::room_for(width, keys_per_step)];
    alignas(cache_line) Half keys[PairRows::room_for(keys_per_step, max_head_dim)];
    alignas(cache_line) Half values[PairRows::room_for(max_head_dim, keys_per_step)];
  };

  explicit ProductsInPairs(Buffers& buffers) : buffers_(buffers) {}

  void take_queries(Index panel, const Source& queries) {
    Pair* const room = buffers_.queries + panel * PairStrips::room_for(width, queries.cols);
    queries_[panel] = pack_pair_strips(queries, room, buffers_.keys);
  }

  void take_step(const Source& keys, const Source& values) {
    keys_ = pack_pair_rows(keys, buffers_.keys);
    values_ = pack_pair_rows(values.transposed(), buffers_.values);
  }

  void score(Index panel, Index /*queries*/, KeySpan span, Dense<float> scores) const {
    multiply_(keys_.part(span.first, 0, span.count, keys_.depth), queries_[panel], scores, false);
  }

  void weigh(Dense<float> weights, Index queries, KeySpan span, Dense<float> out, bool adds) const {
    multiply_(values_.part(0, span.first, values_.rows, span.count),
              round_pair_strips(weights, queries, span.count, buffers_.weights), out, adds);
  }

 private:
  Buffers& buffers_;
  PairMultiplier multiply_;
  PairStrips queries_[panels] = {};
  PairRows keys_ = {};
  PairRows values_ = {};  ///< transposed
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
