// Tiles for NVIDIA GPUs from Ampere on, measured on Hopper.
#pragma once

#include <array>

#include "core/kernels/tiles.hpp"

namespace quern::detail::cuda {

template <class T>
struct StreamingTuning {
  static constexpr int by_size(int two_bytes, int four_bytes, int eight_bytes) {
    return sizeof(T) == 2 ? two_bytes : sizeof(T) == 4 ? four_bytes : eight_bytes;
  }

  static constexpr LineTile elementwise_packed{.threads = 256, .packs = 1, .resident_teams = 6};
  static constexpr int elementwise_width = pack_width<T>;
  static constexpr LineTile elementwise_scalar{.threads = 256, .packs = 4, .resident_teams = 4};

  // Short rows take fewer packs a thread, so that a row's threads still span whole cache lines.
  static constexpr std::array softmax_registers{
      RowTile{{.threads = 128, .packs = 2, .resident_teams = 10}, 32},
      RowTile{{.threads = 128, .packs = 4, .resident_teams = by_size(8, 10, 8)}},
      RowTile{{.threads = 256, .packs = by_size(4, 4, 8), .resident_teams = by_size(4, 5, 3)}},
      RowTile{{.threads = 512, .packs = by_size(4, 8, 8), .resident_teams = by_size(2, 2, 1)}},
  };
  static constexpr LineTile softmax_online{
      .threads = 512, .packs = 4, .resident_teams = by_size(2, 2, 1)};
  static constexpr LineTile softmax_strided{.threads = 512, .packs = by_size(4, 8, 4)};
  static constexpr int softmax_strided_width = pack_width<T>;

  static constexpr TransposeTile transpose_packed{.threads = 256, .edge = by_size(128, 64, 32)};
  static constexpr TransposeTile transpose_scalar{.threads = 256, .edge = by_size(64, 64, 32)};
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
