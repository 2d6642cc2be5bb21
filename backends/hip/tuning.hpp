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

  struct Softmax {
    static constexpr int width = pack_width<T>;
    static constexpr std::array registers{
        RowTile{.group = 4, .packs = 1, .threads = 256, .rows = 2},
        RowTile{.group = 16, .packs = 2, .threads = 256},
        RowTile{.group = 64, .packs = 2, .threads = 64},
        RowTile{.group = 512, .packs = 4, .threads = 512}};
    static constexpr std::array registers_ragged{registers[1], registers[3]};
    static constexpr const auto& registers_any = registers_ragged;

    static constexpr LineTile span{.threads = 128, .packs = 8};
    static constexpr std::array spans{SpanTile{1, 16}, SpanTile{4, 16}, SpanTile{16, 16}};
    static constexpr const auto& spans_any = spans;
    static constexpr int spans_up_to = 32 * width;

    static constexpr StreamTile stream{.team = {256, 4, 2}, .bytes = 16 << 10, .fewest_steps = 4};
    static constexpr StreamTile stream_any = stream;

    static constexpr int strided_width = width;
    static constexpr StreamTile strided{.team = {256, 2, 2}, .bytes = 16 << 10, .fewest_steps = 4};
    static constexpr int strided_any_width = 1;
    static constexpr StreamTile strided_any{
        .team = {256, 8, 2}, .bytes = 32 << 10, .fewest_steps = 16};
  };
  using Norm = Softmax;

  static constexpr std::array transpose{
      TransposeTile{.threads = sizeof(T) == 2 ? 64 : 256, .edge = 64}};
  static constexpr BoxTile box{.threads = 256, .slot_bits = 8, .turn_bits = sizeof(T) == 8 ? 3 : 4};

  static constexpr LineTile merge{.threads = 256, .packs = 4};

  struct Matmul {
    static constexpr int line = 128 / sizeof(T);
    static constexpr LineTile elements{.threads = 256, .packs = 1};
    static constexpr VectorTile vector{.threads = 128, .cols = sizeof(T) == 8 ? 4 : 8};
    static constexpr MatmulTile few_rows{
        .rows = 16, .cols = 64, .depth = 2 * line, .subgroups = {1, 2, 2}, .two_level_sum = true};
    static constexpr MatmulTile small_matrices{.rows = 32, .cols = 32, .depth = max(line / 2, 16)};
    static constexpr MatmulTile small_tiles{
        .rows = 64, .cols = 64, .depth = line, .subgroups = {2, 2}, .two_level_sum = true};
    static constexpr MatmulTile tiles{.rows = 128,
                                      .cols = sizeof(T) == 8 ? 64 : 128,
                                      .depth = sizeof(T) == 2 ? 32 : 16,
                                      .subgroups = {4, 2}};
  };

  struct Attention {
    static constexpr int keys = sizeof(T) == 8 ? 16 : 32;
    static constexpr int widest = sizeof(T) == 2 ? 128 : 64;
    static constexpr std::array short_tiles{AttentionTile{.queries = 16, .keys = 16, .dim = 32}};
    static constexpr std::array tiles{
        AttentionTile{.queries = 64, .keys = keys, .dim = 32, .subgroups = 4},
        AttentionTile{.queries = 64, .keys = keys, .dim = widest, .subgroups = 4}};
    static constexpr std::array general_tiles{
        AttentionTile{.queries = 64, .keys = keys, .dim = widest, .subgroups = 4, .sliced = true}};
    static constexpr std::array general_short_tiles{
        AttentionTile{.queries = 16, .keys = 16, .dim = 64, .sliced = true}};
    static constexpr std::array group_tiles{
        AttentionTile{.queries = 16, .keys = 16, .dim = widest, .resident_teams = 4}};
    static constexpr std::array general_group_tiles{
        AttentionTile{
            .queries = 16, .keys = 16, .dim = widest, .resident_teams = 2, .sliced = true},
        general_tiles.back()};
  };
};

}  // namespace quern::detail::hip
