// Two softmax schedules that lose: a thread to a row, and one kernel for each pass over tiles.
#include <memory>

#include "bench/peers.hpp"
#include "bench/views.hpp"
#include "core/base/numbers.hpp"

namespace quern::bench {
namespace baseline {

void naive(const Tensors& tensors) {
  const auto x = view_of<float**>(tensors[0]);
  const auto y = view_of<float**>(tensors[1]);
  const int length = x.extent_int(1);
  Kokkos::parallel_for(
      "baseline::naive", Range(0, x.extent_int(0)), KOKKOS_LAMBDA(Index row) {
        float largest = x(row, 0);
        for (int j = 1; j < length; ++j) largest = Kokkos::max(largest, x(row, j));
        float sum = 0;
        for (int j = 0; j < length; ++j) sum += Kokkos::exp(x(row, j) - largest);
        for (int j = 0; j < length; ++j) y(row, j) = Kokkos::exp(x(row, j) - largest) / sum;
      });
}

constexpr int tile_length = 1024;

using PerTile = Kokkos::View<float**, Kokkos::LayoutRight, Space>;

struct Partials {
  PerTile maxima;
  PerTile sums;
};

/// One pass: `body(team, row, tile, columns)` for each tile of each row.
template <class Body>
void for_each_tile(const PerTile& tiles, int length, const Body& body) {
  const int count = tiles.extent_int(1);
  Kokkos::parallel_for(
      "baseline::tiled", Teams(tiles.extent_int(0) * count, Kokkos::AUTO),
      KOKKOS_LAMBDA(const Team& team) {
        const int tile = team.league_rank() % count;
        body(team, team.league_rank() / count, tile,
             Kokkos::pair{tile * tile_length, detail::min((tile + 1) * tile_length, length)});
      });
}

void tiled(const Tensors& tensors, Partials& partials) {
  using Columns = Kokkos::pair<int, int>;
  const auto x = view_of<float**>(tensors[0]);
  const auto y = view_of<float**>(tensors[1]);
  const int length = x.extent_int(1);
  if (!partials.sums.is_allocated()) {
    const Index tiles = detail::divide_up(length, tile_length);
    partials = {PerTile("maxima", x.extent(0), tiles), PerTile("sums", x.extent(0), tiles)};
  }
  const PerTile maxima = partials.maxima;
  const PerTile sums = partials.sums;

  for_each_tile(
      maxima, length, KOKKOS_LAMBDA(const Team& team, int row, int tile, Columns columns) {
        float largest = 0;
        Kokkos::parallel_reduce(
            Kokkos::TeamThreadRange(team, columns.first, columns.second),
            [&](int j, float& most) { most = Kokkos::max(most, x(row, j)); },
            Kokkos::Max<float>(largest));
        if (team.team_rank() == 0) maxima(row, tile) = largest;
      });
  for_each_tile(
      sums, length, KOKKOS_LAMBDA(const Team& team, int row, int tile, Columns columns) {
        float largest = maxima(row, 0);
        for (int t = 1; t < maxima.extent_int(1); ++t) {
          largest = Kokkos::max(largest, maxima(row, t));
        }
        float sum = 0;
        Kokkos::parallel_reduce(
            Kokkos::TeamThreadRange(team, columns.first, columns.second),
            [&](int j, float& part) { part += y(row, j) = Kokkos::exp(x(row, j) - largest); }, sum);
        if (team.team_rank() == 0) sums(row, tile) = sum;
      });
  for_each_tile(
      sums, length, KOKKOS_LAMBDA(const Team& team, int row, int /*tile*/, Columns columns) {
        float sum = 0;
        for (int t = 0; t < sums.extent_int(1); ++t) sum += sums(row, t);
        Kokkos::parallel_for(Kokkos::TeamThreadRange(team, columns.first, columns.second),
                             [&](int j) { y(row, j) /= sum; });
      });
}

}  // namespace baseline

Contender naive_softmax() { return {"naive", baseline::naive}; }

Contender tiled_softmax() {
  const auto partials = std::make_shared<baseline::Partials>();
  return {"tiled multi-pass", [=](const Tensors& tensors) { baseline::tiled(tensors, *partials); }};
}

}  // namespace quern::bench
