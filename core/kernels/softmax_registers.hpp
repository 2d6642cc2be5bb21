// Softmax of rows that fit in registers. A group of threads owns one row, from a single thread up
// to the whole team. Scratch holds only the subgroups' partial maxima and sums. Each byte is read
// once and written once, and each element costs one exponential.
#pragma once

#include "core/kernels/reduce.hpp"
#include "core/kernels/row.hpp"
#include "core/kernels/softmax_state.hpp"
#include "core/kernels/tiles.hpp"

namespace quern::detail {

/// `RowType` is a `Row` or a `PackedRow`.
template <class Backend, class T, LineTile Tile, class RowType>
class RegisterSoftmax {
  using Real = RealOf<T>;
  static constexpr int width = pack_width<T>;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;

  struct Scratch {
    GroupReduction<Backend, Real, threads> maxima;
    GroupReduction<Backend, Real, threads> sums;
  };

  /// No row touches more than `row_packs` packs.
  RegisterSoftmax(const Lines& rows, Index row_packs)
      : group_(divide_up(row_packs, Tile.packs), threads), rows_(rows) {}

  Index teams() const { return divide_up(rows_.starts.count, threads / group_); }
  double work() const { return 4 * rows_.elements(); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const RowType row(rows_, team.rank() * (threads / group_) + team.thread() / group_, group_,
                      team.thread());
    const auto for_each_pack = [&](const auto& visit) {
      QUERN_UNROLL
      for (int p = 0; p < Tile.packs; ++p) {
        if (row.reaches(p)) visit(p);
      }
    };

    Pack<T, width> packs[Tile.packs] = {};
    for_each_pack([&](int p) { packs[p] = row.load(p, -infinity<Real>); });

    SoftmaxState<Backend, Real> state;
    for_each_pack([&](int p) {
      QUERN_UNROLL
      for (int i = 0; i < width; ++i) {
        state.max = Backend::max(state.max, Backend::widen(packs[p][i]));
      }
    });
    state.max = scratch.maxima(team, group_, state.max, Larger<Backend>{});

    Real weights[Tile.packs][width] = {};
    for_each_pack([&](int p) {
      QUERN_UNROLL
      for (int i = 0; i < width; ++i) {
        weights[p][i] = state.weight(Backend::widen(packs[p][i]));
        state.sum += weights[p][i];
      }
    });
    const Real scale = 1 / scratch.sums(team, group_, state.sum, Add{});

    for_each_pack([&](int p) { row.store(p, [&](int i) { return weights[p][i] * scale; }); });
  }

 private:
  PowerOfTwo group_;
  Lines rows_;
};

}  // namespace quern::detail
