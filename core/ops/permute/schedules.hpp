#pragma once

#include <limits>
#include <type_traits>

#include "core/ops/permute/box_plan.hpp"
#include "core/ops/permute/kernels/transpose.hpp"
#include "core/ops/permute/problem.hpp"
#include "core/patterns/map/schedules.hpp"
#include "core/runtime/dispatch.hpp"

namespace quern::detail {

struct PlainCopy : Map<1, 1> {
  static constexpr bool is_bitwise = true;

  template <class Math, class V>
  struct Formula {
    explicit Formula(const PlainCopy& /*problem*/) {}

    QUERN_INLINE static bool reads(int tensor) { return tensor == 0; }
    template <class Elements>
    QUERN_INLINE void operator()(const Elements& x, Elements& y) const {
      y = x;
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

template <class Backend, class Element, class Space>
void schedule(const Space& exec, const PermuteProblem& lines) {
  using T = std::conditional_t<sizeof(Element) == 2, bfloat16, Element>;  // only the bits move
  using Tuning = typename Backend::template Tuning<T>;
  const Planes planes = planes_of(lines);
  const bool transposes = packed_across(planes);

  const bool packed =
      lines_are_packed(planes, 0, &Planes::across) && lines_are_packed(planes, 1, &Planes::along);
  const bool fills_tiles = fill_of(planes, Tuning::transpose.back().edge) > 0.4;
  if (packed && take_schedule("packed_tiles", transposes && fills_tiles)) {
    const auto is_filled = [&](TransposeTile tile) { return fill_of(planes, tile.edge) > 0.75; };
    return with_first_fit(Tuning::transpose, is_filled, [&]<std::size_t Entry>() {
      launch<Backend>(exec, lines.label.or_else("packed_tiles"),
                      TiledTranspose<Backend, T, Tuning::transpose[Entry]>(planes));
    });
  }

  const bool short_lines = lines.starts.rank > 1 && lines.along.extent * Index{sizeof(T)} < 64;
  if (take_schedule("boxes", transposes || short_lines)) {
    const BoxPlanner<Tuning::box> plan(lines);
    const auto run = [&]<class Offset>() {
      launch<Backend>(exec, lines.label.or_else("boxes"),
                      BoxPermute<Backend, T, Tuning::box, Offset>(plan.template boxes<Offset>()));
    };
    if (plan.count() <= std::numeric_limits<int>::max()) {
      return plan.is_compact() ? run.template operator()<unsigned>()
                               : run.template operator()<Index>();
    }
  }
  schedule<Backend, T>(exec, PlainCopy{Map<1, 1>{.label = lines.label,
                                                 .type = lines.type,
                                                 .types = {lines.type, lines.type},
                                                 .data = {const_cast<void*>(lines.x), lines.y},
                                                 .along = lines.along,
                                                 .starts = lines.starts}});
}

}  // namespace quern::detail
