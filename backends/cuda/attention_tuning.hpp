// Tiles of attention for NVIDIA GPUs from Ampere on, measured on Hopper. Each fits the 99 KiB of
// scratch that all those GPUs have, except double's at dimension 256.
#pragma once

#include <array>
#include <type_traits>

#include "backends/cuda/full_float.hpp"
#include "backends/cuda/generation.hpp"
#include "core/base/tuning.hpp"

namespace quern::detail::cuda {

constexpr AttentionTile sliced(AttentionTile tile) {
  tile.sliced = true;
  return tile;
}

/// Each of its subgroups becomes `layers` of them.
constexpr AttentionTile layered(int layers, AttentionTile tile) {
  tile.subgroups *= layers;
  tile.layers = layers;
  return tile;
}

/// For a tile that has no registers for more.
constexpr AttentionTile unrolled(int steps, AttentionTile tile) {
  tile.unroll = steps;
  return tile;
}

constexpr AttentionTile of_floats(AttentionTile tile) {
  tile.atom = splits_floats ? AtomKind::split_tf32 : AtomKind::plain;
  return unrolled(tile.dim > 64 ? 2 : 8, tile);
}

/// float16 and bfloat16.
template <class T>
struct AttentionTiles {
  static constexpr std::array short_tiles{
      AttentionTile{.queries = 16, .keys = 16, .dim = 32, .subgroups = 1, .resident_teams = 20},
      AttentionTile{.queries = 16, .keys = 16, .dim = 64, .subgroups = 1, .resident_teams = 16},
      AttentionTile{.queries = 16, .keys = 16, .dim = 128, .subgroups = 1, .resident_teams = 12}};
  static constexpr std::array biased_short_tiles{
      AttentionTile{.queries = 16, .keys = 32, .dim = 32, .subgroups = 1, .resident_teams = 16}};
  static constexpr std::array general_short_tiles{
      sliced({.queries = 16, .keys = 16, .dim = 64, .subgroups = 1, .resident_teams = 12})};
  static constexpr std::array biased_tiles{
      AttentionTile{.queries = 64, .keys = 64, .dim = 32, .subgroups = 4, .resident_teams = 4}};
  static constexpr std::array tiles{
      AttentionTile{.queries = 64, .keys = 64, .dim = 32, .subgroups = 4, .resident_teams = 4},
      AttentionTile{.queries = 128, .keys = 64, .dim = 64, .subgroups = 4, .resident_teams = 2},
      unrolled(4, {.queries = 128,
                   .keys = is_before_hopper ? 32 : 64,
                   .dim = 128,
                   .subgroups = 4,
                   .resident_teams = 2}),
      AttentionTile{.queries = 64, .keys = 32, .dim = 256, .subgroups = 4, .resident_teams = 2}};
  static constexpr std::array general_tiles{
      AttentionTile{.queries = 64, .keys = 64, .dim = 64, .subgroups = 4, .resident_teams = 3},
      AttentionTile{.queries = 64, .keys = 64, .dim = 128, .subgroups = 4, .resident_teams = 2},
      sliced({.queries = 64, .keys = 32, .dim = 256, .subgroups = 4, .resident_teams = 2})};
  static constexpr std::array group_tiles{
      AttentionTile{.queries = 16, .keys = 32, .dim = 64, .subgroups = 1, .resident_teams = 12},
      layered(2, {.queries = 16, .keys = 64, .dim = 128, .subgroups = 1, .resident_teams = 4}),
      AttentionTile{.queries = 16, .keys = 16, .dim = 256, .subgroups = 1, .resident_teams = 8},
      AttentionTile{.queries = 64, .keys = 64, .dim = 128, .subgroups = 4, .resident_teams = 2}};
  static constexpr std::array general_group_tiles{
      AttentionTile{.queries = 16, .keys = 32, .dim = 128, .subgroups = 1, .resident_teams = 8},
      sliced(
          layered(2, {.queries = 16, .keys = 32, .dim = 256, .subgroups = 1, .resident_teams = 4})),
      AttentionTile{.queries = 64, .keys = 32, .dim = 128, .subgroups = 4, .resident_teams = 2},
      sliced(layered(
          2, {.queries = 32, .keys = 32, .dim = 256, .subgroups = 2, .resident_teams = 2}))};
};

template <>
struct AttentionTiles<float> {
  static constexpr std::array short_tiles{
      of_floats({.queries = 16, .keys = 16, .dim = 16, .subgroups = 1, .resident_teams = 20}),
      of_floats({.queries = 16, .keys = 16, .dim = 32, .subgroups = 1, .resident_teams = 16}),
      of_floats({.queries = 16, .keys = 16, .dim = 64, .subgroups = 1, .resident_teams = 12})};
  static constexpr std::array biased_short_tiles{
      of_floats({.queries = 16, .keys = 16, .dim = 16, .subgroups = 1, .resident_teams = 16}),
      short_tiles[1]};
  static constexpr std::array general_short_tiles{sliced(
      of_floats({.queries = 16, .keys = 16, .dim = 64, .subgroups = 1, .resident_teams = 8}))};
  static constexpr std::array tiles{
      of_floats({.queries = 64, .keys = 32, .dim = 32, .subgroups = 4, .resident_teams = 4}),
      unrolled(1, of_floats({.queries = 128,
                             .keys = is_before_hopper ? 16 : 32,
                             .dim = 64,
                             .subgroups = 4,
                             .resident_teams = 2})),
      of_floats({.queries = 64, .keys = 32, .dim = 96, .subgroups = 4, .resident_teams = 2}),
      of_floats({.queries = 64, .keys = 32, .dim = 128, .subgroups = 4, .resident_teams = 2}),
      layered(
          2,
          of_floats({.queries = 32, .keys = 32, .dim = 256, .subgroups = 2, .resident_teams = 2}))};
  static constexpr std::array tf32_tiles{AttentionTile{.queries = 128,
                                                       .keys = 32,
                                                       .dim = 64,
                                                       .subgroups = 4,
                                                       .resident_teams = 2,
                                                       .atom = AtomKind::tf32},
                                         AttentionTile{.queries = 64,
                                                       .keys = 32,
                                                       .dim = 128,
                                                       .subgroups = 4,
                                                       .resident_teams = 3,
                                                       .atom = AtomKind::tf32}};
  static constexpr std::array general_tiles{
      unrolled(2, of_floats(
                      {.queries = 64, .keys = 32, .dim = 64, .subgroups = 4, .resident_teams = 3})),
      of_floats({.queries = 64, .keys = 32, .dim = 128, .subgroups = 4, .resident_teams = 2}),
      sliced(
          of_floats({.queries = 64, .keys = 16, .dim = 256, .subgroups = 4, .resident_teams = 2}))};
  static constexpr std::array group_tiles{
      of_floats({.queries = 16, .keys = 16, .dim = 32, .subgroups = 1, .resident_teams = 12}),
      of_floats({.queries = 16, .keys = 16, .dim = 64, .subgroups = 1, .resident_teams = 8}),
      of_floats({.queries = 16, .keys = 16, .dim = 128, .subgroups = 1, .resident_teams = 8})};
  static constexpr std::array general_group_tiles{
      of_floats({.queries = 16, .keys = 16, .dim = 64, .subgroups = 1, .resident_teams = 8}),
      layered(2, of_floats(
                     {.queries = 16, .keys = 16, .dim = 128, .subgroups = 1, .resident_teams = 4})),
      sliced(layered(
          2,
          of_floats({.queries = 16, .keys = 16, .dim = 256, .subgroups = 1, .resident_teams = 4}))),
      of_floats({.queries = 64, .keys = 16, .dim = 128, .subgroups = 4, .resident_teams = 2}),
      sliced(layered(
          2, of_floats(
                 {.queries = 32, .keys = 16, .dim = 256, .subgroups = 2, .resident_teams = 2})))};
};

template <>
struct AttentionTiles<double> {
  static constexpr std::array short_tiles{
      AttentionTile{.queries = 16, .keys = 16, .dim = 16, .subgroups = 1, .resident_teams = 16},
      AttentionTile{.queries = 16, .keys = 16, .dim = 32, .subgroups = 1, .resident_teams = 12},
      AttentionTile{.queries = 16, .keys = 16, .dim = 64, .subgroups = 1, .resident_teams = 8}};
  static constexpr std::array biased_short_tiles{
      AttentionTile{.queries = 16, .keys = 16, .dim = 16, .subgroups = 1, .resident_teams = 12},
      short_tiles[1]};
  static constexpr std::array general_short_tiles{
      sliced({.queries = 16, .keys = 16, .dim = 32, .subgroups = 1, .resident_teams = 8})};
  static constexpr std::array tiles{
      AttentionTile{.queries = 64, .keys = 32, .dim = 32, .subgroups = 4, .resident_teams = 3},
      AttentionTile{.queries = 64, .keys = 64, .dim = 64, .subgroups = 4, .resident_teams = 2},
      AttentionTile{.queries = 64, .keys = 16, .dim = 128, .subgroups = 4, .resident_teams = 2}};
  static constexpr std::array general_tiles{
      AttentionTile{.queries = 64, .keys = 16, .dim = 64, .subgroups = 4, .resident_teams = 2},
      sliced({.queries = 64, .keys = 16, .dim = 128, .subgroups = 4, .resident_teams = 2}),
      sliced(layered(
          2, {.queries = 64, .keys = 16, .dim = 256, .subgroups = 4, .resident_teams = 1}))};
  static constexpr std::array group_tiles{
      AttentionTile{.queries = 16, .keys = 16, .dim = 64, .subgroups = 1, .resident_teams = 8},
      AttentionTile{.queries = 16, .keys = 16, .dim = 128, .subgroups = 1, .resident_teams = 4}};
  static constexpr std::array general_group_tiles{
      AttentionTile{.queries = 16, .keys = 16, .dim = 64, .subgroups = 1, .resident_teams = 8},
      sliced(
          layered(2, {.queries = 16, .keys = 16, .dim = 128, .subgroups = 1, .resident_teams = 4})),
      sliced(
          layered(4, {.queries = 16, .keys = 16, .dim = 256, .subgroups = 1, .resident_teams = 2})),
      sliced(
          layered(2, {.queries = 32, .keys = 16, .dim = 128, .subgroups = 2, .resident_teams = 2})),
      sliced(layered(
          4, {.queries = 32, .keys = 16, .dim = 256, .subgroups = 2, .resident_teams = 1}))};
};

/// A subgroup owns 16 tokens, and takes the others `step` at a time.
template <class T>
constexpr AttentionTile gradient_tile(int step, int dim, int resident_teams, int subgroups) {
  return {.queries = 16 * subgroups,
          .keys = step,
          .dim = dim,
          .subgroups = subgroups,
          .resident_teams = resident_teams,
          .atom = sizeof(T) == 4 && splits_floats ? AtomKind::finite_tf32 : AtomKind::plain,
          .unroll = 2};
}

constexpr AttentionTile with_lean_queries(bool has, AttentionTile tile) {
  tile.has_lean_queries = has;
  return tile;
}

/// The backward pass of this `Order`.
template <class T, int Order>
struct AttentionGradientTiles {
  static constexpr auto tile = gradient_tile<T>;
  static constexpr std::array whole{tile(16, 32, 4, 4), tile(16, 64, 3, 4), tile(16, 128, 2, 4)};
  static constexpr std::array tiles{
      with_lean_queries(std::is_same_v<T, bfloat16> && !is_before_hopper, tile(32, 32, 3, 4)),
      tile(32, 64, 2, 4), sliced(tile(32, 128, 2, 4))};
};

template <>
struct AttentionGradientTiles<float, 1> {
  static constexpr auto tile = gradient_tile<float>;
  static constexpr std::array whole{tile(16, 32, 5, 3), tile(16, 32, 3, 4), tile(16, 64, 2, 4)};
  static constexpr std::array tiles{tile(32, 32, 2, 4), tile(is_before_hopper ? 32 : 64, 64, 2, 4),
                                    sliced(tile(16, 128, 2, 4))};
};

template <>
struct AttentionGradientTiles<double, 1> {
  static constexpr auto tile = gradient_tile<double>;
  static constexpr std::array whole{tile(16, 32, 4, 3), tile(16, 32, 2, 4)};
  static constexpr std::array tiles{tile(16, 32, 2, 4), tile(16, 64, 2, 4),
                                    sliced(tile(16, 32, 2, 4))};
};

template <>
struct AttentionGradientTiles<float, 2> {
  static constexpr auto tile = gradient_tile<float>;
  static constexpr std::array whole{unrolled(1, tile(16, 32, 2, 3)), tile(16, 64, 2, 4)};
  static constexpr std::array tiles{unrolled(1, tile(16, 32, 2, 4)), sliced(tile(16, 64, 2, 4))};
};

/// The tile of 64 dimensions spills, and is still faster than slices.
template <>
struct AttentionGradientTiles<double, 2> {
  static constexpr auto tile = gradient_tile<double>;
  static constexpr std::array whole{tile(16, 32, 2, 3)};
  static constexpr std::array tiles{tile(16, 16, 2, 4), unrolled(1, tile(16, 32, 2, 4)),
                                    tile(16, 64, 1, 4), sliced(tile(16, 16, 2, 4))};
};

}  // namespace quern::detail::cuda
