// Which schedule a matrix product takes, and how it is cut into blocks for the threads.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <string_view>

#include "backends/openmp/simd/matmul/blocked.hpp"
#include "backends/openmp/simd/matmul/elements.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// The size of the fewest equal blocks, in multiples of `unit`, that are at most `most`.
inline Index even_blocks(Index extent, Index most, Index unit) {
  return max(divide_up(divide_up(extent, max(divide_up(extent, most), 1)), unit), 1) * unit;
}

template <class Real>
class MatmulSchedules {
  using Buffers = MatmulBuffers<Real>;
  static constexpr Index few_rows = Buffers::few_rows;
  static constexpr Index most_streaming_rows = 3 * tile_rows;
  static constexpr Index step_depth = 256;

 public:
  MatmulSchedules(const Threads& threads, const MatmulProblem& problem)
      : threads_(threads), problem_(problem) {
    if (problem.c.cols <= few_rows / 2 && problem.c.cols < problem.c.rows) {
      problem_ = problem.transposed();
    }
  }

  void run() const {
    const Index rows = problem_.c.rows;
    const Index cols = problem_.c.cols;
    const Index depth = problem_.a.cols;
    if (take_schedule("elements", suits_lanes())) {
      const ElementMatmul<Real> kernel(problem_);
      return threads_.share({"matmul", "elements"}, kernel.tasks(),
                            double(problem_.batches.count) * double(kernel.cycles()) / 3, kernel);
    }

    const bool along_depth = std::abs(problem_.b.col_stride) == 1 && depth >= 2 * lanes<Real>;
    const bool is_small = max(max(rows, cols), depth) <= 64;
    std::string_view name = rows == 1 && along_depth          ? "vector"
                            : rows <= few_rows || streams_b() ? "few_rows"
                            : is_small                        ? "small_matrices"
                                                              : "tiles";
    const bool gains_from_pairs = name == "tiles" && depth >= 32;
    if (problem_.type == ElementType::bfloat16 &&
        (take_schedule("pairs", false) || (gains_from_pairs && pair_unit() != PairUnit::none))) {
      name = "pairs";
    }
    for (const std::string_view forced : {"vector", "few_rows", "small_matrices", "tiles"}) {
      if (take_schedule(forced, false)) name = forced;
    }
    const bool by_dots = name == "vector" || (name == "few_rows" && along_depth);
    const MatmulBlocking blocking = by_dots              ? blocking_for_dots()
                                    : name == "few_rows" ? blocking_for_few_rows()
                                    : name == "pairs"    ? blocking_for_pairs()
                                    : name == "tiles"    ? blocking_for_tiles()
                                                         : blocking_for_small_matrices();

    const BlockedMatmul<Real> kernel(problem_, blocking);
    const Index parts = parts_for(blocking, kernel.tasks());
    if (take_schedule("split", parts > 1)) return split(blocking, max(parts, 2));
    threads_.share({"matmul", name}, kernel.tasks(), nanoseconds(), kernel);
  }

 private:
  double nanoseconds() const {
    const auto padded = [](Index extent) { return static_cast<double>(extent + 8); };
    return static_cast<double>(problem_.batches.count) * padded(problem_.c.rows) *
           padded(problem_.c.cols) * padded(problem_.a.cols) / (8 * lanes<Real>);
  }

  /// Whether a large `b` is better read where it lies than packed, for a few more rows.
  bool streams_b() const {
    const auto& b = problem_.b;
    return problem_.c.rows <= most_streaming_rows && size_of(problem_.type) == sizeof(Real) &&
           b.row_stride == 1 && b.rows % lanes<Real> == 0 && b.rows >= 256 && b.cols >= 256;
  }

  /// Whether a batch in each lane is faster than a task for each.
  bool suits_lanes() const {
    const Index rows = problem_.c.rows;
    const Index cols = problem_.c.cols;
    const Index depth = problem_.a.cols;
    if (problem_.batches.axes[0].extent < lanes<Real> || max(max(rows, cols), depth) > 1024)
      return false;
    const Index vectors = divide_up(cols, lanes<Real>);
    const Index cycles_of_task = 300 + depth * max(rows * vectors / 2, cols < lanes<Real> ? 4 : 1);
    return ElementMatmul<Real>(problem_).cycles() < cycles_of_task;
  }

  /// Parts of the depth give idle threads work.
  Index parts_for(const MatmulBlocking& blocking, Index tasks) const {
    if (blocking.products == Products::blends && is_tall() && tasks < 4 * threads_.count()) {
      return threads_.count() / std::gcd(threads_.count(), tasks);
    }
    return min(threads_.count() / tasks, problem_.a.cols / (4 * step_depth));
  }

  /// Whether the threads should share the rows of a large `b` that lies across its depth. With its
  /// columns, each would read less than a page at a time.
  bool is_tall() const {
    const Index row_bytes = problem_.c.cols * size_of(problem_.type) * problem_.batches.count;
    const Index share = problem_.a.cols / threads_.count();
    return row_bytes < 4096 * threads_.count() && share >= 32 && share >= (512 << 10) / row_bytes;
  }

  /// Blocks of up to `most` columns, and narrower ones down to `fewest` to occupy the threads.
  Index cols_for_threads(Index most, Index fewest) const {
    const Index blocks = divide_up(threads_.count(), problem_.batches.count);
    const Index cols = problem_.c.cols;
    const Index wanted = divide_up(divide_up(cols, most), blocks) * blocks;
    return even_blocks(cols, min(max(divide_up(cols, wanted), fewest), most), panel_width<Real>);
  }

