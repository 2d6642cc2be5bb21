// The product of a few vectors with a matrix that lies across its depth, as a LayoutLeft one does
// before a column. A team owns some columns of the output. A few lanes lie across those, and such
// slots of lanes take turns along the depth. The matrix goes straight to registers, each byte once:
// in packs, or with any other leading dimension in elements that are as far apart as a slot is
// wide. The vectors come from the cache. Scratch holds only the subgroups' sums.
#pragma once

#include "core/base/tuning.hpp"
#include "core/ops/matmul/epilogue.hpp"
#include "core/ops/matmul/output_tiles.hpp"
#include "core/tile/reduce.hpp"

namespace quern::detail {

template <class Backend, class T, LineTile Tile, int Rows>
class VectorAcrossMatmul {
  using Real = RealOf<T>;
  using Run = SumRun<Backend, Real, pack_width<T>>;
  static constexpr int width = pack_width<T>;
  static constexpr int subgroup = Backend::subgroup_width;
  static constexpr int subgroups = Tile.threads / subgroup;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;

  struct Scratch {
    Pack<Real, width> sums[subgroups][Rows][subgroup];
  };

  /// A slot has `lanes`, up to a subgroup.
  VectorAcrossMatmul(const MatmulProblem& problem, int lanes)
      : problem_(problem), lanes_(lanes, subgroup), tiles_(problem, Rows, lanes_.value() * width) {}

  Index teams() const { return tiles_.count(); }
  Footprints inputs() const { return problem_.inputs(); }
  double work() const {
    return double(teams()) * Rows * width * double(problem_.depth_of(0) + 16) / 2;
  }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int thread = team.thread();
    const OutputTile tile = tiles_[team.rank()];
    const auto offsets = problem_.batches[tile.batch];
    const Index start = problem_.start_of(tile.part);
    const auto a = problem_.a.as<const T>(offsets[0]).from(tile.row, start);
    const auto b = problem_.b.as<const T>(offsets[1]).from(tile.col, start);
    const auto depth = static_cast<int>(problem_.depth_of(tile.part));
    const bool is_packed =
        has_packed_rows<width>(b.transposed()) && b.rows >= lanes_.value() * width;
    const int col = thread % lanes_ * (is_packed ? width : 1);

    Real sums[Rows][width] = {};
    team.await_inputs();
    if (is_packed) {
      add_products<Tile.packs>(sums, a, b.from(col, 0), thread / lanes_, depth,
                               [](const T* first) { return Backend::template load<width>(first); });
    } else {
      const int cols = clamp_to(b.rows - col, subgroup * width);
      const Index spacing = lanes_.value() * b.row_stride;
      add_products<max(Tile.packs * 4 / max(width, 4), 1)>(
          sums, a, b.from(col, 0), thread / lanes_, depth, [&](const T* first) {
            return Loose::generate(
                [&](int j) { return j * lanes_.value() < cols ? first[j * spacing] : T{}; });
          });
    }

    const int lane = thread % subgroup;
    QUERN_UNROLL
    for (int row = 0; row < Rows; ++row) {
      const auto totals = Pack<Real, width>::generate([&](int j) {
        return reduce_lanes<Backend>(sums[row][j], Add{}, subgroup / lanes_, lanes_.value());
      });
      if (lane < lanes_.value()) scratch.sums[thread / subgroup][row][lane] = totals;
    }
    team.barrier();
    for (int row = thread / lanes_; row < Rows; row += threads / lanes_) {
      Run run{{}, is_packed ? PowerOfTwo(1, 1) : lanes_};
      for (const auto& partial : scratch.sums) {
        const auto more = partial[row][thread % lanes_];
        run.update([&](Real sum, int /*i*/, int j) { return sum + more[j]; });
      }
      Epilogue<Backend, T>(problem_, offsets, tile.part)
          .finish(run, tile.row + row, tile.col + col);
    }
  }

 private:
  /// Elements that stay apart, so that nothing waits for them until they are used.
  struct Loose {
    template <class Element>
    QUERN_INLINE static Loose generate(const Element& element) {
      Loose loose;
      QUERN_UNROLL
      for (int j = 0; j < width; ++j) loose.elements[j] = element(j);
      return loose;
    }
    QUERN_INLINE T operator[](int j) const { return elements[j]; }

    T elements[width];
  };

  /// Of a slot's depths, from `deep` on. The loads of `Lines` of them start before the first is
  /// used.
  template <int Lines, class Load>
  QUERN_INLINE void add_products(Real (&sums)[Rows][width], const Matrix<const T>& a,
                                 const Matrix<const T>& b, int deep, int depth,
                                 const Load& load) const {
    const int slots = threads / lanes_;
    const int rows = clamp_to(a.rows, Rows);
    const T* left = a.from(0, deep).data;
    const T* right = b.from(0, deep).data;
    QUERN_UNROLL_BY(1)
    for (; deep < depth; deep += Lines * slots) {
      decltype(load(right)) lines[Lines] = {};
      T factors[Lines][Rows] = {};
      QUERN_UNROLL
      for (int n = 0; n < Lines; ++n, left += slots * a.col_stride, right += slots * b.col_stride) {
        if (deep + n * slots >= depth) continue;
        lines[n] = load(right);
        QUERN_UNROLL
        for (int row = 0; row < Rows; ++row) {
          if (row == 0 || row < rows) factors[n][row] = left[row * a.row_stride];
        }
      }
      QUERN_UNROLL
      for (int n = 0; n < Lines; ++n) {
        QUERN_UNROLL
        for (int i = 0; i < Rows * width; ++i)
          sums[i / width][i % width] +=
              Backend::widen(factors[n][i / width]) * Backend::widen(lines[n][i % width]);
      }
    }
  }

  MatmulProblem problem_;
  PowerOfTwo lanes_;
  OutputTiles tiles_;
};

}  // namespace quern::detail
