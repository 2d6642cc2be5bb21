// Tiles for AMD GPUs. They are sized to fit 64 KiB of LDS, and have not been timed.
#pragma once

#include <array>

#include "core/base/tuning.hpp"

namespace quern::detail::hip {

/// RDNA's atom is multiply-adds, of which a short loop is enough.
template <int Lanes, class Tile>
constexpr Tile fitted(Tile tile) {
  if (Lanes == 32) tile.unroll = 1;
  return tile;
}

/// With a subgroup for every 16 queries.
template <class T, int Lanes>
constexpr AttentionTile attention_tile(int queries, int dim, bool sliced) {
  const bool is_alone = queries == 16;
  return fitted<Lanes>(AttentionTile{.queries = queries,
                                     .keys = is_alone || sizeof(T) == 8 || Lanes == 32 ? 16 : 32,
                                     .dim = dim,
                                     .subgroups = queries / 16,
                                     .resident_teams = is_alone ? 4 : 1,
                                     .sliced = sliced});
}

/// CDNA has 64 `Lanes` and 512 registers for each, and RDNA half of both.
template <class T, int Lanes>
struct Tuning {
  static constexpr LineTile elementwise_packed{.threads = 256, .packs = 2};
  static constexpr LineTile elementwise_unary = elementwise_packed;
  static constexpr LineTile elementwise_small = elementwise_packed;
  static constexpr int elementwise_width = pack_width<T>;
  static constexpr LineTile elementwise_scalar{.threads = 256, .packs = 4};
  static constexpr LineTile elementwise_mixed = elementwise_scalar;

  struct Softmax {
    static constexpr int width = pack_width<T>;
    static constexpr std::array registers{
        RowTile{.group = 4, .packs = 1, .threads = 256, .rows = 2},
        RowTile{.group = 16, .packs = 2, .threads = 256},
        RowTile{.group = 64, .packs = 2, .threads = 64},
        RowTile{.group = 512, .packs = 4, .threads = 512}};
    static constexpr std::array registers_ragged{registers[1], registers[3]};
    static constexpr const auto& registers_general = registers_ragged;

    static constexpr LineTile span{.threads = 128, .packs = 8};
    static constexpr std::array spans{SpanTile{.group = 1, .elements = 16},
                                      SpanTile{.group = 4, .elements = 16},
                                      SpanTile{.group = 16, .elements = 16}};
    static constexpr std::array spans_general{SpanTile{.group = 2, .elements = 8},
                                              SpanTile{.group = 8, .elements = 8},
                                              SpanTile{.group = 32, .elements = 8}};
    static constexpr int spans_up_to = 32 * width;

    static constexpr StreamTile stream{.team = {.threads = 256, .packs = 4, .resident_teams = 2},
                                       .bytes = 16 << 10,
                                       .fewest_steps = 4};
    static constexpr StreamTile stream_general{
        .team = {.threads = 256, .packs = sizeof(T) == 2 && Lanes == 32 ? 1 : 2},
        .bytes = 16 << 10,
        .fewest_steps = 4};

    static constexpr int strided_width = width;
    static constexpr StreamTile strided{.team = {.threads = 256, .packs = 2, .resident_teams = 2},
                                        .bytes = 16 << 10,
                                        .fewest_steps = 4};
    static constexpr int strided_general_width = 1;
    static constexpr StreamTile strided_general{
        .team = {.threads = 256, .packs = 8, .resident_teams = 2},
        .bytes = 32 << 10,
        .fewest_steps = 16};
    static constexpr std::array strips{LineTile{.threads = 512, .packs = 16}};
    static constexpr StreamTile strided_odd = strided_general;
  };
  using Norm = Softmax;

  struct RowGradients {
    static constexpr int width = pack_width<T>;
    static constexpr std::array registers{RowTile{.group = 16, .packs = 2, .threads = 256},
                                          RowTile{.group = 512, .packs = 2, .threads = 512}};
    static constexpr std::array registers_general{
        RowTile{.group = 32, .packs = 1, .threads = 256},
        RowTile{.group = 256, .packs = 1, .threads = 256}};
    static constexpr StreamTile stream{
        .team = {.threads = 256, .packs = 2}, .bytes = 16 << 10, .fewest_steps = 4};
    static constexpr StreamTile stream_general{
        .team = {.threads = 256, .packs = 1}, .bytes = 16 << 10, .fewest_steps = 4};

    static constexpr int strided_width = 1;
    static constexpr StreamTile strided = Softmax::strided_general;
    static constexpr int strided_general_width = 1;
    static constexpr StreamTile strided_general{
        .team = {.threads = 256, .packs = 4}, .bytes = 32 << 10, .fewest_steps = 16};
  };

