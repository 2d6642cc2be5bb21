// The second launch of split-K. A thread adds up one pack of the output over the parts, in their
// order and with compensation. Where the packs are too few to occupy the device, some lanes take
// turns with a pack's parts, and then add up with each other. Each partial sum is read once.
#pragma once

#include "core/base/tuning.hpp"
#include "core/math/compensated_sum.hpp"
#include "core/ops/matmul/epilogue.hpp"
#include "core/tile/reduce.hpp"

namespace quern::detail {

template <class Backend, class T, LineTile Tile>
class AddParts {
  using Real = RealOf<T>;
  static constexpr int width = pack_width<Real>;
  static constexpr int lanes = Backend::subgroup_width;
  static constexpr int in_flight = 8;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = max(Tile.resident_teams / 2, 1);
  static constexpr bool starts_early = true;
  struct Scratch {};

  /// The output of `partial` is `[batch, part, row, col]`, in whole packs.
  AddParts(const MatmulProblem& problem, const MatmulProblem& partial, int processors)
      : problem_(problem),
        sums_(partial.c.as<const Real>(0)),
        parts_(partial.parts),
        packs_of_row_(divide_up(problem.c.cols, width)),
        packs_(problem.batches.count * problem.c.rows * packs_of_row_),
        sharers_(min(divide_up(parts_.count, in_flight), Index{processors} * threads / packs_),
                 lanes),
        abreast_(lanes / sharers_, lanes) {}

  Index teams() const { return divide_up(packs_ * sharers_.value(), threads * Tile.packs); }
  double work() const { return double(packs_) * double(parts_.count + 16); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& /*scratch*/) const {
    const int lane = team.thread() % lanes;
    const int sharer = lane / abreast_;
    QUERN_UNROLL_BY(1)
    for (int turn = 0; turn < Tile.packs; ++turn) {
      const Index subgroup =
          (team.rank() * Tile.packs + turn) * (threads / lanes) + team.thread() / lanes;
      if (subgroup * abreast_.value() >= packs_) return;
      const Index pack = subgroup * abreast_.value() + lane % abreast_;
      Index batch = min(pack, packs_ - 1);
      const Index col = divmod(batch, packs_of_row_) * width;
      const Index row = divmod(batch, problem_.c.rows);
      const auto offsets = problem_.batches[batch];
      team.await_inputs();
      SumRun<Backend, Real, width> run{
          total_of(sums_.from(row, col).data + batch * parts_.count * parts_.stride, sharer)};
      if (sharer == 0 && pack < packs_)
        Epilogue<Backend, T>(problem_, offsets).finish(run, row, col);
    }
  }

 private:
  QUERN_INLINE Pack<Real, width> total_of(const Real* first, int sharer) const {
    const auto count = static_cast<int>(parts_.count);
    CompensatedSum<Real> totals[width];
    QUERN_UNROLL_BY(1)
    for (int part = sharer; part < count; part += in_flight * sharers_.value()) {
      Pack<Real, width> terms[in_flight];
      QUERN_UNROLL
      for (int n = 0; n < in_flight; ++n) {
        const int own = part + n * sharers_.value();
        if (own < count) terms[n] = Backend::template load<width>(first + own * parts_.stride);
      }
      QUERN_UNROLL
      for (int n = 0; n < in_flight; ++n) {
        if (part + n * sharers_.value() >= count) break;
        QUERN_UNROLL
        for (int j = 0; j < width; ++j) totals[j].add(terms[n][j]);
      }
    }
    return Pack<Real, width>::generate([&](int j) {
      return reduce_lanes<Backend>(totals[j].value(), Add{}, sharers_.value(), abreast_.value());
    });
  }

  MatmulProblem problem_;
  Matrix<const Real> sums_;
  DepthParts parts_;
  Index packs_of_row_;
  Index packs_;
  PowerOfTwo sharers_;  ///< of one pack
  PowerOfTwo abreast_;  ///< packs of a subgroup
};

}  // namespace quern::detail
