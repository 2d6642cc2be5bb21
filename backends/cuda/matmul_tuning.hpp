// Tiles of matmul for NVIDIA GPUs from Ampere on, measured on Hopper. Each fits the 99 KiB of
// scratch that all those GPUs have.
#pragma once

#include <array>

#include "backends/cuda/full_float.hpp"
#include "backends/cuda/generation.hpp"
#include "core/base/tuning.hpp"

namespace quern::detail::cuda {

inline constexpr int split_subgroup_rows = is_before_hopper ? 4 : 2;

/// The depth of a step of so many bytes.
template <class T>
constexpr int depth_of(int bytes) {
  return bytes / int{sizeof(T)};
}

/// For a device full of large products. Multiply-adds have no registers left to interleave.
template <class T>
constexpr MatmulTile large_tile(AtomKind atom = AtomKind::plain) {
  MatmulTile tile = atom == AtomKind::three_terms
                        ? MatmulTile{.rows = 128,
                                     .cols = 64,
                                     .depth = depth_of<T>(64),
                                     .subgroups = {split_subgroup_rows, 2},
                                     .stages = 6,
                                     .resident_teams = 4 / split_subgroup_rows}
                    : sizeof(T) == 8 ? MatmulTile{.rows = 128,
                                                  .cols = 64,
                                                  .depth = depth_of<T>(128),
                                                  .subgroups = {4, 2},
                                                  .stages = 4,
                                                  .resident_teams = 2}
                                     : MatmulTile{.rows = 128,
                                                  .cols = 128,
                                                  .depth = depth_of<T>(128),
                                                  .subgroups = {2, 2},
                                                  .stages = 3,
                                                  .resident_teams = 2};
  tile.atom = atom;
  tile.interleaves = sizeof(T) != 4 || atom != AtomKind::plain;
  if (tile.interleaves && sizeof(T) > 2) tile.unroll = 1;  // for want of registers
  return tile;
}

/// Double has the precision for a sum in one level, and no registers for a second.
template <class T>
constexpr MatmulTile small_tile() {
  MatmulTile tile{.rows = 64,
                  .cols = 64,
                  .depth = depth_of<T>(128),
                  .subgroups = {2, 2},
                  .stages = 4,
                  .resident_teams = sizeof(T) == 4 && is_before_hopper ? 2 : 3,
                  .two_level_sum = sizeof(T) < 8};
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
  static constexpr VectorTile short_vector{
      .threads = 32, .cols = 8, .resident_teams = is_before_hopper ? 20 : 24};
  static constexpr LineTile vector_across{
      .threads = 256, .packs = 8, .resident_teams = by_size<T>(3, 3, is_before_hopper ? 2 : 3)};
  static constexpr LineTile vectors_across{.threads = 256, .packs = 4, .resident_teams = 2};
  static constexpr ShallowTile shallow{.rows = 16,
                                       .lane_cols = by_size<T>(4, 4, 2),
                                       .depth = 64,
                                       .step = by_size<T>(2, 4, 4),
                                       .resident_teams = 12};
  /// Floats go there as doubles, which only those GPUs multiply fast that also split floats.
  static constexpr bool goes_direct = sizeof(T) != 4 || splits_floats;
  static constexpr std::array direct{
      DirectTile{.rows = 16, .cols = 16, .steps = 2, .subgroups = 16, .resident_teams = 1},
      DirectTile{.rows = 16, .cols = 32, .steps = 2, .subgroups = 8, .resident_teams = 2},
      DirectTile{.rows = 32,
                 .cols = 32,
                 .steps = 1,
                 .subgroups = by_size<T>(8, 4, 8),
                 .resident_teams = by_size<T>(2, 3, is_before_hopper ? 1 : 2)}};
  static constexpr MatmulTile few_rows{.rows = 16,
                                       .cols = 32,
                                       .depth = depth_of<T>(512),
                                       .subgroups = {1, 1, 4},
                                       .stages = 3,
                                       .resident_teams = 3,
                                       .two_level_sum = true};
  static constexpr MatmulTile small_matrices{.rows = 32,
                                             .cols = 32,
                                             .depth = depth_of<T>(by_size<T>(64, 64, 128)),
                                             .stages = 2,
                                             .resident_teams = by_size<T>(16, 12, 12)};
  static constexpr MatmulTile narrow_tiles{.rows = 64,
                                           .cols = 32,
                                           .depth = depth_of<T>(256),
                                           .subgroups = {2, 2, 2},
                                           .stages = 4,
                                           .resident_teams = 2,
                                           .unroll = 2};
  static constexpr MatmulTile small_tiles = small_tile<T>();
  static constexpr MatmulTile tiles =
      large_tile<T>(sizeof(T) == 4 && splits_floats ? AtomKind::three_terms : AtomKind::plain);
};

template <class T>
struct MatmulTiles : CommonMatmulTiles<T> {
  /// For a matrix that lies across its depth, so that a team reads whole cache lines.
  static constexpr MatmulTile wide_rows{.rows = 16,
                                        .cols = 64,
                                        .depth = depth_of<T>(256),
                                        .subgroups = {1, 2, 2},
                                        .stages = 3,
                                        .resident_teams = 3,
                                        .two_level_sum = true};
};

template <>
struct MatmulTiles<double> : CommonMatmulTiles<double> {};

template <>
struct MatmulTiles<float> : CommonMatmulTiles<float> {
  /// Multiply-adds for 16 rows would not keep up with the memory.
  static constexpr MatmulTile fewest_rows{.rows = 4,
                                          .cols = 32,
                                          .depth = depth_of<float>(512),
                                          .subgroups = {1, 1, 4},
                                          .stages = 4,
                                          .resident_teams = 3,
                                          .two_level_sum = true,
                                          .atom = AtomKind::thin};
  static constexpr MatmulTile tf32_tiles = large_tile<float>(AtomKind::tf32);
};

}  // namespace quern::detail::cuda
