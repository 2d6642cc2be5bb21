// Tiles of matmul for NVIDIA GPUs from Ampere on, measured on Hopper. Each fits the 99 KiB of
// scratch that all those GPUs have.
#pragma once

#include "backends/cuda/full_float.hpp"
#include "core/base/tuning.hpp"

namespace quern::detail::cuda {

/// Splitting takes more registers before Hopper, so a subgroup has less of a tile.
#if defined(KOKKOS_ARCH_AMPERE)
inline constexpr int split_subgroup_rows = 4;
#else
inline constexpr int split_subgroup_rows = 2;
#endif

/// A step is `bytes` deep.
template <class T>
constexpr MatmulTile matmul_tile(int rows, int cols, int bytes, SubgroupGrid subgroups, int stages,
                                 int resident_teams, bool two_level_sum = false,
                                 AtomKind atom = AtomKind::plain) {
  return {rows,   cols,           bytes / int{sizeof(T)}, subgroups,
          stages, resident_teams, two_level_sum,          atom};
}

/// For a device full of large products. Multiply-adds have no registers left to interleave.
template <class T>
constexpr MatmulTile large_tile(AtomKind atom = AtomKind::plain) {
  MatmulTile tile =
      atom == AtomKind::split_tf32
          ? matmul_tile<T>(128, 64, 64, {split_subgroup_rows, 2}, 6, 4 / split_subgroup_rows)
      : sizeof(T) == 8 ? matmul_tile<T>(128, 64, 128, {4, 2}, 4, 2)
                       : matmul_tile<T>(128, 128, 128, {2, 2}, 3, 2);
  tile.atom = atom;
  tile.interleaves = sizeof(T) != 4 || atom != AtomKind::plain;
  if (tile.interleaves && sizeof(T) > 2) tile.unroll = 1;  // for want of registers
  return tile;
}

/// Double has the precision for a sum in one level, and no registers for a second.
template <class T>
constexpr MatmulTile small_tile() {
  MatmulTile tile = matmul_tile<T>(64, 64, 128, {2, 2}, 4, 3, sizeof(T) < 8);
  if (sizeof(T) == 8) {
    tile.interleaves = true;
    tile.unroll = 1;
  }
  return tile;
}

template <class T>
struct CommonMatmulTiles {
  static constexpr LineTile elements{.threads = 256, .packs = 1, .resident_teams = 4};
  static constexpr VectorTile vector{
      .threads = 128, .cols = by_size<T>(8, 4, 4), .resident_teams = 8};
  static constexpr MatmulTile few_rows = matmul_tile<T>(16, 32, 512, {1, 1, 4}, 3, 3, true);
  static constexpr MatmulTile small_matrices =
      matmul_tile<T>(32, 32, by_size<T>(64, 64, 128), {}, 2, by_size<T>(16, 16, 12));
  static constexpr MatmulTile small_tiles = small_tile<T>();
  static constexpr MatmulTile tiles = large_tile<T>(sizeof(T) == 4 ? full_float : AtomKind::plain);
};

template <class T>
struct MatmulTiles : CommonMatmulTiles<T> {
  /// For a matrix that lies across its depth, so that a team reads whole cache lines.
  static constexpr MatmulTile wide_rows = matmul_tile<T>(16, 64, 256, {1, 2, 2}, 3, 3, true);
};

template <>
struct MatmulTiles<double> : CommonMatmulTiles<double> {};

template <>
struct MatmulTiles<float> : CommonMatmulTiles<float> {
  /// Multiply-adds for 16 rows would not keep up with the memory.
  static constexpr MatmulTile fewest_rows =
      matmul_tile<float>(4, 32, 512, {1, 1, 4}, 4, 3, true, AtomKind::thin);
  static constexpr MatmulTile tf32_tiles = large_tile<float>(AtomKind::tf32);
};

}  // namespace quern::detail::cuda
