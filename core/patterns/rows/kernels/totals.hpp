// Sums across rows, in a fixed order. A limited number of teams take all the rows in rounds, and
// each adds its rows' terms to a block of partial totals of its own, which stays in the cache, or
// in registers until the end. A second launch adds up the blocks, with compensation.
#pragma once

#include <type_traits>

#include "core/base/team.hpp"
#include "core/math/compensated_sum.hpp"
#include "core/patterns/rows/problem.hpp"
#include "core/tile/line.hpp"
#include "core/tile/reduce.hpp"

namespace quern::detail {

template <class Kernel>
concept HoldsTotals = Kernel::holds_totals;

/// Does the work of all of a row kernel's teams with fewer.
template <class Kernel, class Real>
class InRounds {
  template <class Team>
  struct Stand : Team {
    QUERN_INLINE Index rank() const { return acting; }
    QUERN_INLINE static void await_inputs() {}
    /// Or all that follows from it would stay in registers from round to round.
    QUERN_INLINE int thread() const {
      return HoldsTotals<Kernel> ? Team::thread() : Team::thread_afresh();
    }

    Index acting;
  };

 public:
  static constexpr int threads = Kernel::threads;
  static constexpr int resident_teams = HoldsTotals<Kernel> ? Kernel::resident_teams : 1;
  using Scratch = typename Kernel::Scratch;

  InRounds(const Kernel& kernel, const PartialTotals& partial)
      : kernel_(kernel), partial_(partial), ranks_(kernel.teams()), threads_(shape().threads) {}

  Index teams() const { return partial_.workers; }
  TeamShape shape() const { return shape_of(kernel_); }
  double work() const { return 2 * kernel_.work(); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    if constexpr (HoldsTotals<Kernel>) {
      typename Kernel::HeldTotals held;
      kernel_.look_ahead(team, team.rank(), held, true);
      for_each_round(team, [&](const Stand<Team>& stand) {
        const auto ahead = [&](int rounds) {
          return min(stand.rank() + rounds * partial_.workers, ranks_ - 1);
        };
        kernel_.prefetch(team, ahead(2));
        kernel_.take_round(stand, scratch, ahead(1), held);
      });
      kernel_.hand_in(team, held);
    } else {
      Real* const own = static_cast<Real*>(partial_.data) + team.rank() * partial_.worker_stride;
      for (Index i = team.thread(); i < partial_.worker_stride; i += threads_) own[i] = 0;
      for_each_round(team, [&](const Stand<Team>& stand) { kernel_(stand, scratch); });
    }
  }

 private:
  template <class Team, class Visit>
  QUERN_INLINE void for_each_round(const Team& team, const Visit& visit) const {
    QUERN_UNROLL_BY(1)
    for (Index rank = team.rank(); rank < ranks_; rank += partial_.workers) {
      if (!std::is_empty_v<Scratch> || !HoldsTotals<Kernel>) team.barrier();
      visit(Stand<Team>{team, rank});
    }
  }

  Kernel kernel_;
  PartialTotals partial_;
  Index ranks_;
  int threads_;
};

/// A team owns a few positions of one total, and its threads share the blocks.
template <class Backend, class T, int Totals, int Threads>
class AddUpTotals {
  using Real = RealOf<T>;
  static constexpr int lanes = Backend::subgroup_width;
  static constexpr int positions = min(lanes, 8);
  static constexpr int members = Threads / positions;
  static constexpr int at_once = 16;

 public:
  static constexpr int threads = Threads;
  static constexpr int resident_teams = 1;
  struct Scratch {
    Real sums[threads];
  };

  template <class Problem>
  explicit AddUpTotals(const Problem& problem)
      : partial_(problem.partial), rows_(problem.partial.rows), length_(problem.along.extent) {
    for (int i = 0; i < Totals; ++i) totals_[i] = problem.total[i];
  }

  Index teams() const { return divide_up(length_, positions) * Totals; }
  double work() const { return double(partial_.workers) * double(partial_.worker_stride); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int thread = team.thread();
    Index rank = team.rank();
    const Index total = divmod(rank, Totals);
    if (totals_[total].data == nullptr) return;
    const Index position = rank * positions + thread % positions;
    const Index blocks = position < length_ ? partial_.workers * partial_.rows : 0;

    CompensatedSum<Real> sum;
    const Real* const partial = static_cast<const Real*>(partial_.data) +
                                total * partial_.total_stride + position * partial_.position_stride;
    QUERN_UNROLL_BY(1)
    for (int first = thread / positions; first < blocks; first += at_once * members) {
      Real terms[at_once];
      QUERN_UNROLL
      for (int n = 0; n < at_once; ++n) {
        int worker = first + n * members;
        const int row = rows_.divmod(worker);
        terms[n] = first + n * members < blocks
                       ? partial[worker * partial_.worker_stride + row * partial_.row_stride]
                       : 0;
      }
      QUERN_UNROLL
      for (const Real term : terms) sum.add(term);
    }
    scratch.sums[thread] = reduce_lanes<Backend>(sum.value(), Add{}, lanes / positions, positions);
    team.barrier();
    if (thread >= positions || position >= length_) return;

    sum = {};
    for (int other = thread; other < threads; other += lanes) sum.add(scratch.sums[other]);
    const Total& target = totals_[total];
    if (sizeof(T) == 2 && target.type == ElementType::float32) {
      static_cast<Real*>(target.data)[position * target.stride] = sum.value();
    } else {
      static_cast<T*>(target.data)[position * target.stride] =
          narrow<Backend, T, 1>([&](int /*i*/) { return sum.value(); })[0];
    }
  }

 private:
  Total totals_[Totals];
  PartialTotals partial_;
  Divisor rows_;
  Index length_;
};

}  // namespace quern::detail
