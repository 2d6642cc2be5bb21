// Copies planes whose input and output are closely packed on different axes. A team owns one square
// tile. Threads read square blocks of packs along the input's lines, transpose them in registers,
// and exchange them through scratch, so that they also write along the output's lines. Each byte
// moves once.
#pragma once

#include "core/base/footprint.hpp"
#include "core/base/tuning.hpp"
#include "core/tile/line.hpp"

namespace quern::detail {

/// The lines must be contiguous on both sides.
template <class Backend, class T, TransposeTile Tile>
class TiledTranspose {
  static constexpr int width = pack_width<T>;
  static constexpr int edge_packs = Tile.edge / width;
  static constexpr int thread_blocks = edge_packs * edge_packs / Tile.threads;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = 1;

  /// The tile as the output has it. The permutation of each line spreads a column over the banks.
  struct Scratch {
    QUERN_INLINE Pack<T, width>& at(int line, int pack) { return packs[line][pack ^ line / width]; }

    Pack<T, width> packs[Tile.edge][edge_packs];
  };

  explicit TiledTranspose(const Planes& planes)
      : planes_(planes),
        tiles_along_(divide_up(planes.along.extent, Tile.edge)),
        tiles_across_(divide_up(planes.across.extent, Tile.edge)) {}

  Index teams() const { return tiles_along_ * tiles_across_ * planes_.starts.count; }
  Footprints inputs() const {
    return {Footprint(planes_.x, planes_.type)
                .along(planes_.along.extent, planes_.along.strides[0])
                .along(planes_.across.extent, planes_.across.strides[0])
                .along(planes_.starts, 0)};
  }
  double work() const { return planes_.elements(); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    Index rank = team.rank();
    const Index first_along = divmod(rank, tiles_along_) * Tile.edge;
    const Index first_across = divmod(rank, tiles_across_) * Tile.edge;
    const auto start = planes_.starts[rank];
    auto x = planes_.input<T>(start).from(first_along, first_across);
    auto y = planes_.output<T>(start).from(first_along, first_across).transposed();
    x.col_stride = y.col_stride = 1;  // so that the compiler knows

    Pack<T, width> blocks[thread_blocks][width];
    QUERN_UNROLL
    for (int b = 0; b < thread_blocks; ++b) {
      const int block = b * threads + team.thread();
      QUERN_UNROLL
      for (int i = 0; i < width; ++i) {
        blocks[b][i] = row_of<Backend, width>(x, block / edge_packs * width + i)
                           .load(block % edge_packs * width);
      }
    }
    QUERN_UNROLL
    for (int b = 0; b < thread_blocks; ++b) {
      const int block = b * threads + team.thread();
      QUERN_UNROLL
      for (int j = 0; j < width; ++j) {
        scratch.at(block % edge_packs * width + j, block / edge_packs) =
            Pack<T, width>::generate([&](int i) { return blocks[b][i][j]; });
      }
    }
    team.barrier();
    QUERN_UNROLL
    for (int p = 0; p < thread_blocks * width; ++p) {
      const int line = (p * threads + team.thread()) / edge_packs;
      const int pack = (p * threads + team.thread()) % edge_packs;
      row_of<Backend, width>(y, line).store(pack * width, scratch.at(line, pack));
    }
  }

 private:
  Planes planes_;
  Index tiles_along_;
  Index tiles_across_;
};

}  // namespace quern::detail
