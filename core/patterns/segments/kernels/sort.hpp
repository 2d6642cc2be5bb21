// One pass of a stable radix sort, with no atomics. A subgroup owns a stretch of the keys, and in
// scratch a count for each digit. A first launch leaves each team's counts in the workspace. In the
// second, a team works out from those where its keys of each digit begin, and moves them there. The
// lanes that have one digit find each other by votes.
#pragma once

#include <Kokkos_Core.hpp>

#include "core/base/tuning.hpp"
#include "core/patterns/segments/keys.hpp"

namespace quern::detail {

inline constexpr int digit_bits = 8;

struct SortPass {
  EntrySlab slab;
  Digits digits;
  int teams;
  int* counts;  ///< of each digit, for each team
  int number = 0;
  const Key* from = nullptr;  ///< the first pass makes its keys from the indices
  Key* to = nullptr;          ///< null for the launch that only counts
};

template <class Backend, LineTile Tile>
class RadixPass {
  static constexpr int lanes = Backend::subgroup_width;
  static constexpr int subgroups = Tile.threads / lanes;
  static constexpr int digits = 1 << digit_bits;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;

  struct Scratch {
    int counts[subgroups][digits];
    int totals[digits];
    int earlier[digits];  ///< in the teams before this one
  };

  RadixPass(const Segments& problem, const SortPass& pass)
      : pass_(pass),
        stretch_(static_cast<int>(divide_up(pass.slab.count, pass.teams * threads)) * lanes),
        problem_(problem) {}

  Index teams() const { return pass_.teams; }
  double work() const { return 8.0 * pass_.slab.count; }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int thread = team.thread();
    const auto rank = static_cast<int>(team.rank());
    for (int digit = thread % lanes; digit < digits; digit += lanes)
      scratch.counts[thread / lanes][digit] = 0;
    team.barrier();
    tally(team, scratch, nullptr);

    for (int digit = thread; digit < digits; digit += threads) {
      int total = 0;
      for (auto& counts : scratch.counts) {
        const int count = counts[digit];
        counts[digit] = total;
        total += count;
      }
      if (pass_.to == nullptr) {
        pass_.counts[rank * digits + digit] = total;
        continue;
      }
      int earlier = 0;
      QUERN_UNROLL_BY(16)
      for (int other = 0; other < (pass_.teams > 1 ? pass_.teams : 0); ++other) {
        const int count = pass_.counts[other * digits + digit];
        earlier += other < rank ? count : 0;
        total += other == rank ? 0 : count;
      }
      scratch.totals[digit] = total;
      scratch.earlier[digit] = earlier;
    }
    if (pass_.to == nullptr) return;
    team.barrier();

    for (int digit = thread; digit < digits; digit += threads) {
      int begin = scratch.earlier[digit];
      for (int lower = 0; lower < digit; ++lower) begin += scratch.totals[lower];
      for (auto& counts : scratch.counts) counts[digit] += begin;
    }
    team.barrier();
    tally(team, scratch, pass_.to);
  }

 private:
  /// Counts the subgroup's keys in order. Unless `to` is null, each goes to the place of its count.
  template <class Team>
  QUERN_INLINE void tally(const Team& team, Scratch& scratch, Key* to) const {
    const int lane = team.thread() % lanes;
    const int subgroup = team.thread() / lanes;
    const int begin = (static_cast<int>(team.rank()) * subgroups + subgroup) * stretch_;
    const int end = min(begin + stretch_, pass_.slab.count);
    QUERN_UNROLL_BY(1)
    for (int first = begin + lane; first < begin + stretch_; first += Tile.packs * lanes) {
      Key keys[Tile.packs];
      QUERN_UNROLL
      for (int p = 0; p < Tile.packs; ++p)
        keys[p] = first + p * lanes < end ? key_at(first + p * lanes) : 0;
      QUERN_UNROLL
      for (int p = 0; p < Tile.packs; ++p) {
        const bool is_real = first + p * lanes < end;
        const int place =
            claim(pass_.digits.of(keys[p], pass_.number), is_real, lane, scratch.counts[subgroup]);
        if (is_real && to != nullptr) to[place] = keys[p];
        team.barrier();
      }
    }
  }

  QUERN_INLINE Key key_at(int place) const {
    return pass_.from == nullptr ? pass_.slab.key_of(problem_, place) : pass_.from[place];
  }

  /// Returns how many keys with a lane's digit came before its own.
  QUERN_INLINE int claim(int digit, bool is_real, int lane, int* counts) const {
    using Kokkos::Experimental::popcount_builtin;
    std::uint64_t peers = Backend::ballot(is_real);
    for (int bit = 0; bit < pass_.digits.bits; ++bit) {
      const bool is_set = (digit >> bit & 1) != 0;
      const std::uint64_t set = Backend::ballot(is_set);
      peers &= is_set ? set : ~set;
    }
    const int leader = is_real ? popcount_builtin((peers & -peers) - 1) : lane;
    int before = 0;
    if (is_real && lane == leader) {
      before = counts[digit];
      counts[digit] = before + popcount_builtin(peers);
    }
    return Backend::shuffle(before, leader) +
           popcount_builtin(peers & ((std::uint64_t{1} << lane) - 1));
  }

  SortPass pass_;
  int stretch_;
  Segments problem_;
};

}  // namespace quern::detail
