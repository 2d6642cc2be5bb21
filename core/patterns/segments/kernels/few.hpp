// A scatter of so few entries that they need no sort, as into a cache of keys and values. A team
// has some columns of one entry, and finds the others of the same row by votes. The first of those
// adds them all, in order.
#pragma once

#include <cstdint>

#include "core/base/tuning.hpp"
#include "core/patterns/segments/problem.hpp"

namespace quern::detail {

inline constexpr int few_entries = 64;

template <class Backend, class T, LineTile Tile>
class ScatterFew {
  using Real = RealOf<T>;
  static constexpr int lanes = Backend::subgroup_width;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;
  struct Scratch {};

  static bool holds(const Segments& problem) {
    return problem.entries.count <= few_entries && problem.columns.count < Index{1} << 31;
  }

  explicit ScatterFew(const Segments& problem)
      : problem_(problem), count_(static_cast<int>(problem.entries.count)), entries_(count_) {}

  Index teams() const { return count_ * divide_up(problem_.columns.count, threads * Tile.packs); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& /*scratch*/) const {
    auto block = static_cast<int>(team.rank());
    const int entry = entries_.divmod(block);
    const Index first = Index{block} * threads * Tile.packs + team.thread();
    Offsets<2> offsets[Tile.packs];
    const auto for_each_column = [&](const auto& visit) {
      QUERN_UNROLL
      for (int p = 0; p < Tile.packs; ++p) {
        if (first + p * threads < problem_.columns.count) visit(p);
      }
    };
    for_each_column([&](int p) { offsets[p] = problem_.columns[first + p * threads]; });
    const Index own_index = problem_.entries[entry][0];
    T* const table = static_cast<T*>(problem_.table);

    team.await_inputs();
    const Index row = problem_.indices[own_index];
    std::uint64_t same = 0;
    bool is_bad = false;
    QUERN_UNROLL
    for (int from = 0; from < few_entries; from += lanes) {
      const int other = from + team.thread() % lanes;
      const Index theirs = problem_.indices[problem_.entries[min(other, count_ - 1)][0]];
      same |= Backend::ballot(other < count_ && theirs == row) << from;
      is_bad |= !is_below(theirs, problem_.rows);
    }
    if (Backend::any(is_bad)) [[unlikely]] {
      QUERN_UNROLL_BY(1)
      for (Index spoilt = entry; spoilt < problem_.rows; spoilt += count_) {
        for_each_column([&](int p) {
          table[spoilt * problem_.row_stride + offsets[p][0]] = static_cast<T>(not_a_number<Real>);
        });
      }
      return;
    }
    if ((same & ((std::uint64_t{1} << entry) - 1)) != 0) return;

    T* const target = table + row * problem_.row_stride;
    T old[Tile.packs] = {};
    Real sums[Tile.packs] = {};
    for_each_column([&](int p) { old[p] = target[offsets[p][0]]; });
    QUERN_UNROLL_BY(1)
    for (int other = entry; other < count_ && same >> other != 0; ++other) {
      if ((same >> other & 1) == 0) continue;
      const T* const list = static_cast<const T*>(problem_.list) + problem_.entries[other][1];
      T terms[Tile.packs] = {};
      for_each_column([&](int p) { terms[p] = list[offsets[p][1]]; });
      QUERN_UNROLL
      for (int p = 0; p < Tile.packs; ++p) sums[p] += Backend::widen(terms[p]);
    }
    for_each_column([&](int p) {
      target[offsets[p][0]] =
          narrow<Backend, T, 1>([&](int /*n*/) { return Backend::widen(old[p]) + sums[p]; })[0];
    });
  }

 private:
  Segments problem_;
  int count_;
  Divisor entries_;
};

}  // namespace quern::detail
