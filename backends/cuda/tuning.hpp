// Tiles for NVIDIA GPUs from Ampere on, measured on Hopper.
#pragma once

#include <array>

#include "backends/cuda/row_tuning.hpp"
#include "core/kernels/tiles.hpp"

namespace quern::detail::cuda {

template <class T>
struct StreamingTuning {
  static constexpr LineTile elementwise_packed{.threads = 256, .packs = 1, .resident_teams = 6};
  static constexpr int elementwise_width = pack_width<T>;
  static constexpr LineTile elementwise_scalar{.threads = 256, .packs = 4, .resident_teams = 4};

  using Softmax = SoftmaxTiles<T>;
  using Norm = NormTiles<T>;

  static constexpr std::array transpose{
      TransposeTile{.threads = 256, .edge = by_size<T>(128, 64, 32)},
      TransposeTile{.threads = 64, .edge = by_size<T>(64, 32, 16)}};
  // Odd shapes need large boxes, whose runs have fewer partial sectors.
  static constexpr BoxTile box{.threads = by_size<T>(256, 512, 512),
                               .slot_bits = by_size<T>(8, 9, 9),
                               .turn_bits = by_size<T>(5, 4, 3),
                               .resident_teams = by_size<T>(4, 3, 3)};
};

/// float16 and bfloat16.
template <class T>
struct Tuning : StreamingTuning<T> {
  static constexpr MatmulTile matmul{
      .rows = 128, .cols = 128, .depth = 64, .subgroups = {2, 2}, .stages = 3, .resident_teams = 2};
  static constexpr MatmulTile matmul_small{
      .rows = 32, .cols = 64, .depth = 64, .subgroups = {1, 4}, .stages = 3, .two_level_sum = true};

  static constexpr std::array attention{
      AttentionTile{.queries = 64, .keys = 64, .dim = 32, .subgroups = 4},
      AttentionTile{.queries = 128, .keys = 64, .dim = 64, .subgroups = 4, .resident_teams = 2},
      AttentionTile{.queries = 128, .keys = 64, .dim = 128, .subgroups = 4, .resident_teams = 2},
      AttentionTile{.queries = 64, .keys = 32, .dim = 256, .subgroups = 4, .resident_teams = 2},
  };
};

template <>
struct Tuning<float> : StreamingTuning<float> {
  static constexpr MatmulTile matmul{
      .rows = 128, .cols = 128, .depth = 32, .subgroups = {2, 4}, .stages = 3};
  static constexpr MatmulTile matmul_small{
      .rows = 32, .cols = 64, .depth = 32, .subgroups = {1, 4}, .stages = 3, .two_level_sum = true};

  static constexpr std::array attention{
      AttentionTile{.queries = 64, .keys = 32, .dim = 32, .subgroups = 2},
      AttentionTile{.queries = 128, .keys = 32, .dim = 64, .subgroups = 4},
      AttentionTile{.queries = 64, .keys = 32, .dim = 128, .subgroups = 4},
  };
};

template <>
struct Tuning<double> : StreamingTuning<double> {
  static constexpr MatmulTile matmul{
      .rows = 128, .cols = 128, .depth = 16, .subgroups = {2, 4}, .stages = 3};
  static constexpr MatmulTile matmul_small{
      .rows = 32, .cols = 64, .depth = 16, .subgroups = {1, 4}, .stages = 3, .two_level_sum = true};

  static constexpr std::array attention{
      AttentionTile{.queries = 64, .keys = 16, .dim = 32, .subgroups = 4},
      AttentionTile{.queries = 64, .keys = 32, .dim = 64, .subgroups = 4},
      AttentionTile{.queries = 64, .keys = 16, .dim = 128, .subgroups = 4},
  };
};

}  // namespace quern::detail::cuda