  static constexpr std::array transpose{
      TransposeTile{.threads = sizeof(T) == 2 ? 64 : 256, .edge = 64}};
  static constexpr BoxTile box{.threads = 256, .slot_bits = 8, .turn_bits = sizeof(T) == 8 ? 3 : 4};

  static constexpr TransposeTile crossing{.threads = 512, .edge = 64};
  static constexpr LineTile fold_packs{.threads = 256, .packs = 4};
  template <bool Costly>
  static constexpr LineTile fold_long = fold_packs;
  static constexpr LineTile fold_elements{.threads = 256, .packs = 8};
  static constexpr LineTile fold_spans{.threads = 256, .packs = 8};
  template <bool Costly>
  static constexpr LineTile fold_strips{.threads = 256, .packs = 2};
  static constexpr LineTile fold_short{.threads = 256, .packs = by_size<T>(4, 4, 2)};
  static constexpr LineTile gather_packs{.threads = 256, .packs = 4};
  static constexpr LineTile gather_elements{.threads = 256, .packs = 8};
  static constexpr LineTile gather_across = gather_packs;
  static constexpr LineTile sort{.threads = 256, .packs = 4};
  static constexpr LineTile bins{.threads = 256, .packs = 4};
  static constexpr LineTile scatter{.threads = 256, .packs = 4};
  static constexpr LineTile scatter_few{.threads = 256, .packs = 2};
  static constexpr LineTile rope{.threads = 256, .packs = 2};
  static constexpr LineTile rope_alone{.threads = 256, .packs = 1};

  static constexpr LineTile merge{.threads = 256, .packs = 4};

  struct Matmul {
    static constexpr int line = 128 / sizeof(T);
    static constexpr LineTile elements{.threads = 256, .packs = 1};
    static constexpr VectorTile vector{.threads = 128, .cols = sizeof(T) == 8 ? 4 : 8};
    static constexpr VectorTile short_vector{.threads = Lanes, .cols = vector.cols};
    static constexpr LineTile vector_across{.threads = 256, .packs = 4};
    static constexpr LineTile vectors_across = vector_across;
    static constexpr ShallowTile shallow{.rows = 16, .lane_cols = 2, .depth = 64, .step = 8};
    static constexpr auto few_rows = fitted<Lanes>(MatmulTile{
        .rows = 16, .cols = 64, .depth = 2 * line, .subgroups = {1, 2, 2}, .two_level_sum = true});
    static constexpr auto small_matrices =
        fitted<Lanes>(MatmulTile{.rows = 32, .cols = 32, .depth = max(line / 2, 16)});
    static constexpr auto small_tiles =
        fitted<Lanes>(MatmulTile{.rows = 64,
                                 .cols = 64,
                                 .depth = line,
                                 .subgroups = {Lanes == 64 ? 2 : 4, 2},
                                 .two_level_sum = true});
    static constexpr auto tiles =
        fitted<Lanes>(MatmulTile{.rows = 128,
                                 .cols = sizeof(T) == 2 && Lanes == 64 ? 128 : 64,
                                 .depth = sizeof(T) == 2 && Lanes == 64 ? 32 : 16,
                                 .subgroups = {4, 2}});
  };

  struct Attention {
    static constexpr int widest = sizeof(T) == 2 && Lanes == 64 ? 128 : 64;

    static constexpr auto tile = attention_tile<T, Lanes>;
    static constexpr std::array short_tiles{tile(16, 32, false)};
    static constexpr std::array tiles{tile(64, 32, false), tile(64, widest, false)};
    static constexpr std::array general_tiles{tile(64, widest, true)};
    static constexpr std::array general_short_tiles{tile(16, 64, true)};
    static constexpr std::array group_tiles{tile(16, widest, false)};
    static constexpr std::array general_group_tiles{tile(16, widest, true), general_tiles.back()};
  };

  template <int Order>
  struct AttentionGradients {
    static constexpr int dim = Lanes == 64 && sizeof(T) * Order <= 4   ? 64
                               : Lanes == 64 || sizeof(T) * Order <= 4 ? 32
                                                                       : 16;
    /// The operands of double's second order fit the scratch only in narrower slices.
    static constexpr int slice = sizeof(T) * Order > 8 ? 16 : dim;

    /// A subgroup has all its pairs in registers.
    static constexpr int steps = Lanes == 64 || sizeof(T) * Order <= 4 ? 4
                                 : sizeof(T) * Order == 8              ? 2
                                                                       : 1;

    static constexpr std::array whole{fitted<Lanes>(
        AttentionTile{.queries = 16 * steps, .keys = 16, .dim = dim, .subgroups = steps})};
    static constexpr std::array tiles{fitted<Lanes>(
        AttentionTile{.queries = 64, .keys = 16, .dim = slice, .subgroups = 4, .sliced = true})};
  };
};

}  // namespace quern::detail::hip
