// Merges attention over separate keys. A team owns some rows. A thread has a few columns of one,
// reads each of their parts once, and keeps their running state in registers. Where the rows are
// too few to occupy the device, several threads share the parts, and then merge with each other
// through scratch, in a fixed order. A thread with very many parts finds their maximum first, and
// adds them up with compensation.
#pragma once

#include "core/base/tuning.hpp"
#include "core/math/compensated_sum.hpp"
#include "core/math/softmax_state.hpp"
#include "core/ops/merge/problem.hpp"
#include "core/tile/line.hpp"

namespace quern::detail {

/// Without `Many`, it serves only a problem that `has_few_parts`.
template <class Backend, class T, class Partial, LineTile Tile, bool Many = true>
class Merge {
  using Real = RealOf<T>;
  using Weights = SoftmaxState<Backend, Real>;
  static constexpr int width = pack_width<Partial>;
  static constexpr int most_running_parts = 32;

  struct State {
    /// `other_sums` are scaled by `factor`, and do not count if its weights are none.
    template <class Sums>
    QUERN_INLINE void merge(const Weights& other, const Sums& other_sums, Real factor,
                            Real scale_log2) {
      if (other.sum == 0) return;
      const Real rescaling = weights.update_max(other.max, scale_log2);
      const Real weight = weights.weight(other.max, scale_log2);
      weights.sum += other.sum * weight;
      QUERN_UNROLL
      for (int i = 0; i < width; ++i) {
        sums[i] = sums[i] * rescaling + weight * factor * Backend::widen(other_sums[i]);
      }
    }

    Weights weights;
    Real sums[width];
  };

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;

  struct Scratch {
    State states[threads];
  };

  Merge(const MergeProblem& problem, int processors)
      : problem_(problem),
        packs_of_row_(divide_up(problem.outs.cols, width)),
        packs_(packs_of_row_ * problem.rows.count),
        sharers_(min(divide_up(problem.outs.rows, Tile.packs),
                     Index{processors} * threads * resident_teams / packs_),
                 max(threads / 2, 1)) {}

  bool has_few_parts() const {
    return problem_.ranges == nullptr && !problem_.covered.offsets &&
           problem_.outs.rows <= most_running_parts * sharers_.value();
  }

  Index teams() const { return divide_up(packs_, threads / sharers_); }
  double work() const { return double(packs_) * double(problem_.outs.rows + 2) * 4 * width; }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int thread = team.thread();
    const int packs = threads / sharers_;
    const int sharer = thread * sharers_.value() / threads;
    Index row = team.rank() * packs + (thread & (packs - 1));
    bool has_pack = row < packs_;
    const Index col = divmod(row, packs_of_row_) * width;
    const Offsets<4> offsets = problem_.rows[row];

    const Index range = problem_.ranges == nullptr ? 0 : row / problem_.rows_of_range;

    team.await_inputs();
    if constexpr (Many) has_pack = has_pack && problem_.covered.has(row);
    State state{};
    if (has_pack) gather(state, range, offsets, col, sharer);
    for (int distance = threads / 2; distance >= packs; distance /= 2) {
      if (thread >= distance && thread < 2 * distance) scratch.states[thread] = state;
      team.barrier();
      if (thread >= distance) continue;
      const State& other = scratch.states[thread + distance];
      state.merge(other.weights, other.sums, 1, scale_log2());
    }
    if (has_pack && sharer == 0) store(state, offsets, col);
  }

 private:
  QUERN_INLINE Real scale_log2() const { return scale_log2_of(static_cast<Real>(problem_.scale)); }

  QUERN_INLINE Weights weights_of(const Offsets<4>& offsets, Index part) const {
    const Index place = offsets[1] + part * problem_.lse_stride;
    const auto* const sums = static_cast<const Real*>(problem_.sums);
    return {static_cast<const Real*>(problem_.lses)[place], sums ? sums[place] : 1};
  }

  QUERN_INLINE void gather(State& state, Index group, const Offsets<4>& offsets, Index col,
                           int sharer) const {
    auto outs = problem_.outs.as<const Partial>(offsets[0]);
    Index first = 0;
    if (problem_.ranges != nullptr) {
      const PartRange range = problem_.ranges[group];
      first = range.first;
      outs.rows = range.last + 1;
    }
    const int step = sharers_.value();
    first += sharer;
    if (Many && outs.rows - first > most_running_parts * step) {
      return gather_many(state, outs, offsets, col, first);
    }
    for (; first < outs.rows; first += Tile.packs * step) {
      Weights weights[Tile.packs];
      Pack<Partial, width> values[Tile.packs];
      QUERN_UNROLL
      for (int n = 0; n < Tile.packs; ++n) {
        const Index part = first + n * step;
        values[n] = row_of<Backend, width>(outs, part).load(col);
        if (part < outs.rows) weights[n] = weights_of(offsets, part);
      }
      QUERN_UNROLL
      for (int n = 0; n < Tile.packs; ++n) {
        if (weights[n].max != -infinity<Real>)
          state.merge(weights[n], values[n], weights[n].sum, scale_log2());
      }
    }
  }

  QUERN_INLINE void gather_many(State& state, const Matrix<const Partial>& outs,
                                const Offsets<4>& offsets, Index col, Index first) const {
    const auto for_each_part = [&](const auto& visit) {
      QUERN_UNROLL_BY(1)
      for (Index part = first; part < outs.rows; part += sharers_.value()) {
        const Weights weights = weights_of(offsets, part);
        if (weights.max != -infinity<Real> && weights.sum != 0) visit(part, weights);
      }
    };
    for_each_part([&](Index /*part*/, const Weights& own) {
      state.weights.max = Backend::max(state.weights.max, own.max);
    });

    CompensatedSum<Real> total;
    CompensatedSum<Real> sums[width];
    for_each_part([&](Index part, const Weights& own) {
      const Real weight = state.weights.weight_of(own, scale_log2());
      const Pack<Partial, width> values = row_of<Backend, width>(outs, part).load(col);
      total.add(weight);
      QUERN_UNROLL
      for (int i = 0; i < width; ++i) sums[i].add(weight * Backend::widen(values[i]));
    });
    state.weights.sum = total.value();
    QUERN_UNROLL
    for (int i = 0; i < width; ++i) state.sums[i] = sums[i].value();
  }

  QUERN_INLINE void store(const State& state, const Offsets<4>& offsets, Index col) const {
    const Real factor = state.weights.normaliser();
    const Line<Backend, T, width> out(static_cast<T*>(problem_.out) + offsets[3],
                                      problem_.out_stride, problem_.outs.cols);
    out.store(col, narrow<Backend, T, width>([&](int i) { return state.sums[i] * factor; }));
    if (problem_.lse == nullptr || col != 0) return;
    static_cast<Real*>(problem_.lse)[offsets[2]] =
        state.weights.log_sum_exp(static_cast<Real>(problem_.scale));
  }

  MergeProblem problem_;
  Index packs_of_row_;
  Index packs_;
  PowerOfTwo sharers_;  ///< of one pack
};

}  // namespace quern::detail
