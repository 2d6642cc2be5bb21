// Tiles of the row reductions for NVIDIA GPUs from Ampere on, measured on Hopper by bench/sweep.
//
// A row's lanes span whole cache lines where they can, and short rows go several to a thread, so
// that enough loads are under way. A GPU starts less than one team a nanosecond, so a team should
// read 4 KiB or more.
#pragma once

#include <array>
#include <type_traits>

#include "backends/cuda/generation.hpp"
#include "core/base/tuning.hpp"

namespace quern::detail::cuda {

/// Rows of a few lanes each.
constexpr RowTile lanes_tile(int group, int packs, int resident_teams, int rows = 1) {
  return {.group = group,
          .packs = packs,
          .threads = 128,
          .resident_teams = resident_teams,
          .rows = rows};
}

constexpr RowTile team_tile(int threads, int packs, int resident_teams) {
  return {.group = threads, .packs = packs, .threads = threads, .resident_teams = resident_teams};
}

constexpr StreamTile stream_tile(LineTile team, int kilobytes) {
  return {.team = team, .bytes = kilobytes << 10, .fewest_steps = team.packs};
}

template <class T>
struct SoftmaxTiles {
  static constexpr int width = pack_width<T>;
  static constexpr bool is_narrow = sizeof(T) == 2;

  static constexpr RowTile long_rows = is_narrow ? team_tile(256, 4, 4) : team_tile(512, 4, 2);
  static constexpr RowTile longest_rows =
      is_narrow ? team_tile(512, 4, 2) : team_tile(512, sizeof(T) == 4 ? 8 : 6, 2);
  static constexpr std::array registers{lanes_tile(1, 1, 12, 2),
                                        lanes_tile(2, 1, 12, 2),
                                        lanes_tile(4, 1, 12, 2),
                                        lanes_tile(8, 1, 12, 2),
                                        lanes_tile(8, 2, 8, 2),
                                        lanes_tile(16, 2, 10),
                                        lanes_tile(32, 2, 10),
                                        lanes_tile(32, 4, 8),
                                        long_rows,
                                        longest_rows};
  static constexpr std::array registers_ragged{lanes_tile(16, 2, 10), lanes_tile(16, 4, 8),
                                               lanes_tile(32, 4, 8), long_rows, longest_rows};
  static constexpr std::array registers_general{
      lanes_tile(16, 2, 6), lanes_tile(16, 4, by_size<T>(4, 6, 5)),
      lanes_tile(32, 4, by_size<T>(4, 6, 5)), team_tile(512, is_narrow ? 2 : 4, 2)};

  static constexpr LineTile span{.threads = 128, .packs = 8, .resident_teams = by_size<T>(6, 6, 4)};
  static constexpr std::array spans{
      SpanTile{.group = 1, .elements = 4},  SpanTile{.group = 1, .elements = 10},
      SpanTile{.group = 1, .elements = 16}, SpanTile{.group = 2, .elements = 10},
      SpanTile{.group = 2, .elements = 16}, SpanTile{.group = 4, .elements = 10},
      SpanTile{.group = 4, .elements = 16}, SpanTile{.group = 8, .elements = 10},
      SpanTile{.group = 8, .elements = 16}, SpanTile{.group = 16, .elements = 10},
      SpanTile{.group = 16, .elements = 16}};
  static constexpr std::array spans_general{SpanTile{.group = 2, .elements = 8},
                                            SpanTile{.group = 8, .elements = 8},
                                            SpanTile{.group = 32, .elements = 8}};
  static constexpr int spans_up_to = by_size<T>(256, 128, 32);

  static constexpr StreamTile stream =
      by_size<T>(stream_tile({.threads = 256, .packs = 2, .resident_teams = 5}, 72),
                 stream_tile({.threads = 256, .packs = 4, .resident_teams = 3}, 72),
                 stream_tile({.threads = 128, .packs = 4, .resident_teams = 6}, 54));
  static constexpr StreamTile stream_general =
      stream_tile({.threads = 256, .packs = is_narrow ? 2 : 4, .resident_teams = 2}, 72);

