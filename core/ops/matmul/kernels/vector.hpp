// The product of a vector with a matrix whose depth is contiguous. A team owns a few elements of
// one row of the output, and its threads lie along their depth. The matrix goes straight to
// registers, each byte once; the vector comes from the cache. Scratch holds only the subgroups'
// sums.
#pragma once

#include "core/base/tuning.hpp"
#include "core/ops/matmul/epilogue.hpp"
#include "core/ops/matmul/output_tiles.hpp"
#include "core/tile/reduce.hpp"

namespace quern::detail {

template <class Backend, class T, VectorTile Tile>
class VectorMatmul {
  using Real = RealOf<T>;
  static constexpr int width = pack_width<T>;
  static constexpr int lanes = Backend::subgroup_width;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;

  struct Scratch {
    Real sums[threads / lanes][Tile.cols];
  };

  explicit VectorMatmul(const MatmulProblem& problem)
      : problem_(problem), teams_of_row_(divide_up(problem.c.cols, Tile.cols)) {}

  Index teams() const {
    return teams_of_row_ * problem_.c.rows * problem_.parts.count * problem_.batches.count;
  }
  Footprints inputs() const { return problem_.inputs(); }
  double work() const {
    return double(teams()) * Tile.cols * double(problem_.depth_of(0) + 16) / 2;
  }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int thread = team.thread();
    const OutputTile tile = tile_of(team.rank());
    const auto offsets = problem_.batches[tile.batch];
    const Index start = problem_.start_of(tile.part);
    const auto a = problem_.a.as<const T>(offsets[0]).from(tile.row, start);
    const auto b = problem_.b.as<const T>(offsets[1]).from(tile.col, start);
    const auto depth = static_cast<int>(problem_.depth_of(tile.part));
    const int cols = clamp_to(b.rows, Tile.cols);

    Real sums[Tile.cols] = {};
    const bool are_packed = has_packed_rows<width>(a) && has_packed_rows<width>(b);
    const int whole = are_packed ? depth / width * width : 0;
    team.await_inputs();
    QUERN_UNROLL_BY(1)
    for (int deep = thread * width; deep < whole; deep += threads * width) {
      const auto load = [&](const Matrix<const T>& line) {
        return Backend::template load<width>(line.data + deep);
      };
      if (cols == Tile.cols) [[likely]] {
        add_products(sums, a, b, Tile.cols, load);
      } else {
        add_products(sums, a, b, cols, load);
      }
    }
    QUERN_UNROLL_BY(1)
    for (int first = whole + thread; first < depth; first += threads * loose_width) {
      add_products(sums, a.from(0, first), b.from(0, first), cols,
                   [&](const Matrix<const T>& line) {
                     return Pack<T, loose_width>::generate([&](int i) {
                       return first + i * threads < depth ? *line.from(0, i * threads).data : T{};
                     });
                   });
    }

    QUERN_UNROLL
    for (int col = 0; col < Tile.cols; ++col) {
      const Real sum = reduce_lanes<Backend>(sums[col], Add{}, lanes);
      if (thread % lanes == 0) scratch.sums[thread / lanes][col] = sum;
    }
    team.barrier();
    for (int col = thread; col < Tile.cols; col += threads) {
      SumRun<Backend, Real, 1> run{};
      for (const auto& partial : scratch.sums) run.sums.words[0] += partial[col];
      Epilogue<Backend, T>(problem_, offsets, tile.part).finish(run, tile.row, tile.col + col);
    }
  }

 private:
  QUERN_INLINE OutputTile tile_of(Index rank) const {
    if (rank < teams_of_row_) return {0, 0, 0, rank * Tile.cols};
    const Index col = divmod(rank, teams_of_row_) * Tile.cols;
    const Index row = divmod(rank, problem_.c.rows);
    const Index part = divmod(rank, problem_.parts.count);
    return {rank, part, row, col};
  }

  /// How many single elements of each line a thread loads at a time, where packs do not fit.
  static constexpr int loose_width = min(width, 4);

  /// Adds the products of the packs that `load(line)` gives. All the loads start before the first
  /// is used.
  template <class Load>
  QUERN_INLINE static void add_products(Real (&sums)[Tile.cols], const Matrix<const T>& a,
                                        const Matrix<const T>& b, int cols, const Load& load) {
    const auto left = load(a);
    decltype(load(b)) right[Tile.cols] = {};
    QUERN_UNROLL
    for (int col = 0; col < Tile.cols; ++col) {
      if (col < cols) right[col] = load(b.from(col, 0));
    }
    QUERN_UNROLL
    for (int col = 0; col < Tile.cols; ++col) sums[col] += dot(left, right[col]);
  }

  template <int Width>
  QUERN_INLINE static Real dot(const Pack<T, Width>& a, const Pack<T, Width>& b) {
    Real sum = 0;
    QUERN_UNROLL
    for (int i = 0; i < Width; ++i) sum += Backend::widen(a[i]) * Backend::widen(b[i]);
    return sum;
  }

  MatmulProblem problem_;
  Index teams_of_row_;
};

}  // namespace quern::detail