  /// `b` is read along its depth, in long stretches unless it has to be copied. Each block starts
  /// them cold, so the blocks are wide while that leaves each thread many.
  MatmulBlocking blocking_for_dots() const {
    const bool copies = problem_.b.col_stride != 1;
    constexpr Index most_terms_of_lane = 512;
    const Index depth =
        copies ? step_depth : min(Buffers::most_depth, most_terms_of_lane * lanes<Real>);
    const Index units = std::clamp<Index>(problem_.c.cols / (1024 * threads_.count()), 1, 4);
    return {Products::dots, few_rows, copies ? 64 : 64 * units,
            even_blocks(problem_.a.cols, depth, lanes<Real>)};
  }

  /// `b` is read across its depth, a few long rows side by side.
  MatmulBlocking blocking_for_few_rows() const {
    if (problem_.c.rows <= most_blended_rows && problem_.b.row_stride == 1 &&
        problem_.c.cols >= 8 * lanes<Real>) {
      const Index most = 4 * 4096 / sizeof(Real) / problem_.c.rows;
      const Index cols = is_tall() ? even_blocks(problem_.c.cols, most, panel_width<Real>)
                                   : cols_for_threads(most, 256);
      return {Products::blends, few_rows, cols, step_depth};
    }
    const Index cols = cols_for_threads(4096 / sizeof(Real), 128);
    return {Products::in_place, most_streaming_rows, cols, cols < 128 ? 128 : 16};
  }

  static MatmulBlocking blocking_for_small_matrices() { return {Products::in_place, 64, 64, 64}; }

  MatmulBlocking blocking_for_tiles() const {
    const Index depth = even_blocks(problem_.a.cols, step_depth, 16);
    // A shallow product is bound by its stores, which want long rows.
    const Index widest = Buffers::b_elements / (depth <= 32 ? 64 : step_depth);
    const Index tallest = Buffers::sum_elements / (Buffers::b_elements / step_depth) - tile_rows;
    return quickest_within({Products::packed, tallest, widest, depth}, tile_rows, 2 * lanes<Real>);
  }

  MatmulBlocking blocking_for_pairs() const {
    using Task = MatmulInPairs;
    const Index depth = even_blocks(problem_.a.cols, Task::most_depth, pair_tile_depth);
    return quickest_within({Products::pairs, Task::most_rows, Task::most_cols, depth},
                           Task::slab_rows, 4 * lanes<Real>);
  }

  /// Of the ways to cut the output, the one whose slowest thread has least to multiply and to pack.
  /// Packing an element takes as long as `packing_cost` multiply-adds.
  MatmulBlocking quickest_within(const MatmulBlocking& largest, Index row_unit,
                                 Index packing_cost) const {
    MatmulBlocking best{};
    double least = std::numeric_limits<double>::infinity();
    for (Index most_cols = largest.cols; most_cols >= panel_width<Real>; most_cols /= 2) {
      const Index cols = even_blocks(problem_.c.cols, most_cols, panel_width<Real>);
      const Index strips = divide_up(problem_.c.cols, cols) * problem_.batches.count;
      const Index fewest = divide_up(problem_.c.rows, largest.rows);
      for (Index blocks = fewest; blocks < fewest + threads_.count(); ++blocks) {
        const Index rows = in_whole(divide_up(problem_.c.rows, blocks), row_unit);
        const Index rounds = divide_up(strips * divide_up(problem_.c.rows, rows), threads_.count());
        const double cost = static_cast<double>(rounds) *
                            static_cast<double>(rows * cols + packing_cost * (rows + cols));
        if (cost < least) best = {largest.products, rows, cols, largest.depth};
        least = min(least, cost);
        if (rows <= Buffers::slab_rows) break;
      }
    }
    return best;
  }

  /// One launch leaves the sums over parts of the depth in the workspace, and one adds them in
  /// order.
  void split(const MatmulBlocking& blocking, Index parts) const {
    const Index rows = problem_.c.rows;
    MatmulProblem partial =
        problem_.in_parts(parts, problem_.a.cols / parts, in_whole_vectors<Real>(problem_.c.cols));
    const Index bytes = partial.bytes_of_parts();
    threads_.with_workspace(bytes, [&](void* workspace) {
      partial.c.data = workspace;
      const BlockedMatmul<Real> kernel(partial, blocking);
      threads_.share({"matmul", "split"}, kernel.tasks(), nanoseconds(), kernel);
      threads_.share({"matmul", "split"}, problem_.batches.count * rows,
                     static_cast<double>(bytes) / (4 * sizeof(Real)),
                     [&](Index first, Index last, Scratch& /*scratch*/) {
                       for (Index task = first; task < last; ++task) add_parts(partial, task);
                     });
    });
  }

  void add_parts(const MatmulProblem& partial, Index batch) const {
    const Index row = divmod(batch, problem_.c.rows);
    const Index cols = problem_.c.cols;
    const Dense<Real> parts{partial.c.as<Real>(partial.batches[batch][3]).from(row, 0).data,
                            partial.parts.stride};
    for (Index col = 0; col < cols; col += lanes<Real>) {
      CompensatedSum<Lanes<Real>> total;
      for (Index part = 0; part < partial.parts.count; ++part) {
        total.add(lanes_of(load_some<Real>(parts[part] + col, min(cols - col, lanes<Real>))));
      }
      store(vector_of(total.value()), parts[0] + col);
    }
    const Factors own = Factors::at(problem_, problem_.batches[batch]);
    finish_sums(problem_, parts, own.bias.part(row, 0, 1, cols), own.c.part(row, 0, 1, cols));
  }

  const Threads& threads_;
  MatmulProblem problem_;
};

template <class Real>
void schedule(const Threads& threads, const MatmulProblem& problem) {
  MatmulSchedules<Real>(threads, problem).run();
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
