// A task is a block of the output, whose sums stay in scratch while it goes through the depth in
// steps. In each step the block of `b` stays in the second cache, and slabs of `a` pass by it. So
// `a` is read once for each block of columns, `b` once for each block of rows, and `c` is written
// once. Each step is a block of the `LongSums`. Tiles with a depth of one step need none, and
// sum in `c` itself where they can.
#pragma once

#include <cstdint>

#include "backends/openmp/simd/matmul/epilogue.hpp"
#include "backends/openmp/simd/matmul/factors.hpp"
#include "backends/openmp/simd/matmul/in_pairs.hpp"
#include "backends/openmp/simd/matmul/packing.hpp"
#include "backends/openmp/simd/matmul/streamed_products.hpp"
#include "backends/openmp/simd/vector/long_sums.hpp"
#include "backends/openmp/simd/vector/positions.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

enum class Products : std::uint8_t {
  packed,    ///< the micro-kernel, on copies of both operands
  in_place,  ///< the same, on the operands themselves where it can take them
  pairs,     ///< bfloat16 stays as it is, in copies of both operands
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
  static constexpr Index patch_cols = 1024 / sizeof(Real);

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
      const Factors own = factors_of(offsets, task);
      if (blocking_.products == Products::pairs) {
        scratch.as<MatmulInPairs>().solve(problem_, own, blocking_.depth, non_temporal_);
      } else if (uses_tiles() && own.a.cols <= blocking_.depth) {
        solve_in_one_step(own, scratch.as<Buffers>());
      } else {
        solve(own, scratch.as<Buffers>());
      }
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

  bool uses_tiles() const {
    return blocking_.products == Products::packed || blocking_.products == Products::in_place;
  }

  /// A task's part of a batch.
  HWY_INLINE Factors factors_of(const Offsets<4>& offsets, Index task) const {
    if (tasks_of_batch_ == 1) return Factors::at(problem_, offsets);
    const Factors all = Factors::at(problem_, offsets);
    const Index col = divmod(task, col_blocks_) * blocking_.cols;
    const Index row = divmod(task, row_blocks_) * blocking_.rows;
    const Index part = task;
    const Sink c = all.c.moved(part * problem_.parts.stride);
    return {all.a.part(row, problem_.start_of(part), blocking_.rows, problem_.depth_of(part)),
            all.b.part(col, problem_.start_of(part), blocking_.cols, problem_.depth_of(part)),
            all.bias.part(row, col, blocking_.rows, blocking_.cols),
            c.part(row, col, blocking_.rows, blocking_.cols)};
  }

  /// Each slab of `a` makes a row of patches of `c`, which are finished in the first cache.
  HWY_NOINLINE void solve_in_one_step(const Factors& own, Buffers& buffers) const {
    const Index rows = own.c.rows;
    const Index cols = own.c.cols;
    const Index width = min(cols, (non_temporal_ ? 2 : 1) * Buffers::patch_cols);
    const Index length = max(width, own.a.cols);
    const Index height = Buffers::few_rows * (length <= 16 ? 16 : length <= 64 ? 4 : 1);
    const Index slab = own.a.is_column_major() ? max(height, Buffers::slab_rows) : height;
    const Panels<Real> b = right_factor(own.b, buffers).panels;
    for (Index top = 0; top < rows; top += slab) {
      const Matrix<const Real> a = left_slab(own.a.part(top, 0, slab, own.a.cols), cols, buffers);
      Upcoming upcoming;
      if (top + slab < rows) {
        upcoming = Upcoming(own.a.part(top + slab, 0, slab, a.cols), tiles_in<Real>(slab, cols));
      }
      for (Index row = 0; row < a.rows; row += height) {
        for (Index col = 0; col < cols; col += width) {
          const Sink c = own.c.part(top + row, col, height, width);
          const bool holds_sums = c.is_dense<Real>() && problem_.beta == 0 && !non_temporal_;
          const Dense<Real> sums = holds_sums
                                       ? Dense<Real>{static_cast<Real*>(c.data), c.row_stride}
                                       : Dense<Real>{buffers.sums, pitch_for<Real>(width)};
          multiply<Real>({a.from(row, 0).data, c.rows, a.cols, a.row_stride, a.col_stride},
                         b.from(col), c.cols, sums, false, &upcoming);
          finish_sums(problem_, sums, own.bias.part(top + row, col, height, width), c,
                      non_temporal_);
        }
      }
    }
  }

  HWY_NOINLINE void solve(const Factors& own, Buffers& buffers) const {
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
      // A `b` that is not packed would come from memory while its products wait.
      const bool awaits_b = blocking_.products == Products::in_place && !is_last;
      Upcoming upcoming;
      if (awaits_b) {
        upcoming = Upcoming(own.b.part(0, k + blocking_.depth, cols, blocking_.depth),
                            tiles_in<Real>(own.c.rows, cols));
      }
      for (Index row = 0; row < own.c.rows; row += slab) {
        const Dense<Real> sums = all_sums.from(depth > blocking_.depth ? row : 0);
        if (!awaits_b && row + slab < own.c.rows)
          upcoming = Upcoming(own.a.part(row + slab, k, slab, blocking_.depth),
                              tiles_in<Real>(slab, cols));
        add_product(own.a.part(row, k, slab, blocking_.depth), upcoming, b, sums, k > 0, buffers);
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

  HWY_INLINE Right right_factor(const Source& b, Buffers& buffers) const {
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

  /// A copy pays only if many tiles will read it, or if its lines would evict each other. For yet
  /// more tiles, so does a transpose.
  HWY_INLINE Matrix<const Real> left_slab(const Source& a, Index cols, Buffers& buffers) const {
    const bool is_compact = a.col_stride == 1 || a.cols <= 8;
    const bool may_stay = blocking_.products == Products::in_place ||
                          (is_compact && (a.cols <= 32 || cols <= 4 * panel_width<Real>));
    if (!may_stay && a.is_column_major() && cols >= 8 * panel_width<Real>) {
      const Dense<Real> copy{buffers.a, pitch_for<Real>(a.cols)};
      load_block(a, copy);
      return {copy.data, a.rows, a.cols, copy.pitch, 1};
    }
    return left_factor(a, may_stay, buffers.a);
  }

  HWY_INLINE void add_product(const Source& a, Upcoming& upcoming, const Right& b, Dense<Real> sums,
                              bool adds, Buffers& buffers) const {
    const Products products = blocking_.products;
    if (products == Products::dots || products == Products::blends) {
      const Dense<const Real> rows = view(a, Dense<Real>{buffers.a, pitch_for<Real>(a.cols)});
      return (products == Products::dots ? dots<Real> : blends<Real>)(rows, a.rows, b.lines,
                                                                      lead_in(b.lines), sums, adds);
    }

    multiply(left_slab(a, b.lines.cols, buffers), b.panels, b.lines.cols, sums, adds, &upcoming);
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
