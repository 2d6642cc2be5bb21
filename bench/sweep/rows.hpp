// Candidates for an operation that reduces rows, among the kernels that are not general.
#pragma once

#include <array>
#include <functional>

#include "bench/sweep/candidates.hpp"
#include "core/patterns/rows/launcher.hpp"

namespace quern::bench {

template <class T, class Problem>
class RowCandidates {
  using Fit = detail::Fit;
  using Direction = detail::Direction;
  using LineTile = detail::LineTile;
  using RowTile = detail::RowTile;
  using Launcher = detail::RowLauncher<Backend, T, Problem, Space>;
  using Tiles = typename Problem::template Tiles<Backend::Tuning<T>>;
  static constexpr int width = detail::pack_width<T>;

  template <RowTile Tile>
  static constexpr std::array alone{Tile};

 public:
  using Describe = std::function<Problem(const Tensors&)>;

  RowCandidates(const Tensors& tensors, const Describe& describe)
      : describe_(describe), rows_(describe(tensors)) {}

  Candidates all() {
    if (lie_side_by_side(rows_)) {
      if (!fits_across(rows_, width)) return {};
      add_streams<Fit::whole, Direction::across, LineTile{128, 4, 4}, LineTile{256, 4, 2},
                  LineTile{256, 2, 3}, LineTile{512, 4, 1}>({64, 128, 256});
      return found_;
    }
    const Fit fit = fit_along(rows_, width);
    if (fit == Fit::general) return {};
    if (fit == Fit::whole) {
      add_short_rows<1, 2, 4, 8, 16, 32>();
      add_registers<Fit::whole, RowTile{8, 2, 128, 8, 2}, RowTile{8, 4, 128, 8},
                    RowTile{32, 3, 128, 8}, RowTile{32, 6, 128, 4}, RowTile{1024, 1, 1024, 2},
                    RowTile{512, 3, 512, 2}>();
      add_long_rows<Fit::whole>();
    } else {
      add_long_rows<Fit::ragged>();
      add_spans<LineTile{128, 8, 6}, LineTile{256, 8, 3}, LineTile{64, 8, 12}>();
    }
    if (packs() >= 1024) {
      add_streams<Fit::ragged, Direction::along, LineTile{128, 4, 6}, LineTile{256, 4, 3},
                  LineTile{256, 2, 5}, LineTile{512, 4, 2}>({128});
    }
    return found_;
  }

 private:
  Index packs() const { return rows_.along.extent / width; }

  template <class Run>
  void add(const std::string& name, const Run& run) {
    found_.push_back({name, [run, describe = describe_](const Tensors& t) {
                        run(Launcher{Space(), describe(t)});
                      }});
  }

  template <int... Lanes>
  void add_short_rows() {
    (add_registers<Fit::whole, RowTile{Lanes, 1, 256, 8}, RowTile{Lanes, 1, 128, 12, 2},
                   RowTile{Lanes, 1, 128, 8, 4}>(),
     ...);
  }

  template <Fit Assumed>
  void add_long_rows() {
    constexpr int tight = sizeof(T) == 4 ? 12 : 10;
    add_registers<Assumed, RowTile{16, 2, 128, 10}, RowTile{16, 4, 128, 8}, RowTile{32, 2, 128, 10},
                  RowTile{32, 4, 128, 8}, RowTile{32, 4, 128, tight}, RowTile{512, 2, 512, 3},
                  RowTile{256, 4, 256, tight / 2}, RowTile{512, 4, 512, 2},
                  RowTile{512, 8, 512, sizeof(T) == 2 ? 1 : 2}>();
  }

  /// Those that hold the rows and are at least half full.
  template <Fit Assumed, RowTile... Tile>
  void add_registers() {
    const auto consider = [&]<RowTile One>() {
      const Index least = One.group == One.threads ? Backend::subgroup_width : One.group;
      if (packs() > One.longest() || 2 * packs() < least * One.packs) return;
      add(entry("RowTile", One.group, One.packs, One.threads, One.resident_teams, One.rows),
          [](const Launcher& on) { on.template in_registers<Assumed, width, alone<One>>(); });
    };
    (consider.template operator()<Tile>(), ...);
  }

  template <LineTile... Span>
  void add_spans() {
    if (rows_.along.extent > Tiles::spans_up_to) return;
    const auto consider = [&]<LineTile One>() {
      add(std::string("span").append(entry_of(One)), [](const Launcher& on) {
        on.template in_spans<Fit::whole, One, Tiles::spans, Tiles::spans_up_to>();
      });
    };
    (consider.template operator()<Span>(), ...);
  }

  template <Fit Assumed, Direction PackDirection, LineTile... Team>
  void add_streams(std::initializer_list<int> strips) {
    const auto consider = [&]<LineTile One>(int kilobytes, int strip_bytes, bool staged) {
      const detail::StreamTile tile{One, kilobytes << 10, One.packs, strip_bytes};
      add(entry(staged ? "StreamTile" : "unstaged StreamTile", entry_of(One),
                std::to_string(kilobytes).append(" << 10"), tile.fewest_steps, strip_bytes),
          [=](const Launcher& on) {
            on.template streamed<Assumed, PackDirection, width, One>(tile, staged);
          });
    };
    for (const int strip_bytes : strips) {
      for (const int kilobytes : {18, 36, 54, 72}) {
        (consider.template operator()<Team>(kilobytes, strip_bytes, true), ...);
      }
      (consider.template operator()<Team>(72, strip_bytes, false), ...);
    }
  }

  Describe describe_;
  Problem rows_;
  Candidates found_;
};

}  // namespace quern::bench
