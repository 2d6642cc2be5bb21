// Many tiny products, with one batch in each lane. A task is a few rows and columns of a strip of
// adjacent batches. Matrices that fit one task are read once. The operands are transposed into the
// lanes; or if they are contiguous along a long depth, only the sums are.
#pragma once

#include "backends/openmp/simd/matmul/epilogue.hpp"
#include "backends/openmp/simd/matmul/factors.hpp"
#include "backends/openmp/simd/matmul/streamed_products.hpp"
#include "backends/openmp/simd/matmul/upcoming.hpp"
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

  /// Roughly what one batch takes.
  Index cycles() const { return takes_dots() ? cycles_of_dots() : cycles_in_lanes(); }

  Index tasks() const {
    return problem_.batches.count / adjacent_.extent * strips_ * row_blocks_ * col_blocks_;
  }

  void operator()(Index first, Index last, Scratch& scratch) const {
    for (Index task = first; task < last; ++task) {
      Index outer = task;
      const Index col = divmod(outer, col_blocks_) * edge;
      const Index row = divmod(outer, row_blocks_) * edge;
      const Index batch = divmod(outer, strips_) * strip;
      solve(Factors::at(problem_, problem_.batches[outer * adjacent_.extent + batch]), row, col,
            min(strip, adjacent_.extent - batch), scratch.as<Buffers>());
    }
  }

 private:
  Index cycles_of_dots() const {
    return problem_.c.rows * problem_.c.cols * (2 * divide_up(problem_.a.cols, lanes<Real>) + 16);
  }

  Index cycles_in_lanes() const {
    const Index rows = problem_.c.rows;
    const Index cols = problem_.c.cols;
    const Index loads = rows * col_blocks_ + cols * row_blocks_;
    return problem_.a.cols * (loads + divide_up(rows * cols, lanes<Real>)) + rows * cols;
  }

  bool takes_dots() const {
    const bool has_fast_tail = problem_.a.cols % lanes<Real> == 0 || size_of(problem_.type) > 2;
    return problem_.a.col_stride == 1 && problem_.b.col_stride == 1 &&
           problem_.a.cols >= (has_fast_tail ? 1 : 8) * lanes<Real> &&
           cycles_of_dots() < cycles_in_lanes();
  }

  void solve(const Factors& own, Index row, Index col, Index batches, Buffers& buffers) const {
    const auto of_all = [&]<class Void>(const Block<Void>& block, int tensor, Index line,
                                        Index start, Index length = edge) -> Block<Void> {
      const Block<Void> first = block.part(line, start, 1, length);
      return {{first.data, first.cols, batches, first.col_stride, adjacent_.strides[tensor]},
              first.type};
    };
    const auto in = [](Real* room) { return Dense<Real>{room, strip}; };
    const Index rows = min(edge, own.c.rows - row);
    const Index cols = min(edge, own.c.cols - col);

    LongSums<Real> long_sums({buffers.sums[0], edge * strip}, buffers.totals[0], rows, cols * strip,
                             carry_period);
    const bool by_dots = takes_dots();
    const Index products = rows * cols * divide_up(own.a.cols, by_dots ? own.a.cols : edge);
    Upcoming next_a = next_strip(own.a, 0, products);
    Upcoming next_b = next_strip(own.b, 1, products);
    const Index step = by_dots ? 64 * lanes<Real> : edge;
    for (Index start = 0; start == 0 || start < own.a.cols; start += step) {
      long_sums.prepare_for(1);
      const auto a = [&](Index i) { return of_all(own.a, 0, row + i, start, step); };
      const auto b = [&](Index j) { return of_all(own.b, 1, col + j, start, step); };
      for (Index i = 0; i < rows && !by_dots; ++i) load_block(a(i), in(buffers.a[i]));
      for (Index j = 0; j < cols && !by_dots; ++j) load_block(b(j), in(buffers.b[j]));
      const Index depth = min(step, own.a.cols - start);
      for (Index i = 0; i < rows; ++i) {
        for (Index j = 0; j < cols; ++j) {
          next_a.fetch();
          next_b.fetch();
          Real* const sums = in(buffers.sums[i])[j];
          if (by_dots) {
            add_dots(a(i).transposed(), b(j).transposed(), sums, start > 0);
          } else {
            add_products(buffers.a[i], buffers.b[j], depth, batches, sums, start > 0);
          }
        }
      }
    }
    long_sums.finish();
    for (Index i = 0; i < rows; ++i) {
      finish_sums(problem_, in(buffers.sums[i]), of_all(own.bias, 2, row + i, col),
                  of_all(own.c, 3, row + i, col));
    }
  }

  /// Gapless matrices of several cache lines are read in an order that no processor foresees.
  HWY_INLINE Upcoming next_strip(const Source& first, int tensor, Index products) const {
    const Index area = first.rows * first.cols;
    if (adjacent_.strides[tensor] != area || first.rows == 1 || area < 32) return {};
    return {{{first.data, strip, area, area, 1}, first.type}, products, strip * area};
  }

  HWY_INLINE static void add_dots(const Source& a, const Source& b, Real* sums, bool adds) {
    with_element<Real>(a.type, [&]<class T>(T /*tag*/) {
      paired_dots(a.as<const T>(0), b.as<const T>(0), sums, adds);
    });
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
