// Matrix product. A team owns one tile of the output, which stays in its subgroups' registers.
// Panels of the two operands pass through a ring of stages in scratch, so that later steps arrive
// while the present one is multiplied. Each operand is read once for each tile of the other. At the
// end the sums pass through scratch too.
#pragma once

#include <bit>
#include <type_traits>

#include "core/base/tuning.hpp"
#include "core/ops/matmul/sum_slab.hpp"
#include "core/tile/register_tile.hpp"
#include "core/tile/shifted_staging.hpp"
#include "core/tile/stager.hpp"

namespace quern::detail {

template <class Backend, class T, MatmulTile Tile, Contiguous AOrder, Contiguous BOrder>
class TiledMatmul {
  using Real = RealOf<T>;
  static constexpr SubgroupGrid grid = Tile.subgroups;
  static constexpr int subgroup_rows = Tile.rows / grid.rows;
  static constexpr int subgroup_cols = Tile.cols / grid.cols;
  static constexpr int subgroup_depth = Tile.depth / grid.layers;
  static constexpr int block_depth = inner_depth(sizeof(T) == 2 && Backend::subgroup_width > 1);
  static_assert(block_depth % Tile.depth == 0);
  using Sum = RegisterTile<Backend, T, Tile.atom, subgroup_rows, subgroup_cols>;
  template <class Plain>
  using Panel = std::conditional_t<Tile.shifts, OverhangingTile<Plain>, Plain>;
  using A = Panel<OperandTile<Backend, T, Tile.rows, Tile.depth, AOrder>>;
  using B = Panel<OperandTile<Backend, T, Tile.cols, Tile.depth, BOrder>>;

  struct Operands {
    A a[Tile.stages];
    B b[Tile.stages];
  };

  static constexpr unsigned sum_row_bytes = sizeof(SumSlab<Backend, T, 1, Tile.cols, grid.layers>);
  using Slab =
      SumSlab<Backend, T,
              min(Tile.rows, static_cast<int>(std::bit_floor(sizeof(Operands) / sum_row_bytes))),
              Tile.cols, grid.layers>;
  static constexpr bool splits_factors = Tile.atom == AtomKind::three_terms;

 public:
  static constexpr int threads = grid.rows * grid.cols * grid.layers * Backend::subgroup_width;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;

  union Scratch {
    Operands operands;
    Slab slab;
  };

  explicit TiledMatmul(const MatmulProblem& problem)
      : problem_(problem), tiles_(problem, Tile.rows, Tile.cols) {}

  Index teams() const { return tiles_.count(); }
  Footprints inputs() const { return problem_.inputs(); }
  double work() const {
    return double(teams()) * Tile.rows * Tile.cols * (problem_.depth_of(0) + Tile.depth) / 8;
  }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    Operands& panels = scratch.operands;
    Sources sources = sources_of(team.rank());
    const auto thread = [&] { return Tile.interleaves ? team.thread_afresh() : team.thread(); };
    constexpr int ahead = Tile.stages - 1;
    team.await_inputs();
    QUERN_UNROLL_BY(1)
    for (int stage = 0; stage < ahead; ++stage)
      sources.fetch(panels, stage * Tile.depth, stage, thread());

    Sum sum(team.thread() % Backend::subgroup_width);
    Sum earlier_blocks = sum;
    int deep = 0;
    int present = 0;
    int spent = ahead;
    const auto open_stage = [&] {
      Backend::template await_staging<ahead - 1>();
      if constexpr (Tile.shifts) {
        sources.a.shift(panels.a[present], deep, team.thread());
        sources.b.shift(panels.b[present], deep, team.thread());
      }
      team.barrier();  // the present stage is here, and everybody has left the spent one
    };
    const auto close_stage = [&] {
      spent = present;
      present = present == ahead ? 0 : present + 1;
    };

