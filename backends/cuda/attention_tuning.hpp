// Tiles of attention for NVIDIA GPUs from Ampere on, measured on Hopper. Each fits the 99 KiB of
// scratch that all those GPUs have, except double's at dimension 256.
#pragma once

#include <array>

#include "backends/cuda/full_float.hpp"
#include "core/base/tuning.hpp"

namespace quern::detail::cuda {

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
  static constexpr std::array short_tiles{AttentionTile{16, 16, 32, 1, 20},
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
