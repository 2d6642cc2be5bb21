// Softmax of rows of any length. A team owns one row. Each thread keeps a running maximum and sum
// over its packs; the team merges them through scratch, and a second pass writes the result. Each
// byte is read twice. The second pass runs backwards, to start with what the cache still holds.
#pragma once

#include "core/kernels/reduce.hpp"
#include "core/kernels/row.hpp"
#include "core/kernels/softmax_state.hpp"
#include "core/kernels/tiles.hpp"

namespace quern::detail {

template <class Backend, class T, LineTile Tile>
class OnlineSoftmax {
  using Real = RealOf<T>;
  static constexpr int width = pack_width<T>;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;

  struct Scratch {
    GroupReduction<Backend, Real, threads> maxima;
    GroupReduction<Backend, Real, threads> sums;
  };

  explicit OnlineSoftmax(const Lines& rows) : rows_(rows) {}

  Index teams() const { return rows_.starts.count; }
  double work() const { return 8 * rows_.elements(); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    constexpr PowerOfTwo group(threads, threads);
    const Row<Backend, T> row(rows_, team.rank(), group, team.thread());
    Pack<T, width> packs[Tile.packs];
    const auto load = [&](Index first) {
      QUERN_UNROLL
      for (int p = 0; p < Tile.packs; ++p) packs[p] = row.load(first + p, -infinity<Real>);
    };

    SoftmaxState<Backend, Real> state;
    Index first = 0;
    for (; row.reaches(first); first += Tile.packs) {
      load(first);
      state.template absorb<Tile.packs * width>(
          [&](int i) { return Backend::widen(packs[i / width][i % width]); });
    }
    state.raise(scratch.maxima(team, group, state.max, Larger<Backend>{}));
    const Real scale = 1 / scratch.sums(team, group, state.sum, Add{});

    while ((first -= Tile.packs) >= 0) {
      load(first);
      QUERN_UNROLL
      for (int p = 0; p < Tile.packs; ++p) {
        row.store(first + p,
                  [&](int i) { return state.weight(Backend::widen(packs[p][i])) * scale; });
      }
    }
  }

 private:
  Lines rows_;
};

}  // namespace quern::detail