    if constexpr (Tile.interleaves) {
      // Away from the edges nothing branches. The copies are spread among the products, and one
      // step's operands wait in registers, so that there is work while the barrier lets others in.
      static_assert(grid.layers == 1 && !Tile.two_level_sum);
      constexpr int steps = Tile.depth / Sum::Step::depth;
      const int whole = sources.a.starts_whole() && sources.b.starts_whole() ? sources.depth : 0;
      typename Sum::Step held{};
      for (; deep + Tile.stages * Tile.depth <= whole; deep += Tile.depth, close_stage()) {
        open_stage();
        // Beside split factors, addresses are cheaper to work out than to keep.
        const int own = splits_factors ? team.thread_afresh() : team.thread();
        const Share share = share_of(own);
        QUERN_UNROLL
        for (int step = 0; step < steps; ++step) {
          sum.add_product(held);
          held =
              Sum::load_step(panels.a[present].from(share.row), panels.b[present].from(share.col),
                             step * Sum::Step::depth, own % Backend::subgroup_width);
          sources.a.stage_whole(panels.a[spent], 0, deep + ahead * Tile.depth, own, step, steps);
          sources.b.stage_whole(panels.b[spent], 0, deep + ahead * Tile.depth, own, step, steps);
        }
        Backend::commit_staging();
      }
      sum.add_product(held);
      sources = sources_of(team.rank_afresh());
    }
    const int depth = sources.depth;
    const Share share = share_of(thread());
    for (; deep < depth; deep += Tile.depth, close_stage()) {
      open_stage();
      sources.fetch(panels, deep + ahead * Tile.depth, spent, thread());
      const int own_depth = share.layer * subgroup_depth;
      sum.template add_product_of<subgroup_depth, Tile.unroll>(
          panels.a[present].from(share.row, own_depth),
          panels.b[present].from(share.col, own_depth));
      if (Tile.two_level_sum && (deep + Tile.depth) % block_depth == 0) earlier_blocks.take(sum);
    }
    if (Tile.two_level_sum && depth + Tile.depth > block_depth) sum.take(earlier_blocks);
    finish(team, scratch, sum, Tile.interleaves ? team.rank_afresh() : team.rank(), thread());
  }

 private:
  template <class Target>
  using StagerOf = std::conditional_t<Tile.shifts, ShiftingStager<Target, threads>,
                                      Stager<Target, threads, int, !Backend::staging_transposes>>;

  /// Where the operands of a tile come from.
  struct Sources {
    QUERN_INLINE void fetch(Operands& panels, int deep, int stage, int thread) const {
      if (deep < depth) {
        a.stage(panels.a[stage], 0, deep, thread);
        b.stage(panels.b[stage], 0, deep, thread);
      }
      Backend::commit_staging();
    }

    int depth;
    StagerOf<A> a;
    StagerOf<B> b;
  };

  QUERN_INLINE Sources sources_of(Index rank) const {
    const OutputTile tile = tiles_[rank];
    const auto offsets = problem_.batches[tile.batch];
    const auto depth = static_cast<int>(problem_.depth_of(tile.part));
    const auto stager = [&]<class Target>(const Target* /*tag*/, const Matrix<const T>& whole,
                                          Index first) {
      auto part = whole.from(first, problem_.start_of(tile.part));
      part.cols = depth;
      if constexpr (Tile.shifts) {
        return StagerOf<Target>(part, whole);
      } else {
        part.rows = min(part.rows, max(Tile.rows, Tile.cols));
        return StagerOf<Target>(part);
      }
    };
    return {depth,
            stager(static_cast<const A*>(nullptr), problem_.a.as<const T>(offsets[0]), tile.row),
            stager(static_cast<const B*>(nullptr), problem_.b.as<const T>(offsets[1]), tile.col)};
  }

  /// A subgroup's part of the tile.
  struct Share {
    int row;
    int col;
    int layer;
  };

  QUERN_INLINE static Share share_of(int thread) {
    const int subgroup = thread / Backend::subgroup_width;
    return {subgroup / grid.cols % grid.rows * subgroup_rows, subgroup % grid.cols * subgroup_cols,
            subgroup / (grid.rows * grid.cols)};
  }

  template <class Team>
  QUERN_INLINE void finish(const Team& team, Scratch& scratch, Sum& sum, Index rank,
                           int thread) const {
    OutputTile corner = tiles_[rank];
    const Share share = share_of(thread);
    const int rows = clamp_to(problem_.c.rows - corner.row, Tile.rows);
    QUERN_UNROLL_BY(1)
    for (int first = 0; first < rows; first += Slab::rows, corner.row += Slab::rows) {
      team.barrier();
      scratch.slab.template put<Slab::rows == Tile.rows>(sum, share.row - first, share.col,
                                                         share.layer);
      if constexpr (splits_factors) {
        if (!sum.are_finite())
          scratch.slab.repair(sum, share.row - first, share.col, problem_, corner);
      }
      team.barrier();
      scratch.slab.template finish<threads>(problem_, corner, thread);
      if (Slab::rows == Tile.rows) break;  // which frees the sums' registers for the epilogue
    }
  }

  MatmulProblem problem_;
  OutputTiles tiles_;
};

}  // namespace quern::detail
