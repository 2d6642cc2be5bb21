// Many tiny products, with one batch in each lane. A task is a few rows and columns of a strip of
// adjacent batches. Matrices that fit one task are read once.
#pragma once

#include "backends/openmp/simd/matmul/epilogue.hpp"
#include "backends/openmp/simd/matmul/factors.hpp"
#include "backends/openmp/simd/vector/long_sums.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real>
class ElementMatmul {
  static constexpr Index strip = 4 * lanes<Real>;
  static constexpr Index edge = 8;
  static constexpr Index carry_period = 16;

  /// For each of some rows or columns, a block with a column for each batch.
  using Stack = Real[edge][edge * strip];
  struct Buffers {
    Stack a;
    Stack b;
    Stack sums;
    Stack totals;
  };

 public:
  explicit ElementMatmul(const MatmulProblem& problem)
      : problem_(problem),
        adjacent_(problem.batches.axes[0]),
        strips_(divide_up(adjacent_.extent, strip)),
        row_blocks_(divide_up(problem.c.rows, edge)),
        col_blocks_(divide_up(problem.c.cols, edge)) {}

  Index tasks() const {
    return problem_.batches.count / adjacent_.extent * strips_ * row_blocks_ * col_blocks_;
  }

  void operator()(Index first, Index last, Scratch& scratch) const {
    for (Index task = first; task < last; ++task) {
      Index outer = task;
      const Index col = divmod(outer, col_blocks_) * edge;
      const Index row = divmod(outer, row_blocks_) * edge;
      const Index batch = divmod(outer, strips_) * strip;
      solve(Factors(problem_, problem_.batches[outer * adjacent_.extent + batch]), row, col,
            min(strip, adjacent_.extent - batch), scratch.as<Buffers>());
    }
  }

 private:
  void solve(const Factors& own, Index row, Index col, Index batches, Buffers& buffers) const {
    const auto of_all = [&](auto block, int tensor, Index line, Index start) {
      block = block.part(line, start, 1, edge).transposed();
      block.cols = batches;
      block.col_stride = adjacent_.strides[tensor];
      return block;
    };
    const auto in = [](Real* room) { return Dense<Real>{room, strip}; };
    const Index rows = min(edge, own.c.rows - row);
    const Index cols = min(edge, own.c.cols - col);

    LongSums<Real> long_sums({buffers.sums[0], edge * strip}, buffers.totals[0], rows, cols * strip,
                             carry_period);
    for (Index start = 0; start == 0 || start < own.a.cols; start += edge) {
      long_sums.prepare_for(1);
      for (Index i = 0; i < rows; ++i)
        load_block(of_all(own.a, 0, row + i, start), in(buffers.a[i]));
      for (Index j = 0; j < cols; ++j)
        load_block(of_all(own.b, 1, col + j, start), in(buffers.b[j]));
      const Index depth = min(edge, own.a.cols - start);
      for (Index i = 0; i < rows; ++i) {
        for (Index j = 0; j < cols; ++j) {
          add_products(buffers.a[i], buffers.b[j], depth, batches, in(buffers.sums[i])[j],
                       start > 0);
        }
      }
    }
    long_sums.finish();
    for (Index i = 0; i < rows; ++i) {
      finish_sums(problem_, in(buffers.sums[i]), of_all(own.bias, 2, row + i, col),
                  of_all(own.c, 3, row + i, col));
    }
  }

  HWY_INLINE static void add_products(const Real* a, const Real* b, Index depth, Index batches,
                                      Real* sums, bool adds) {
    for (Index batch = 0; batch < batches; batch += lanes<Real>) {
      Vec<Real> sum = zeros<Real>();
      for (Index at = batch; at < depth * strip; at += strip) {
        sum = hn::MulAdd(load(a + at), load(b + at), sum);
      }
      store(adds ? sum + load(sums + batch) : sum, sums + batch);
    }
  }

  const MatmulProblem& problem_;
  const Axis<4>& adjacent_;
  Index strips_;
  Index row_blocks_;
  Index col_blocks_;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