  static constexpr int strided_width = width;
  static constexpr StreamTile strided =
      by_size<T>(stream_tile({.threads = 128, .packs = 4, .resident_teams = 4}, 54),
                 stream_tile({.threads = 256, .packs = 4, .resident_teams = 3}, 64),
                 stream_tile({.threads = 128, .packs = 4, .resident_teams = 4}, 54));
  static constexpr std::array strips{
      LineTile{.threads = 512, .packs = by_size<T>(8, 8, 4), .resident_teams = 2},
      LineTile{.threads = 384, .packs = by_size<T>(32, 32, 16), .resident_teams = 2}};
  static constexpr StreamTile strided_odd{.team = {.threads = 256, .packs = 8, .resident_teams = 3},
                                          .bytes = 48 << 10,
                                          .fewest_steps = 16};
  static constexpr int strided_general_width = 1;
  static constexpr StreamTile strided_general{
      .team = {.threads = 256, .packs = 8, .resident_teams = 2},
      .bytes = 32 << 10,
      .fewest_steps = 16};
};

template <class T>
struct NormTiles : SoftmaxTiles<T> {
  /// Widening float16 takes more registers than the other types do, and so do loose elements.
  static constexpr bool is_half = std::is_same_v<T, float16>;
  static constexpr RowTile tight = team_tile(512, 4, 2);
  static constexpr RowTile roomy = team_tile(256, 4, 3);
  static constexpr RowTile small_team = team_tile(128, 4, is_half ? 7 : by_size<T>(8, 10, 8));
  static constexpr std::array registers{
      lanes_tile(2, 2, 8),  lanes_tile(4, 2, 8),    lanes_tile(8, 2, 8),
      lanes_tile(16, 2, 8), lanes_tile(32, 2, 8),   lanes_tile(32, 4, by_size<T>(7, 8, 8)),
      small_team,           is_half ? roomy : tight};
  static constexpr std::array registers_ragged{lanes_tile(32, 2, 8),
                                               sizeof(T) == 2 ? roomy : tight};
  static constexpr LineTile span{.threads = 128, .packs = 8, .resident_teams = by_size<T>(5, 5, 4)};
  static constexpr std::array spans{
      SpanTile{.group = 1, .elements = 10}, SpanTile{.group = 2, .elements = 12},
      SpanTile{.group = 4, .elements = 12}, SpanTile{.group = 4, .elements = 16},
      SpanTile{.group = 8, .elements = 12}, SpanTile{.group = 8, .elements = 16},
      SpanTile{.group = 8, .elements = 24}, SpanTile{.group = 16, .elements = 16}};
  static constexpr int most_teams = is_before_hopper ? 2 : 3;
  // nvcc 12.1 garbles such a list of dependent values unless its type is named.
  static constexpr StreamTile stream = stream_tile(
      LineTile{.threads = 256, .packs = 4, .resident_teams = by_size<T>(3, 3, most_teams)}, 72);
  static constexpr StreamTile strided =
      stream_tile(LineTile{.threads = 128, .packs = 4, .resident_teams = by_size<T>(3, 4, 4)}, 64);
  static constexpr std::array strips{
      SoftmaxTiles<T>::strips.front(),
      LineTile{.threads = 320,
               .packs = by_size<T>(is_before_hopper ? 22 : 26, 26, 13),
               .resident_teams = 2}};
  static constexpr StreamTile strided_odd{
      .team = {.threads = 256, .packs = 8, .resident_teams = sizeof(T) < 8 ? most_teams : 2},
      .bytes = 48 << 10,
      .fewest_steps = 16};
};

/// A thread holds two or three tensors' elements, so it takes half as
/// many as in the forward calls.
template <class T>
struct RowGradientTiles {
  static constexpr int width = pack_width<T>;

  static constexpr std::array registers{
      lanes_tile(4, 2, 4), lanes_tile(16, 2, 4), lanes_tile(32, 2, sizeof(T) == 4 ? 5 : 4),
      team_tile(is_before_hopper && sizeof(T) == 2 ? 256 : 512, 2, 1)};
  static constexpr std::array registers_general{lanes_tile(16, 2, 2), team_tile(256, 2, 1)};
  static constexpr StreamTile stream =
      stream_tile({.threads = 512, .packs = 2, .resident_teams = 2}, 104);
  static constexpr StreamTile stream_general = stream_tile({.threads = 256, .packs = 2}, 72);

  static constexpr int strided_width = width;
  static constexpr StreamTile strided =
      stream_tile({.threads = 128, .packs = 2, .resident_teams = 2}, 64);
  static constexpr StreamTile strided_odd =
      stream_tile({.threads = 256, .packs = 8, .resident_teams = 2}, 48);
  static constexpr int strided_general_width = 1;
  static constexpr StreamTile strided_general = stream_tile({.threads = 256, .packs = 4}, 32);
};

}  // namespace quern::detail::cuda
