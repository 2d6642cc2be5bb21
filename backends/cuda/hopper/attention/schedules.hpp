// The tiles of Hopper's attention, and the choice among them.
#pragma once

#include <array>

#include "backends/cuda/hopper/attention/kernel.hpp"
#include "backends/cuda/hopper/tier.hpp"
#include "core/runtime/dispatch.hpp"
#include "core/runtime/launch.hpp"

namespace quern::detail {
namespace hopper {

constexpr WarpgroupTile independent(WarpgroupTile tile) {
  tile.takes_turns = false;
  return tile;
}

constexpr WarpgroupTile with(ScoreOptions options, WarpgroupTile tile) {
  tile.options = options;
  return tile;
}

// These tables go by the head dimension.

inline constexpr std::array attention_tiles{
    WarpgroupTile{.queries = 128, .keys = 128, .dim = 64, .stages = 4},
    WarpgroupTile{.queries = 128, .keys = 128, .dim = 96},
    WarpgroupTile{.queries = 128, .keys = 128, .dim = 128},
    WarpgroupTile{.queries = 128, .keys = 96, .dim = 192, .stages = 2, .query_stages = 1},
    WarpgroupTile{.queries = 128, .keys = 64, .dim = 256, .stages = 2, .query_stages = 1}};
inline constexpr std::array large_head_tiles{attention_tiles[1], attention_tiles[2],
                                             attention_tiles[3], attention_tiles[4]};
/// With up to 64 queries, the second consumer leaves the matrix units to the first.
inline constexpr std::array few_query_tiles{independent(attention_tiles[2])};
inline constexpr std::array general_tiles{
    with(ScoreOptions::all, {.queries = 128, .keys = 128, .dim = 64, .stages = 3}),
    with(ScoreOptions::all, {.queries = 128, .keys = 128, .dim = 128, .query_stages = 1}),
    with(ScoreOptions::all, attention_tiles.back())};
inline constexpr std::array large_head_tiles_with_terms{
    with(ScoreOptions::terms, general_tiles[1])};
inline constexpr std::array large_head_tiles_with_dropout{
    with(ScoreOptions::dropout, attention_tiles[2])};

// Small heads spend more on the softmax than on the products, so more consumers help. These tables
// go by the time that their tiles take.

inline constexpr std::array small_head_tiles{
    independent(attention_tiles.front()),
    independent({.queries = 192, .keys = 128, .dim = 64, .stages = 4}),
    independent({.queries = 256, .keys = 64, .dim = 64, .stages = 6}),
    independent({.queries = 256, .keys = 64, .dim = 32, .stages = 6})};
inline constexpr std::array small_head_tiles_with_terms{
    independent(with(ScoreOptions::terms, general_tiles.front())),
    with(ScoreOptions::terms, {.queries = 192, .keys = 128, .dim = 64}),
    independent(with(ScoreOptions::terms, {.queries = 256, .keys = 64, .dim = 64, .stages = 4})),
    independent(with(ScoreOptions::terms, {.queries = 256, .keys = 64, .dim = 32, .stages = 4}))};
inline constexpr std::array small_head_tiles_with_dropout{
    independent(with(ScoreOptions::dropout, {.queries = 192, .keys = 64, .dim = 64, .stages = 6})),
    with(ScoreOptions::dropout, small_head_tiles[2])};

/// On an H200, in nanoseconds for each block of queries, and for each of its keys.
inline double time_of(const WarpgroupTile& tile, const AttentionProblem& problem, int processors) {
  const double of_block = tile.queries == 256 ? 2400 : 1900;
  const double of_key = tile.queries == 128   ? 9.4
                        : tile.queries == 192 ? 12.5
                        : tile.dim > 32       ? 17.5
                                              : 15.5;
  const Index blocks =
      divide_up(max(problem.mean_queries(), 1), tile.queries) * problem.sequences * problem.heads;
  const Index seen = min(problem.mean_keys(), problem.band.left + problem.band.right + 64);
  const Index keys = divide_up(seen, tile.keys) * tile.keys;
  const bool is_triangle = problem.band.right < problem.k.first.rows && seen == problem.mean_keys();
  return double(divide_up(blocks, processors)) *
         (of_block + of_key * double(is_triangle ? (keys + tile.keys) / 2 : keys));
}

template <class T>
class AttentionLauncher {
 public:
  AttentionLauncher(const Kokkos::Cuda& exec, const Label& label, const AttentionProblem& problem)
      : exec_(exec),
        label_(label),
        problem_(problem),
        processors_(cuda::Backend::processors(exec)) {}

  void launch_best() const {
    // Even a carry that never runs costs the small heads' kernels a tenth of their speed.
    const bool carries = problem_.k.first.rows > keys_between_carries<cuda::Backend, T>({}) ||
                         problem_.key_parts > 1;
    const Index dim = problem_.widest_dim();
    const bool may_be_lean = !carries && dim <= 128;
    if (may_be_lean && PrefetchedTerms(problem_).is_enough_for(problem_)) {
      if (dim > 64) return launch_first<large_head_tiles_with_terms>();
      return launch_quickest<small_head_tiles_with_terms>();
    }
    if (may_be_lean && problem_.dropout.is_on() && !problem_.needs_scaled_scores() &&
        !problem_.mask) {
      if (dim > 64) return launch_first<large_head_tiles_with_dropout>();
      return launch_quickest<small_head_tiles_with_dropout>();
    }
    if (problem_.is_general()) return launch_first<general_tiles, true>();
    if (carries) return launch_first<attention_tiles, true>();
    if (dim <= 64) return launch_quickest<small_head_tiles>();
    if (dim <= 128 && problem_.mean_queries() <= warpgroup_rows)
      return launch_first<few_query_tiles>();
    launch_first<large_head_tiles>();
  }

 private:
  bool holds(const WarpgroupTile& tile) const { return problem_.widest_dim() <= tile.dim; }

  template <const auto& Table, bool Carries = false>
  void launch_first() const {
    launch_where<Table, Carries>([&](const WarpgroupTile& tile) { return holds(tile); });
  }

  template <const auto& Table>
  void launch_quickest() const {
    const WarpgroupTile* best = Table.data();
    for (int i = 0; i < std::ssize(Table); ++i) {
      const WarpgroupTile& tile = Table[i];
      const bool is_quicker =
          time_of(tile, problem_, processors_) < time_of(*best, problem_, processors_);
      if (holds(tile) && (forced_variant() == 0 ? is_quicker : forced_variant() == i + 1))
        best = &tile;
    }
    launch_where<Table, false>([&](const WarpgroupTile& tile) { return &tile == best; });
  }

  template <const auto& Table, bool Carries, class Fits>
  void launch_where(const Fits& fits) const {
    with_first_fit(Table, fits, [&]<std::size_t Entry>() {
      using Kernel = WarpgroupAttention<T, Table[Entry], Carries>;
      launch<cuda::Backend>(exec_, label_, Kernel(problem_, processors_));
    });
  }

  const Kokkos::Cuda& exec_;
  const Label& label_;
  const AttentionProblem& problem_;
  int processors_;
};

}  // namespace hopper

template <class T>
void TierOf<cuda::Backend>::enqueue(const Kokkos::Cuda& exec, const Label& label,
                                    const AttentionProblem& problem) {
  const CurrentDevice current(device_of(exec));
  hopper::AttentionLauncher<T>(exec, label, problem).launch_best();
}

}  // namespace quern::detail
