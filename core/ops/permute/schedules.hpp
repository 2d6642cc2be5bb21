#pragma once

#include <limits>
#include <type_traits>

#include "core/ops/permute/box_plan.hpp"
#include "core/ops/permute/kernels/transpose.hpp"
#include "core/ops/permute/problem.hpp"
#include "core/ops/permute/run_plan.hpp"
#include "core/patterns/map/schedules.hpp"
#include "core/runtime/dispatch.hpp"

namespace quern::detail {

struct PlainCopy : Map<1, 1> {
  static constexpr bool is_bitwise = true;

  template <class Math, class V>
  struct Formula {
    explicit Formula(const PlainCopy& /*problem*/) {}

    QUERN_INLINE static bool reads(int tensor) { return tensor == 0; }
    template <class Each>
    QUERN_INLINE void operator()(const Each& each) const {
      each([&](const auto& x, auto& y) { y = x; });
    }
  };
};

/// The share of square tiles that the planes fill.
inline double fill_of(const Planes& planes, int edge) {
  const auto share = [&](Index extent) {
    return static_cast<double>(extent) / static_cast<double>(divide_up(extent, edge) * edge);
  };
  return share(planes.along.extent) * share(planes.across.extent);
}

template <class Backend, class T, class Space>
class PermuteLauncher {
  using Tuning = typename Backend::template Tuning<T>;

 public:
  PermuteLauncher(const Space& exec, const PermuteProblem& lines)
      : exec_(exec), lines_(lines), planes_(planes_of(lines)) {}

  void launch_best() const {
    const bool transposes = packed_across(planes_);
    const bool has_short_lines =
        lines_.starts.rank > 1 && lines_.along.extent * Index{sizeof(T)} < 64;
    // A gather's lanes read few cache lines only where the output's lines are very short.
    const double elements = lines_.elements();
    const bool gathers =
        Backend::subgroup_width > 1 && lines_.along.extent <= 8 && elements <= 0x1p21;
    const bool exchanges = (transposes || has_short_lines) && !gathers;

    const bool is_small = elements <= (sizeof(T) == 2 ? 0x1p21 : 0x1p18);
    const double fill = fill_of(planes_, Tuning::transpose.back().edge);
    if (in_tiles(exchanges && transposes && !is_small && fill > 0.6)) return;
    const BoxPlanner<Tuning::box> plan(lines_);
    if (in_runs(exchanges && (is_small || plan.fill() < (sizeof(T) == 2 ? 0.9 : 0.7)))) return;
    if (in_tiles(exchanges && transposes && fill > 0.4) || in_boxes(plan, exchanges)) return;
    schedule<Backend, T>(exec_, PlainCopy{Map<1, 1>{.label = lines_.label,
                                                    .type = lines_.type,
                                                    .types = {lines_.type, lines_.type},
                                                    .data = {const_cast<void*>(lines_.x), lines_.y},
                                                    .along = lines_.along,
                                                    .starts = lines_.starts}});
  }

 private:
  // Each launches its schedule if that holds the lines and is preferred, and says whether it did.

  bool in_tiles(bool preferred) const {
    const bool are_packed = lines_are_packed(planes_, 0, &Planes::across) &&
                            lines_are_packed(planes_, 1, &Planes::along);
    if (!are_packed || !take_schedule("packed_tiles", preferred)) return false;
    const auto is_filled = [&](TransposeTile tile) { return fill_of(planes_, tile.edge) > 0.75; };
    with_first_fit(Tuning::transpose, is_filled, [&]<std::size_t Entry>() {
      launch<Backend>(exec_, lines_.label.or_else("packed_tiles"),
                      TiledTranspose<Backend, T, Tuning::transpose[Entry]>(planes_));
    });
    return true;
  }

  bool in_runs([[maybe_unused]] bool preferred) const {
    if constexpr (requires { Tuning::runs; }) {
      using Kernel = RunPermute<Backend, T, Tuning::runs>;
      if (!take_schedule("runs", preferred)) return false;
      const auto boxes = plan_runs(lines_, Kernel::batch, Kernel::threads / Backend::subgroup_width,
                                   Backend::processors(exec_));
      if (boxes) launch<Backend>(exec_, lines_.label.or_else("runs"), Kernel(*boxes));
      return boxes.has_value();
    } else {
      return false;
    }
  }

  bool in_boxes(const BoxPlanner<Tuning::box>& plan, bool preferred) const {
    if (!take_schedule("boxes", preferred) || plan.count() > std::numeric_limits<int>::max())
      return false;
    const auto run = [&]<class Offset>() {
      using Kernel = BoxPermute<Backend, T, Tuning::box, Offset>;
      launch<Backend>(exec_, lines_.label.or_else("boxes"),
                      Kernel(plan.template boxes<Offset>(), footprint_of(lines_)));
    };
    plan.is_compact() ? run.template operator()<unsigned>() : run.template operator()<Index>();
    return true;
  }

  const Space& exec_;
  const PermuteProblem& lines_;
  Planes planes_;
};

template <class Backend, class Element, class Space>
void schedule(const Space& exec, const PermuteProblem& lines) {
  using T = std::conditional_t<sizeof(Element) == 2, bfloat16, Element>;  // only the bits move
  PermuteLauncher<Backend, T, Space>(exec, lines).launch_best();
}

}  // namespace quern::detail
