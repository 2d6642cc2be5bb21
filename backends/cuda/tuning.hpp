// Tiles for NVIDIA GPUs from Ampere on, measured on Hopper.
#pragma once

#include <array>

#include "backends/cuda/attention_tuning.hpp"
#include "backends/cuda/generation.hpp"
#include "backends/cuda/matmul_tuning.hpp"
#include "backends/cuda/row_tuning.hpp"
#include "core/base/tuning.hpp"

namespace quern::detail::cuda {

template <class T>
struct Tuning {
  static constexpr LineTile elementwise_packed{
      .threads = 128, .packs = 2, .resident_teams = by_size<T>(9, 10, 10)};
  static constexpr LineTile elementwise_unary{
      .threads = 64, .packs = 4, .resident_teams = by_size<T>(20, 20, 18)};
  static constexpr LineTile elementwise_small{.threads = 256, .packs = 1, .resident_teams = 6};
  static constexpr int elementwise_width = pack_width<T>;
  static constexpr LineTile elementwise_scalar{.threads = 256, .packs = 4, .resident_teams = 4};

  using Softmax = SoftmaxTiles<T>;
  using Norm = NormTiles<T>;
  using RowGradients = RowGradientTiles<T>;

  static constexpr LineTile elementwise_mixed{.threads = 128, .packs = 2, .resident_teams = 12};
  static constexpr TransposeTile crossing{.threads = by_size<T>(1024, 1024, 512),
                                          .edge = by_size<T>(128, 128, 64)};

  static constexpr LineTile fold_packs{.threads = 256, .packs = 4, .resident_teams = 3};
  template <bool Costly>
  static constexpr LineTile fold_long{
      .threads = 128, .packs = Costly ? 8 : 16, .resident_teams = Costly ? by_size<T>(4, 5, 4) : 3};
  static constexpr LineTile fold_elements{
      .threads = 256, .packs = by_size<T>(16, 12, 6), .resident_teams = by_size<T>(4, 4, 3)};
  static constexpr LineTile fold_spans{
      .threads = 256, .packs = 8, .resident_teams = by_size<T>(5, 5, is_before_hopper ? 4 : 5)};
  template <bool Costly>
  static constexpr LineTile fold_strips{
      .threads = Costly ? by_size<T>(128, 256, 256) : by_size<T>(512, 256, 256),
      .packs = 4,
      .resident_teams = Costly ? by_size<T>(5, 3, is_before_hopper ? 2 : 3) : by_size<T>(1, 2, 2)};
  static constexpr LineTile fold_short{
      .threads = 128, .packs = by_size<T>(4, 4, 2), .resident_teams = 8};

  static constexpr LineTile gather_packs{
      .threads = 256, .packs = by_size<T>(4, 4, 2), .resident_teams = by_size<T>(4, 4, 8)};
  static constexpr LineTile gather_elements{.threads = 256, .packs = 8, .resident_teams = 4};
  static constexpr LineTile gather_across{.threads = 256, .packs = 2, .resident_teams = 6};
  static constexpr LineTile sort{
      .threads = 256, .packs = by_size<T>(is_before_hopper ? 8 : 16, 16, 8), .resident_teams = 2};
  static constexpr LineTile bins{.threads = 256, .packs = by_size<T>(4, 4, 2), .resident_teams = 4};
  static constexpr LineTile scatter{
      .threads = 128, .packs = 4, .resident_teams = by_size<T>(6, 6, 7)};
  static constexpr LineTile scatter_few{.threads = 256, .packs = 2, .resident_teams = 4};

  static constexpr LineTile rope{.threads = 128,
                                 .packs = by_size<T>(4, 4, 2),
                                 .resident_teams = by_size<T>(is_before_hopper ? 3 : 4, 5, 8)};
  static constexpr LineTile rope_alone{
      .threads = 128, .packs = 1, .resident_teams = by_size<T>(6, 10, 10)};

  static constexpr std::array transpose{
      TransposeTile{.threads = 256, .edge = by_size<T>(128, 64, 32)},
      TransposeTile{.threads = 64, .edge = by_size<T>(64, 32, 16)}};
  // Odd shapes need large boxes, whose runs have fewer partial sectors.
  static constexpr BoxTile box{.threads = by_size<T>(256, 512, 512),
                               .slot_bits = by_size<T>(8, 9, 9),
                               .turn_bits = by_size<T>(5, 4, 3),
                               .resident_teams = by_size<T>(4, 3, 3)};
  static constexpr LineTile runs{.threads = 256, .packs = 4, .resident_teams = 8};

  static constexpr LineTile merge{.threads = 256, .packs = 4, .resident_teams = 2};

  using Matmul = MatmulTiles<T>;
  using Attention = AttentionTiles<T>;
  template <int Order>
  using AttentionGradients = AttentionGradientTiles<T, Order>;
};

}  // namespace quern::detail::cuda
