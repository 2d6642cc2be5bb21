// Tiles for teams of one thread, sized for a core's first two caches.
#pragma once

#include <array>

#include "core/base/tuning.hpp"

namespace quern::detail::portable {

template <class T>
struct Tuning {
  static constexpr LineTile elementwise_packed{.threads = 1, .packs = 16};
  static constexpr LineTile elementwise_unary = elementwise_packed;
  static constexpr LineTile elementwise_small = elementwise_packed;
  static constexpr int elementwise_width = 4 * pack_width<T>;
  static constexpr LineTile elementwise_scalar{.threads = 1, .packs = 256};
  static constexpr LineTile elementwise_mixed = elementwise_packed;

  /// A lone thread gains nothing from packs along a row. Across rows it takes a cache line.
  struct Softmax {
    static constexpr int width = 1;
    static constexpr std::array registers{RowTile{.group = 1, .packs = 4096, .threads = 1}};
    static constexpr const auto& registers_ragged = registers;
    static constexpr const auto& registers_general = registers;

    static constexpr StreamTile stream{
        .team = {.threads = 1, .packs = 512}, .bytes = 16 << 10, .fewest_steps = 8192};
    static constexpr StreamTile stream_general = stream;

    static constexpr int strided_width = 64 / sizeof(T);
    static constexpr StreamTile strided{
        .team = {.threads = 1, .packs = 16}, .bytes = 16 << 10, .fewest_steps = 1024};
    static constexpr int strided_general_width = strided_width;
    static constexpr StreamTile strided_general = strided;
  };
  using Norm = Softmax;
  using RowGradients = Softmax;

  static constexpr LineTile fold_packs{.threads = 1, .packs = 4};
  template <bool Costly>
  static constexpr LineTile fold_long = fold_packs;
  static constexpr LineTile fold_elements{.threads = 1, .packs = 16};
  static constexpr LineTile gather_packs{.threads = 1, .packs = 16};
  static constexpr LineTile gather_elements{.threads = 1, .packs = 64};
  static constexpr LineTile sort{.threads = 1, .packs = 512};
  static constexpr LineTile scatter{.threads = 1, .packs = 1};
  static constexpr LineTile rope{.threads = 1, .packs = 4};
  static constexpr LineTile rope_alone = rope;

  static constexpr std::array transpose{TransposeTile{.threads = 1, .edge = 32}};
  static constexpr BoxTile box{.threads = 1, .slot_bits = 5, .turn_bits = 5};

  static constexpr LineTile merge{.threads = 1, .packs = 2};

  struct Matmul {
    static constexpr LineTile elements{.threads = 1, .packs = 256};
    static constexpr VectorTile vector{.threads = 1, .cols = 4};
    static constexpr VectorTile short_vector = vector;
    static constexpr LineTile vector_across{.threads = 1, .packs = 2};
    static constexpr LineTile vectors_across = vector_across;
    static constexpr ShallowTile shallow{.rows = 4, .lane_cols = 16, .depth = 64, .step = 4};
    static constexpr MatmulTile few_rows{
        .rows = max(4, pack_width<T>), .cols = 32, .depth = 32, .two_level_sum = true};
    static constexpr MatmulTile small_matrices = few_rows;
    static constexpr MatmulTile small_tiles{
        .rows = 32, .cols = 32, .depth = 32, .two_level_sum = true};
    static constexpr MatmulTile tiles{.rows = 128, .cols = 64, .depth = 32, .two_level_sum = true};
  };

  struct Attention {
    static constexpr std::array short_tiles{AttentionTile{.queries = 16, .keys = 16, .dim = 32}};
    static constexpr std::array tiles{short_tiles.front(),
                                      AttentionTile{.queries = 32, .keys = 32, .dim = 64},
                                      AttentionTile{.queries = 32, .keys = 32, .dim = 128}};
    static constexpr std::array general_tiles{
        AttentionTile{.queries = 32, .keys = 32, .dim = 64, .sliced = true}};
    static constexpr const auto& general_short_tiles = general_tiles;
    static constexpr std::array general_group_tiles{
        AttentionTile{.queries = max(4, pack_width<T>), .keys = 32, .dim = 64, .sliced = true},
        general_tiles.back()};
  };

  template <int Order>
  struct AttentionGradients {
    static constexpr std::array whole{AttentionTile{.queries = 16, .keys = 16, .dim = 32}};
    static constexpr std::array tiles{
        AttentionTile{.queries = 16, .keys = 16, .dim = 64, .sliced = true}};
  };
};

}  // namespace quern::detail::portable
