// Tiles of the row reductions for NVIDIA GPUs from Ampere on, measured on Hopper by bench/sweep.
#pragma once

#include <array>

#include "core/kernels/tiles.hpp"

namespace quern::detail::cuda {

template <class T>
struct SoftmaxTiles {
  static constexpr int width = pack_width<T>;

  // A row's lanes span whole cache lines where they can, and short rows go several to a thread, so
  // that enough loads are under way. A GPU starts under one team a nanosecond, so a team should
  // move 4 KiB or more.
  static constexpr std::array registers{
      RowTile{.group = 1, .packs = 1, .threads = 128, .resident_teams = 12, .rows = 2},
      RowTile{.group = 2, .packs = 1, .threads = 128, .resident_teams = 12, .rows = 2},
      RowTile{.group = 4, .packs = 1, .threads = 128, .resident_teams = 12, .rows = 2},
      RowTile{.group = 8, .packs = 1, .threads = 128, .resident_teams = 12, .rows = 2},
      RowTile{.group = 8, .packs = 2, .threads = 128, .resident_teams = 8, .rows = 2},
      RowTile{.group = 16, .packs = 2, .threads = 128, .resident_teams = 10},
      RowTile{.group = 16, .packs = 4, .threads = 128, .resident_teams = 8},
      RowTile{.group = 32, .packs = 4, .threads = 128, .resident_teams = 8},
      RowTile{.group = by_size<T>(256, 512, 512),
              .packs = 4,
              .threads = by_size<T>(256, 512, 512),
              .resident_teams = by_size<T>(4, 2, 2)},
  };
  static constexpr std::array registers_ragged{registers[5], registers[6], registers[7],
                                               registers[8]};
  static constexpr std::array registers_any{
      RowTile{.group = 16, .packs = 2, .threads = 128, .resident_teams = 6},
      RowTile{.group = 16, .packs = 4, .threads = 128, .resident_teams = by_size<T>(4, 6, 6)},
      RowTile{.group = 32, .packs = 4, .threads = 128, .resident_teams = by_size<T>(4, 6, 6)},
      RowTile{.group = 512, .packs = by_size<T>(2, 4, 4), .threads = 512, .resident_teams = 2},
  };

  static constexpr LineTile span{.threads = 128, .packs = 8, .resident_teams = 6};
  static constexpr std::array spans{SpanTile{1, 4},   SpanTile{1, 10}, SpanTile{1, 16},
                                    SpanTile{2, 10},  SpanTile{2, 16}, SpanTile{4, 10},
                                    SpanTile{4, 16},  SpanTile{8, 10}, SpanTile{8, 16},
                                    SpanTile{16, 10}, SpanTile{16, 16}};
  static constexpr std::array spans_any{SpanTile{2, 8}, SpanTile{8, 8}, SpanTile{32, 8}};
  static constexpr int spans_up_to = by_size<T>(256, 128, 32);

  static constexpr StreamTile stream{.team = {256, 4, 3}, .bytes = 72 << 10, .fewest_steps = 4};
  static constexpr StreamTile stream_any{
      .team = {256, by_size<T>(2, 4, 4), 2}, .bytes = 72 << 10, .fewest_steps = 4};

  static constexpr int strided_width = width;
  static constexpr StreamTile strided{
      .team = {256, 4, by_size<T>(2, 3, 3)}, .bytes = 64 << 10, .fewest_steps = 4};
  static constexpr int strided_any_width = 1;
  static constexpr StreamTile strided_any{
      .team = {256, 8, 2}, .bytes = 32 << 10, .fewest_steps = 16};
};

template <class T>
struct NormTiles : SoftmaxTiles<T> {
  static constexpr std::array registers{
      RowTile{.group = 4, .packs = 1, .threads = 128, .resident_teams = 8, .rows = 2},
      RowTile{.group = 8, .packs = 1, .threads = 128, .resident_teams = 8, .rows = 2},
      RowTile{.group = 8, .packs = 2, .threads = 128, .resident_teams = 8},
      RowTile{.group = 16, .packs = 2, .threads = 128, .resident_teams = 8},
      RowTile{.group = 32, .packs = 2, .threads = 128, .resident_teams = 8},
      RowTile{.group = 32, .packs = 4, .threads = 128, .resident_teams = 8},
      RowTile{.group = 512, .packs = 4, .threads = 512, .resident_teams = 2},
  };
  static constexpr std::array registers_ragged{registers[4], registers[6]};
  static constexpr const auto& spans = SoftmaxTiles<T>::spans_any;
  static constexpr StreamTile stream{
      .team = {256, by_size<T>(2, 4, 4), 3}, .bytes = 72 << 10, .fewest_steps = 4};
  static constexpr StreamTile strided{
      .team = {128, 4, by_size<T>(3, 4, 4)}, .bytes = 64 << 10, .fewest_steps = 4};
};

}  // namespace quern::detail::cuda
