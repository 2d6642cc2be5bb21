// Tiles for AMD GPUs. They are sized to fit 64 KiB of LDS, and have not been timed.
#pragma once

#include <array>

#include "core/kernels/tiles.hpp"

namespace quern::detail::hip {

template <class T>
struct Tuning {
  static constexpr LineTile elementwise_packed{.threads = 256, .packs = 2};
  static constexpr int elementwise_width = pack_width<T>;
  static constexpr LineTile elementwise_scalar{.threads = 256, .packs = 4};

  static constexpr std::array softmax_registers{
      RowTile{{.threads = 256, .packs = 2}},
      RowTile{{.threads = 512, .packs = 4}},
      RowTile{{.threads = 1024, .packs = sizeof(T) == 2 ? 4 : 8}},
  };
  static constexpr LineTile softmax_online{.threads = 512, .packs = 4};
  static constexpr LineTile softmax_strided{.threads = 256, .packs = 4};
  static constexpr int softmax_strided_width = pack_width<T>;

  static constexpr TransposeTile transpose_packed{.threads = sizeof(T) == 2 ? 64 : 256, .edge = 64};
  static constexpr TransposeTile transpose_scalar{.threads = 256, .edge = 32};

  static constexpr MatmulTile matmul{.rows = 128,
                                     .cols = sizeof(T) == 8 ? 64 : 128,
                                     .depth = sizeof(T) == 2 ? 32 : 16,
                                     .subgroups = {4, 2}};
  static constexpr MatmulTile matmul_small{
      .rows = 32, .cols = 64, .depth = 128 / sizeof(T), .subgroups = {2, 2}, .two_level_sum = true};

  static constexpr int keys = sizeof(T) == 8 ? 16 : 32;
  static constexpr std::array attention{
      AttentionTile{.queries = 64, .keys = keys, .dim = 32, .subgroups = 4},
      AttentionTile{.queries = 64, .keys = keys, .dim = sizeof(T) == 2 ? 128 : 64, .subgroups = 4},
  };
};

}  // namespace quern::detail::hip
