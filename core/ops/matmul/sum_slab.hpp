// A matrix product's sums pass through scratch on their way out. There they lie in rows, whatever
// lanes held them. They leave in whole packs, or with any other leading dimension element by
// element, with neighbouring threads on neighbouring columns.
#pragma once

#include <Kokkos_MathematicalFunctions.hpp>

#include "core/ops/matmul/epilogue.hpp"
#include "core/ops/matmul/output_tiles.hpp"

namespace quern::detail {

/// Its `Layers` are sums over shares of the depth, which are added as they leave. A `corner` says
/// where it lies in the output.
template <class Backend, class T, int Rows, int Cols, int Layers = 1>
class SumSlab {
  using Real = RealOf<T>;
  static constexpr int width = pack_width<T>;
  using Run = SumRun<Backend, Real, width>;

 public:
  static constexpr int rows = Rows;

  QUERN_INLINE Real& at(int row, int col, int layer = 0) { return sums_[layer][row][col]; }

  /// Takes what it covers of a `RegisterTile` that begins at `(row, col)`. A slab that is `Whole`
  /// covers all of that.
  template <bool Whole, class Sums>
  QUERN_INLINE void put(Sums& sums, int row, int col, int layer = 0) {
    sums.for_each_run([&](int down, int across, const auto& run) {
      if (Whole || has_row(row + down)) Backend::store(&at(row + down, col + across, layer), run);
    });
  }

  /// Works out again those of a lane's sums that are not finite, once it has `put` them.
  template <class Sums>
  QUERN_INLINE void repair(const Sums& sums, int row, int col, const MatmulProblem& problem,
                           const OutputTile& corner) {
    static_assert(Layers == 1);
    QUERN_UNROLL_BY(1)
    for (int n = 0; n < Sums::lane_rows * Sums::lane_cols; ++n) {
      const int down = row + sums.row(n / Sums::lane_cols);
      const int across = col + sums.col(n % Sums::lane_cols);
      if (!has_row(down) || is_finite(at(down, across))) continue;
      const OutputTile place{corner.batch, corner.part, corner.row + down, corner.col + across};
      if (place.row < problem.c.rows && place.col < problem.c.cols)
        at(down, across) = sum_in_double(problem, place);
    }
  }

  /// `Threads` finish and store the sums, as far as the output goes.
  template <int Threads>
  QUERN_INLINE void finish(const MatmulProblem& problem, const OutputTile& corner,
                           unsigned thread) const {
    constexpr int lanes = min(Threads, Cols / width);  // on one row
    constexpr int rows_at_once = Threads / lanes;
    const Epilogue<Backend, T> epilogue(problem, problem.batches[corner.batch], corner.part);
    const auto output = epilogue.template output<T>(corner.row, corner.col);
    const bool is_packed = has_packed_rows<width>(output);
    const PowerOfTwo step = is_packed ? PowerOfTwo(1, 1) : PowerOfTwo(lanes, lanes);
    const Walk walk{static_cast<int>(thread / lanes), clamp_to(output.rows, Rows), step};
    const int cols = clamp_to(output.cols, Cols);

    QUERN_UNROLL_BY(1)
    for (auto col = static_cast<int>(thread % lanes) * (is_packed ? width : 1); col < cols;
         col += lanes * width) {
      if (problem.adds_only_bias()) {
        const auto bias =
            problem.bias.data == nullptr
                ? Matrix<const T>{}
                : epilogue.template bias<T>(corner.row + walk.first, corner.col + col);
        add_bias_and_store<rows_at_once>(walk, col, bias, output.from(walk.first, col));
        continue;
      }
      QUERN_UNROLL_BY(1)
      for (int row = walk.first; row < walk.end; row += rows_at_once) {
        Run run = run_at(row, col, step);
        epilogue.finish(run, corner.row + row, corner.col + col);
      }
    }
  }

 private:
  /// A thread's rows, and the step between its columns.
  struct Walk {
    int first;
    int end;
    PowerOfTwo step;
  };

  QUERN_INLINE static bool has_row(int row) { return row >= 0 && row < Rows; }

  QUERN_INLINE Run run_at(int row, int col, PowerOfTwo step) const {
    const auto load = [&](const Real* first) {
      if (step.value() == 1) return Backend::template load<width>(first);
      return Pack<Real, width>::generate([&](int j) { return first[j * step.value()]; });
    };
    Run run{load(&sums_[0][row][col]), step, col % step};
    QUERN_UNROLL
    for (int layer = 1; layer < Layers; ++layer) {
      const auto more = load(&sums_[layer][row][col]);
      run.update([&](Real sum, int /*i*/, int j) { return sum + more[j]; });
    }
    return run;
  }

  /// The usual epilogue, with all that the rows share worked out once.
  template <int RowStep>
  QUERN_INLINE void add_bias_and_store(const Walk& walk, int col, Matrix<const T> bias,
                                       Matrix<T> output) const {
    const int step = walk.step.value();
    const int cols = clamp_to(output.cols, width * step);
    const bool is_whole = cols == width && step == 1 && has_packed_rows<width>(output);
    const bool varies_by_row = bias.data != nullptr && bias.row_stride != 0;
    const int biased_cols = bias.data != nullptr && !varies_by_row ? cols : 0;
    const auto of_cols = Pack<Real, width>::generate([&](int j) {
      return j * step < biased_cols ? Backend::widen(bias.data[j * step * bias.col_stride])
                                    : Real{0};
    });
    QUERN_UNROLL_BY(2)
    for (int row = walk.first; row < walk.end; row += RowStep) {
      const Real of_row = varies_by_row ? Backend::widen(*bias.data) : Real{0};
      Run run = run_at(row, col, walk.step);
      if (bias.data != nullptr)
        run.update([&](Real sum, int /*i*/, int j) {
          return sum + (varies_by_row ? of_row : of_cols[j]);
        });
      const auto results = narrow<Backend, T, width>([&](int j) { return run.sums[j]; });
      if (is_whole) {
        Backend::store(output.data, results);
      } else if (output.col_stride == 1) {
        store_interleaved(output.data, cols, {run.lane, step}, results);
      } else {
        QUERN_UNROLL
        for (int j = 0; j < width; ++j) {
          if (j * step < cols) output.data[j * step * output.col_stride] = results[j];
        }
      }
      bias.data += RowStep * bias.row_stride;
      output.data += RowStep * output.row_stride;
    }
  }

  /// It stops at the first NaN.
  QUERN_INLINE static Real sum_in_double(const MatmulProblem& problem, const OutputTile& place) {
    const auto offsets = problem.batches[place.batch];
    const Index start = problem.start_of(place.part);
    const T* a = problem.a.as<const T>(offsets[0]).from(place.row, start).data;
    const T* b = problem.b.as<const T>(offsets[1]).from(place.col, start).data;
    double sum = 0;
    QUERN_UNROLL_BY(1)
    for (Index left = problem.depth_of(place.part); left > 0 && !Kokkos::isnan(sum); --left) {
      sum += double{*a} * double{*b};
      a += problem.a.col_stride;
      b += problem.b.col_stride;
    }
    return static_cast<Real>(sum);
  }

  alignas(pack_bytes) Real sums_[Layers][Rows][Cols + 8];  ///< padded to spread over the banks
};

}  // namespace quern::detail
