// Matrix products of a short depth, which are bound by the memory. A team is one subgroup, and owns
// a few rows of the output by some columns for each lane, in its registers. Its rows of the left
// operand wait in scratch. The right one goes straight to registers a step ahead, element by
// element with neighbouring lanes on neighbouring columns, so that its leading dimension does not
// matter. It is read once for each tile of rows, by teams that start together and share it in the
// cache.
#pragma once

#include "core/base/tuning.hpp"
#include "core/ops/matmul/sum_slab.hpp"

namespace quern::detail {

template <class Backend, class T, ShallowTile Tile>
class ShallowMatmul {
  using Real = RealOf<T>;
  static constexpr int lanes = Backend::subgroup_width;
  static constexpr int cols = lanes * Tile.lane_cols;
  static constexpr int width = pack_width<Real>;
  using Slab = SumSlab<Backend, T, Tile.rows, cols>;
  using Sums = Real[Tile.rows][Tile.lane_cols];

  /// What a lane has of the right operand.
  struct Step {
    T elements[Tile.step][Tile.lane_cols];
  };
  static_assert(Tile.depth % Tile.step == 0);

 public:
  static constexpr int threads = lanes;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;

  union Scratch {
    alignas(pack_bytes) Real left[Tile.depth][Tile.rows];
    Slab slab;
  };

  explicit ShallowMatmul(const MatmulProblem& problem)
      : problem_(problem), tiles_(problem, Tile.rows, cols) {}

  Index teams() const { return tiles_.count(); }
  Footprints inputs() const { return problem_.inputs(); }
  double work() const {
    return double(teams()) * Tile.rows * cols * (problem_.depth_of(0) + 8) / 8;
  }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int lane = team.thread();
    const OutputTile corner = tiles_[team.rank()];
    const auto offsets = problem_.batches[corner.batch];
    const auto a = problem_.a.as<const T>(offsets[0]).from(corner.row, 0);
    const auto b = problem_.b.as<const T>(offsets[1]).from(corner.col + lane, 0);
    const auto depth = static_cast<int>(a.cols);

    team.await_inputs();
    Step next = load(b);
    if (corner.row == 0 && b.row_stride == 1) prefetch(b.from(-lane, Tile.step), lane);
    stage(scratch, a, lane);
    team.barrier();
    Sums sums = {};
    QUERN_UNROLL_BY(1)
    for (int deep = 0; deep < depth; deep += Tile.step) {
      const Step right = next;
      if (deep + Tile.step < depth) next = load(b.from(0, deep + Tile.step));
      QUERN_UNROLL
      for (int k = 0; k < Tile.step; ++k)
        add_outer_product(sums, scratch.left[deep + k], right.elements[k]);
    }

    const Epilogue<Backend, T> epilogue(problem_, offsets);
    const auto output = epilogue.template output<T>(corner.row, corner.col);
    if (problem_.adds_only_bias() && output.rows >= Tile.rows && output.cols >= cols &&
        output.col_stride == 1) {
      return add_bias_and_store(sums, epilogue, corner.row, corner.col + lane);
    }
    team.barrier();
    QUERN_UNROLL
    for (int row = 0; row < Tile.rows; ++row) {
      QUERN_UNROLL
      for (int j = 0; j < Tile.lane_cols; ++j)
        scratch.slab.at(row, lane + j * lanes) = sums[row][j];
    }
    team.barrier();
    scratch.slab.template finish<threads>(problem_, corner, lane);
  }

