// Tiles of matmul and attention for NVIDIA GPUs from Ampere on, measured on Hopper. Each fits the
// 99 KiB of scratch that all those GPUs have, except double's attention at dimension 256.
#pragma once

#include <array>

#include "core/kernels/tiles.hpp"

namespace quern::detail::cuda {

/// Float as split TF32 takes three matrix instructions for each, which pays only where they are
/// many times as fast as multiply-adds.
#if defined(KOKKOS_ARCH_AMPERE86) || defined(KOKKOS_ARCH_AMPERE87) || \
    defined(KOKKOS_ARCH_ADA89) || defined(KOKKOS_ARCH_BLACKWELL120)
inline constexpr AtomKind full_float = AtomKind::plain;
#else
inline constexpr AtomKind full_float = AtomKind::split_tf32;
#endif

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

constexpr AttentionTile sliced(AttentionTile tile) {
  tile.sliced = true;
  return tile;
}

/// Each of its subgroups becomes `layers` of them.
constexpr AttentionTile layered(int layers, AttentionTile tile) {
  tile.subgroups *= layers;
  tile.layers = layers;
  return tile;
}

/// For a tile that has no registers for more.
constexpr AttentionTile unrolled(int steps, AttentionTile tile) {
  tile.unroll = steps;
  return tile;
}

constexpr AttentionTile float_tile(int queries, int keys, int dim, int subgroups,
                                   int resident_teams) {
  return unrolled(dim > 64 ? 2 : 8, {queries, keys, dim, subgroups, resident_teams, full_float});
}

// An entry is {queries, keys, dim, subgroups, resident teams}.

/// float16 and bfloat16.
template <class T>
struct AttentionTiles {
  static constexpr std::array short_tiles{AttentionTile{16, 16, 32, 1, 24},
                                          AttentionTile{16, 16, 64, 1, 16},
                                          AttentionTile{16, 16, 128, 1, 12}};
  static constexpr std::array general_short_tiles{sliced({16, 16, 64, 1, 12})};
  static constexpr std::array tiles{
      AttentionTile{64, 64, 32, 4, 4}, AttentionTile{128, 64, 64, 4, 2},
      unrolled(4, {128, 64, 128, 4, 2}), AttentionTile{64, 32, 256, 4, 2}};
  static constexpr std::array general_tiles{AttentionTile{64, 64, 64, 4, 3},
                                            AttentionTile{64, 64, 128, 4, 2},
                                            sliced({64, 32, 256, 4, 2})};
  static constexpr std::array group_tiles{
      AttentionTile{16, 32, 64, 1, 12}, layered(2, {16, 64, 128, 1, 4}),
      AttentionTile{16, 16, 256, 1, 8}, AttentionTile{64, 64, 128, 4, 2}};
  static constexpr std::array general_group_tiles{
      AttentionTile{16, 32, 128, 1, 8}, sliced(layered(2, {16, 32, 256, 1, 4})),
      AttentionTile{64, 32, 128, 4, 2}, sliced(layered(2, {32, 32, 256, 2, 2}))};
};

template <>
struct AttentionTiles<float> {
  static constexpr std::array short_tiles{float_tile(16, 16, 32, 1, 16),
                                          float_tile(16, 16, 64, 1, 12)};
  static constexpr std::array general_short_tiles{sliced(float_tile(16, 16, 64, 1, 8))};
  static constexpr std::array tiles{float_tile(64, 32, 32, 4, 4),
                                    unrolled(1, float_tile(128, 32, 64, 4, 2)),
                                    float_tile(64, 32, 128, 4, 2)};
  static constexpr std::array tf32_tiles{AttentionTile{128, 32, 64, 4, 2, AtomKind::tf32},
                                         AttentionTile{64, 32, 128, 4, 3, AtomKind::tf32}};
  static constexpr std::array general_tiles{unrolled(2, float_tile(64, 32, 64, 4, 3)),
                                            float_tile(64, 32, 128, 4, 2),
                                            sliced(float_tile(64, 16, 256, 4, 2))};
  static constexpr std::array group_tiles{
      float_tile(16, 16, 32, 1, 12), float_tile(16, 16, 64, 1, 8), float_tile(16, 16, 128, 1, 8)};
  static constexpr std::array general_group_tiles{
      float_tile(16, 16, 64, 1, 8), layered(2, float_tile(16, 16, 128, 1, 4)),
      sliced(layered(2, float_tile(16, 16, 256, 1, 4))), float_tile(64, 16, 128, 4, 2),
      sliced(layered(2, float_tile(32, 16, 256, 2, 2)))};
};

template <>
struct AttentionTiles<double> {
  static constexpr std::array short_tiles{AttentionTile{16, 16, 32, 1, 12},
                                          AttentionTile{16, 16, 64, 1, 8}};
  static constexpr std::array general_short_tiles{sliced({16, 16, 32, 1, 8})};
  static constexpr std::array tiles{AttentionTile{64, 32, 32, 4, 3},
                                    AttentionTile{64, 64, 64, 4, 2},
                                    AttentionTile{64, 16, 128, 4, 2}};
  static constexpr std::array general_tiles{AttentionTile{64, 16, 64, 4, 2},
                                            sliced({64, 16, 128, 4, 2}),
                                            sliced(layered(2, {64, 16, 256, 4, 1}))};
  static constexpr std::array group_tiles{AttentionTile{16, 16, 64, 1, 8},
                                          AttentionTile{16, 16, 128, 1, 4}};
  static constexpr std::array general_group_tiles{
      AttentionTile{16, 16, 64, 1, 8}, sliced(layered(2, {16, 16, 128, 1, 4})),
      sliced(layered(4, {16, 16, 256, 1, 2})), sliced(layered(2, {32, 16, 128, 2, 2})),
      sliced(layered(4, {32, 16, 256, 2, 1}))};
};

}  // namespace quern::detail::cuda
