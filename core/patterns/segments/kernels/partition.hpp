// A stable partition by one digit, which is one pass of a radix sort. A team owns a tile of the
// items. One launch counts each tile's digits, and a second turns the counts into places. The third
// orders a tile in scratch, so that it leaves in runs, beside those of the tiles that run with it.
//
// A `Source` has `Item`, `digit_of(item)`, `with_reader(use)`, which calls `use(item_at)`, and
// `prefetch(n, touch)`, which may call `touch` with an item's addresses. Only integers are added
// atomically, and no result depends on the order of that.
#pragma once

#include "core/base/tuning.hpp"
#include "core/tile/peers.hpp"
#include "core/tile/scan.hpp"

namespace quern::detail {

inline constexpr int digit_bits = 9;
inline constexpr int most_digits = 1 << digit_bits;

struct Partition {
  static constexpr int pitch = most_digits + 8;  ///< spreads a digit over the cache's sets

  static Index bytes_for(Index tiles) { return (tiles + 1) * pitch * Index{sizeof(int)}; }

  /// A tile's own, and then that of the tiles before it.
  QUERN_INLINE int& count(int tile, int digit) const { return counts[tile * pitch + digit]; }

  int items;
  int digits;
  int tiles;
  int* totals;  ///< of each digit
  int* counts;
};

template <class Backend, class Source, LineTile Tile>
class CountDigits {
 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;

  struct Scratch {
    int counts[most_digits];
  };

  CountDigits(const Source& source, const Partition& plan) : plan_(plan), source_(source) {}

  Index teams() const { return plan_.tiles; }
  double work() const { return 2.0 * plan_.items; }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int thread = team.thread();
    const auto rank = static_cast<int>(team.rank());
    const int first = rank * threads * Tile.packs + thread;
    int digits[Tile.packs];
    source_.with_reader([&](const auto& item_at) {
      QUERN_UNROLL
      for (int p = 0; p < Tile.packs; ++p)
        digits[p] = source_.digit_of(item_at(min(first + p * threads, plan_.items - 1)));
    });
    for (int digit = thread; digit < plan_.digits; digit += threads) scratch.counts[digit] = 0;
    team.barrier();
    QUERN_UNROLL
    for (int p = 0; p < Tile.packs; ++p) {
      if (first + p * threads < plan_.items) Backend::fetch_add(&scratch.counts[digits[p]], 1);
    }
    team.barrier();
    for (int digit = thread; digit < plan_.digits; digit += threads)
      plan_.count(rank, digit) = scratch.counts[digit];
  }

 private:
  Partition plan_;
  Source source_;
};

/// A team has a few digits, and a thread one of them in a stretch of the tiles.
template <int Threads>
class ScanCounts {
  static constexpr int width = min(8, Threads);
  static constexpr int stretches = Threads / width;

 public:
  static constexpr int threads = Threads;
  static constexpr int resident_teams = 1;

  struct Scratch {
    int sums[stretches][width];
  };

  explicit ScanCounts(const Partition& plan) : plan_(plan) {}

  Index teams() const { return divide_up(plan_.digits, width); }
  double work() const { return plan_.digits * plan_.tiles; }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    constexpr int batch = 16;
    const int member = team.thread() % width;
    const int stretch = team.thread() / width;
    const int digit = static_cast<int>(team.rank()) * width + member;
    const auto length = static_cast<int>(divide_up(plan_.tiles, stretches));
    const int end = digit < plan_.digits ? min((stretch + 1) * length, plan_.tiles) : 0;
    int sum = 0;
    const auto add_stretch = [&](bool keeps) {
      QUERN_UNROLL_BY(1)
      for (int first = stretch * length; first < end; first += batch) {
        int counts[batch];
        QUERN_UNROLL
        for (int i = 0; i < batch; ++i) counts[i] = plan_.count(min(first + i, end - 1), digit);
        QUERN_UNROLL
        for (int i = 0; i < batch; ++i) {
          if (first + i >= end) break;
          if (keeps) plan_.count(first + i, digit) = sum;
          sum += counts[i];
        }
      }
    };
    add_stretch(false);
    scratch.sums[stretch][member] = sum;
    team.barrier();
    sum = 0;
    for (int earlier = 0; earlier < stretch; ++earlier) sum += scratch.sums[earlier][member];
    add_stretch(true);
    if (stretch == stretches - 1) plan_.totals[digit] = sum;
  }

 private:
  Partition plan_;
};

template <class Backend, class Source, LineTile Tile>
class MoveItems {
  using Item = typename Source::Item;
  static constexpr int lanes = Backend::subgroup_width;
  static constexpr int subgroups = Tile.threads / lanes;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr int tile = threads * Tile.packs;