 private:
  /// With zeros up to the end of the last step.
  QUERN_INLINE static void stage(Scratch& scratch, const Matrix<const T>& a, int lane) {
    constexpr int across = min(lanes, Tile.rows);
    constexpr int down = lanes / across;
    const auto depth = static_cast<int>(a.cols);
    const int padded = (depth + Tile.step - 1) / Tile.step * Tile.step;
    for (int row = lane % across; row < Tile.rows; row += across) {
      const int own_depth = row < a.rows ? depth : 0;
      const T* element = a.from(row, lane / across).data;
      QUERN_UNROLL_BY(2)
      for (int k = lane / across; k < padded; k += down, element += down * a.col_stride) {
        if constexpr (sizeof(T) == sizeof(Real)) {
          Backend::stage_element(k < own_depth, &scratch.left[k][row], element);
        } else {
          scratch.left[k][row] = k < own_depth ? Backend::widen(*element) : 0;
        }
      }
    }
    Backend::commit_staging();
    Backend::template await_staging<0>();
  }

  /// The later steps then wait only for the cache.
  QUERN_INLINE static void prefetch(const Matrix<const T>& b, int lane) {
    constexpr int line = 128 / sizeof(T);
    const int last = clamp_to(b.rows, cols) - 1;
    for (int k = lane; k < b.cols; k += lanes) {
      QUERN_UNROLL
      for (int col = 0; col <= cols; col += line) Backend::prefetch(b.from(min(col, last), k).data);
    }
  }

  /// `b` begins at a lane's first column.
  QUERN_INLINE static Step load(const Matrix<const T>& b) {
    const auto load_with = [&](Index row_stride, int own_cols, int depth) {
      Step step;
      const T* line = b.data;
      QUERN_UNROLL
      for (int k = 0; k < Tile.step; ++k, line += b.col_stride) {
        QUERN_UNROLL
        for (int j = 0; j < Tile.lane_cols; ++j)
          step.elements[k][j] =
              k < depth && j * lanes < own_cols ? line[j * lanes * row_stride] : T{};
      }
      return step;
    };
    if (b.row_stride == 1 && b.rows > cols - lanes && b.cols >= Tile.step)
      return load_with(1, cols, Tile.step);
    return load_with(b.row_stride, clamp_to(b.rows, cols), static_cast<int>(b.cols));
  }

  QUERN_INLINE static void add_outer_product(Sums& sums, const Real* left,
                                             const T (&right)[Tile.lane_cols]) {
    QUERN_UNROLL
    for (int row = 0; row < Tile.rows; row += width) {
      const auto factors = Backend::template load<width>(left + row);
      QUERN_UNROLL
      for (int n = 0; n < width * Tile.lane_cols; ++n)
        sums[row + n % width][n / width] += factors[n % width] * Backend::widen(right[n / width]);
    }
  }

  /// The usual epilogue of a whole tile, whose lanes already lie along the rows.
  QUERN_INLINE void add_bias_and_store(Sums& sums, const Epilogue<Backend, T>& epilogue, Index row,
                                       Index col) const {
    const auto for_each_sum = [&](const auto& visit) {
      QUERN_UNROLL
      for (int n = 0; n < Tile.rows * Tile.lane_cols; ++n) {
        const int i = n / Tile.lane_cols;
        const int j = n % Tile.lane_cols;
        visit(sums[i][j], i, j * lanes);
      }
    };
    if (problem_.bias.data != nullptr) {
      const auto bias = epilogue.template bias<T>(row, col);
      if (bias.row_stride == 0) {
        for_each_sum(
            [&](Real& sum, int /*i*/, int j) { sum += Backend::widen(*bias.from(0, j).data); });
      } else {
        for_each_sum(
            [&](Real& sum, int i, int /*j*/) { sum += Backend::widen(*bias.from(i, 0).data); });
      }
    }
    const auto output = epilogue.template output<T>(row, col);
    T* own = output.data;
    QUERN_UNROLL
    for (int i = 0; i < Tile.rows; ++i, own = Backend::step(own, output.row_stride)) {
      store_interleaved(own, 2 * cols, {static_cast<int>(col) & (lanes - 1), lanes},
                        narrow<Backend, T, Tile.lane_cols>([&](int j) { return sums[i][j]; }));
    }
  }

  MatmulProblem problem_;
  OutputTiles tiles_;
};

}  // namespace quern::detail
