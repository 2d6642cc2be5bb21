// A task is a block of the output, whose sums stay in scratch while it goes through the depth in
// steps. In each step the block of `b` stays in the second cache, and slabs of `a` pass by it. So
// `a` is read once for each block of columns, `b` once for each block of rows, and `c` is written
// once. Each step is a block of the `LongSums`.
#pragma once

#include <cstdint>

#include "backends/openmp/simd/matmul/epilogue.hpp"
#include "backends/openmp/simd/matmul/factors.hpp"
#include "backends/openmp/simd/matmul/packing.hpp"
#include "backends/openmp/simd/matmul/streamed_products.hpp"
#include "backends/openmp/simd/vector/long_sums.hpp"
#include "backends/openmp/simd/vector/positions.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

enum class Products : std::uint8_t {
  packed,    ///< the micro-kernel, on copies of both operands
  in_place,  ///< the same, on the operands themselves where it can take them
  dots,      ///< `b` streams past along its depth
  blends,    ///< `b` streams past across its depth
};

struct MatmulBlocking {
  Products products;
  Index rows;
  Index cols;
  Index depth;
};

/// The most elements that a blocking may need.
template <class Real>
struct MatmulBuffers {
  static constexpr Index few_rows = 2 * tile_rows;
  static constexpr Index slab_rows = 8 * tile_rows;

  /// Half of the smallest second cache of the processors that have the target.
  static constexpr Index b_elements = ((HWY_MAX_BYTES == 64 ? 512 : 256) << 10) / sizeof(Real);
  static constexpr Index sum_elements = (2 << 20) / sizeof(Real);
  static constexpr Index most_depth = 4096;

  alignas(cache_line) Real a[few_rows * pitch_for<Real>(most_depth)];
  alignas(cache_line) Real b[2 * b_elements];
  alignas(cache_line) Real sums[sum_elements * 5 / 4];
  alignas(cache_line) Real totals[sum_elements * 5 / 4];
};

template <class Real>
class BlockedMatmul {
  using Buffers = MatmulBuffers<Real>;

 public:
  BlockedMatmul(const MatmulProblem& problem, const MatmulBlocking& blocking)
      : problem_(problem),
        blocking_(blocking),
        non_temporal_(should_stream(problem)),
        row_blocks_(divide_up(problem.c.rows, blocking.rows)),
        col_blocks_(divide_up(problem.c.cols, blocking.cols)),
        tasks_of_batch_(row_blocks_ * col_blocks_ * problem.parts.count) {}

  Index tasks() const { return tasks_of_batch_ * problem_.batches.count; }

  void operator()(Index first, Index last, Scratch& scratch) const {
    const auto visit = [&](const Offsets<4>& offsets, Index task) {
      solve(factors_of(offsets, task), scratch.as<Buffers>());
    };
    for_each_piece(problem_.batches, tasks_of_batch_, first, last, visit);
    if (non_temporal_) fence_non_temporal();
  }

 private:
  static bool should_stream(const MatmulProblem& problem) {
    const auto elements =
        static_cast<double>(problem.batches.count * problem.c.rows * problem.c.cols);
    return problem.beta == 0 && problem.c.cols >= 256 &&
           outgrows_cache(elements * size_of(problem.c_type));
  }

  /// A task's part of a batch.
  Factors factors_of(const Offsets<4>& offsets, Index task) const {
    const Index col = divmod(task, col_blocks_) * blocking_.cols;
    const Index row = divmod(task, row_blocks_) * blocking_.rows;
    const Index part = task;
    Factors own(problem_, offsets);
    own.a = own.a.part(row, problem_.start_of(part), blocking_.rows, problem_.depth_of(part));
    own.b = own.b.part(col, problem_.start_of(part), blocking_.cols, problem_.depth_of(part));
    own.bias = own.bias.part(row, col, blocking_.rows, blocking_.cols);
    own.c =
        own.c.moved(part * problem_.parts.stride).part(row, col, blocking_.rows, blocking_.cols);
    return own;
  }

  void solve(const Factors& own, Buffers& buffers) const {
    const Index cols = own.c.cols;
    const Index depth = own.a.cols;
    // A slab of columns must be tall enough to use whole cache lines.
    const Index slab = own.a.is_column_major() ? Buffers::slab_rows : Buffers::few_rows;
    const Dense<Real> all_sums{buffers.sums, pitch_for<Real>(cols + lanes<Real>)};
    const Index additions =
        blocking_.products == Products::blends ? additions_of_blends(blocking_.depth) : 1;
    // A carry costs as much as ten terms, so additions of few terms need a longer period.
    const Index carry_period = blocking_.depth / additions <= 16 ? 128 : 32;
    LongSums<Real> long_sums(all_sums, buffers.totals, own.c.rows, cols, carry_period);
    for (Index k = 0; k == 0 || k < depth; k += blocking_.depth) {
      const bool is_last = k + blocking_.depth >= depth;
      long_sums.prepare_for(additions);
      const Right b = right_factor(own.b.part(0, k, cols, blocking_.depth), buffers);
      for (Index row = 0; row < own.c.rows; row += slab) {
        const Dense<Real> sums = all_sums.from(depth > blocking_.depth ? row : 0);
        const Source next =
            row + slab < own.c.rows ? own.a.part(row + slab, k, slab, blocking_.depth) : Source{};
        add_product(own.a.part(row, k, slab, blocking_.depth), next, b, sums, k > 0, buffers);
        if (is_last) {
          long_sums.finish(row, slab);
          finish_sums(problem_, sums, own.bias.part(row, 0, slab, cols),
                      own.c.part(row, 0, slab, cols), non_temporal_);
        }
      }
    }
  }

  /// A block of `b`, in the form that the products take.
  struct Right {
    Source lines;
    Panels<Real> panels = {};
  };

  Right right_factor(const Source& b, Buffers& buffers) const {
    const Source rows = b.transposed();
    switch (blocking_.products) {
      case Products::dots:
        return {with_contiguous_rows(b, buffers.b)};
      case Products::blends:
        return {rows};
      case Products::in_place:
        return {rows,
                Panels<Real>::of(view(rows, Dense<Real>{buffers.b, pitch_for<Real>(rows.cols)}))};
      default:
        return {rows, packed_panels(rows, buffers.b)};
    }
  }

  void add_product(const Source& a, const Source& next_a, const Right& b, Dense<Real> sums,
                   bool adds, Buffers& buffers) const {
    const Products products = blocking_.products;
    if (products == Products::dots || products == Products::blends) {
      const Dense<const Real> rows = view(a, Dense<Real>{buffers.a, pitch_for<Real>(a.cols)});
      return (products == Products::dots ? dots<Real> : blends<Real>)(rows, a.rows, b.lines,
                                                                      lead_in(b.lines), sums, adds);
    }
    multiply(left_factor(a, products == Products::in_place, buffers.a), b.panels, b.lines.cols,
             sums, adds, Upcoming(next_a));
  }

  const MatmulProblem& problem_;
  MatmulBlocking blocking_;
  bool non_temporal_;
  Index row_blocks_;
  Index col_blocks_;
  Index tasks_of_batch_;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