  struct Scratch {
    Item items[tile];
    int counts[subgroups][most_digits];  ///< a subgroup's own, and then those of the ones before
    int begins[most_digits];             ///< in `items`
    int places[most_digits];             ///< from there to the target
    int totals[subgroups];
  };

  /// A single tile needs no earlier launch. Each team asks the cache for the tile so far `ahead`,
  /// or memory would idle while it orders its own.
  MoveItems(const Source& source, const Partition& plan, Item* target, int ahead)
      : plan_(plan), target_(target), ahead_(ahead), source_(source) {}

  Index teams() const { return plan_.tiles; }
  double work() const { return 8.0 * plan_.items; }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int first = static_cast<int>(team.rank()) * tile;
    const int count = min(plan_.items - first, tile);
    const int lane = team.thread() % lanes;
    const int own = (team.thread() - lane) * Tile.packs + lane;
    Item items[Tile.packs];
    source_.with_reader([&](const auto& item_at) {
      QUERN_UNROLL
      for (int p = 0; p < Tile.packs; ++p)
        items[p] = item_at(first + min(own + p * lanes, count - 1));
    });
    if (team.rank() + ahead_ < plan_.tiles - 1) {
      QUERN_UNROLL_BY(1)
      for (int n = 4 * team.thread(); n < tile; n += 4 * threads)
        source_.prefetch(first + ahead_ * tile + n, [](const void* at) { Backend::prefetch(at); });
    }
    find_places(team, scratch);
    order(team, scratch, items, [&](int p) { return own + p * lanes < count; });
    QUERN_UNROLL_BY(4)
    for (int i = team.thread(); i < count; i += threads) {
      const Item item = scratch.items[i];
      target_[scratch.places[source_.digit_of(item)] + i] = item;
    }
  }

 private:
  template <class Team, class Visit>
  QUERN_INLINE void for_each_digit(const Team& team, const Visit& visit) const {
    QUERN_UNROLL_BY(1)
    for (int digit = team.thread(); digit < plan_.digits; digit += threads) visit(digit);
  }

  template <class Team>
  QUERN_INLINE void find_places(const Team& team, Scratch& scratch) const {
    const bool is_alone = plan_.tiles == 1;
    for_each_digit(team, [&](int digit) {
      scratch.places[digit] = is_alone ? 0 : plan_.totals[digit];
      scratch.begins[digit] = is_alone ? 0 : plan_.count(static_cast<int>(team.rank()), digit);
      QUERN_UNROLL
      for (auto& of_subgroup : scratch.counts) of_subgroup[digit] = 0;
    });
    scan_in_team<Backend>(team, scratch.places, plan_.digits, scratch.totals);
  }

  template <class Team, class Has>
  QUERN_INLINE void order(const Team& team, Scratch& scratch, const Item* items,
                          const Has& has) const {
    int* const counts = scratch.counts[team.thread() / lanes];
    int ranks[Tile.packs];
    QUERN_UNROLL
    for (int p = 0; p < Tile.packs; ++p) {
      const int digit = has(p) ? source_.digit_of(items[p]) : -1;
      const int earlier = digit < 0 ? 0 : counts[digit];
      Backend::subgroup_barrier();
      const bool is_repeat = digit >= 0 && Backend::fetch_add(&counts[digit], 1) > earlier;
      Backend::subgroup_barrier();
      ranks[p] = earlier + Peers<Backend>(digit, is_repeat, team.thread() % lanes).before();
    }
    team.barrier();

    for_each_digit(team, [&](int digit) {
      int total = 0;
      QUERN_UNROLL
      for (auto& of_subgroup : scratch.counts) {
        const int more = of_subgroup[digit];
        of_subgroup[digit] = total;
        total += more;
      }
      scratch.places[digit] += scratch.begins[digit];
      scratch.begins[digit] = total;
      if (plan_.tiles == 1) plan_.totals[digit] = total;
    });
    scan_in_team<Backend>(team, scratch.begins, plan_.digits, scratch.totals);
    if (plan_.tiles > 1)
      for_each_digit(team, [&](int digit) { scratch.places[digit] -= scratch.begins[digit]; });
    QUERN_UNROLL
    for (int p = 0; p < Tile.packs; ++p) {
      const int digit = source_.digit_of(items[p]);
      if (has(p)) scratch.items[scratch.begins[digit] + counts[digit] + ranks[p]] = items[p];
    }
    team.barrier();
  }

  Partition plan_;
  Item* target_;
  int ahead_;
  Source source_;
};

}  // namespace quern::detail
