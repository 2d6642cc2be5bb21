// Tiles for teams of one thread, sized for a core's first two caches.
#pragma once

#include <array>

#include "core/kernels/tiles.hpp"

namespace quern::detail::portable {

template <class T>
struct Tuning {
  static constexpr LineTile elementwise_packed{.threads = 1, .packs = 16};
  static constexpr int elementwise_width = 4 * pack_width<T>;
  static constexpr LineTile elementwise_scalar{.threads = 1, .packs = 256};

  static constexpr std::array softmax_registers{
      RowTile{{.threads = 1, .packs = 4}},
      RowTile{{.threads = 1, .packs = 32}},
      RowTile{{.threads = 1, .packs = 1024 / pack_width<T>}},
      RowTile{{.threads = 1, .packs = 4096 / pack_width<T>}},
  };
  static constexpr LineTile softmax_online{.threads = 1, .packs = 128};
  static constexpr LineTile softmax_strided{.threads = 1, .packs = 16};
  static constexpr int softmax_strided_width = 64 / sizeof(T);  // one cache line

  static constexpr TransposeTile transpose_packed{.threads = 1, .edge = 32};
  static constexpr TransposeTile transpose_scalar{.threads = 1, .edge = 32};

  static constexpr MatmulTile matmul{.rows = 128, .cols = 64, .depth = 32};
  static constexpr MatmulTile matmul_small{
      .rows = max(4, pack_width<T>), .cols = 32, .depth = 32, .two_level_sum = true};

  static constexpr std::array attention{
      AttentionTile{.queries = 16, .keys = 16, .dim = 32},
      AttentionTile{.queries = 32, .keys = 32, .dim = 64},
      AttentionTile{.queries = 32, .keys = 32, .dim = 128},
  };
};

}  // namespace quern::detail::portable
