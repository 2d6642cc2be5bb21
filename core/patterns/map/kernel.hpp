// A map. Each thread has all its packs in flight before it uses the first. There is no scratch, and
// each byte moves once.
#pragma once

#include <type_traits>
#include <utility>

#include "core/base/tuning.hpp"
#include "core/patterns/map/any_pack.hpp"
#include "core/patterns/map/walks.hpp"

namespace quern::detail {

/// Unless it is `Mixed`, all tensors hold `T`.
template <class Backend, class T, class Problem, class Walk, bool Mixed = false>
class Elementwise {
  static constexpr int width = Walk::width;
  static constexpr LineTile tile = Walk::tile;
  using Own = typename Walk::Own;
  using Real = RealOf<T>;
  using Any = AnyPack<Backend, Real, width>;
  using Loaded = std::conditional_t<Mixed, Any, Pack<T, width>>;
  using Values = Pack<std::conditional_t<Problem::is_bitwise, T, Real>, width>;
  using Formula = typename Problem::template Formula<Backend, Real>;
  static constexpr int tensors = Problem::tensors;

 public:
  static constexpr int threads = tile.threads;
  /// A tile leaves registers for three tensors.
  static constexpr int resident_teams =
      Problem::tensors <= 3 ? tile.resident_teams : (tile.resident_teams + 1) / 2;
  static constexpr bool starts_early = true;
  struct Scratch {};

  explicit Elementwise(const Problem& problem)
      : problem_(problem), formula_(problem), walk_(problem) {}

  Index teams() const { return walk_.teams(); }
  Footprints inputs() const { return footprints_of_lines(problem_); }
  double work() const { return problem_.elements() * tensors / 4; }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& /*scratch*/) const {
    const Own own = walk_.own(problem_, team.rank(), team.thread());
    team.await_inputs();
    Loaded packs[tile.packs][tensors];
    QUERN_UNROLL
    for (int p = 0; p < tile.packs; ++p) {
      if (!own.has(p)) break;
      QUERN_UNROLL
      for (int tensor = 0; tensor < tensors; ++tensor) {
        packs[p][tensor] = formula_.reads(tensor) ? load(tensor, own, p) : Loaded{};
      }
    }
    QUERN_UNROLL
    for (int p = 0; p < tile.packs; ++p) {
      if (!own.has(p)) break;
      Values values[tensors];
      QUERN_UNROLL
      for (int tensor = 0; tensor < tensors; ++tensor)
        values[tensor] = widen(tensor, packs[p][tensor]);
      evaluate(values, std::make_integer_sequence<int, tensors>());
      QUERN_UNROLL
      for (int tensor = Problem::inputs; tensor < tensors; ++tensor) {
        store(tensor, own, p, values[tensor]);
      }
    }
  }

 private:
  QUERN_INLINE Loaded load(int tensor, const Own& own, int p) const {
    if constexpr (Mixed) {
      Any pack;
      Any::with_element(problem_.types[tensor], [&]<class Element>(Element /*tag*/) {
        pack.hold(own.template load<Element>(tensor, p));
      });
      return pack;
    } else {
      return own.template load<T>(tensor, p);
    }
  }

  QUERN_INLINE Values widen([[maybe_unused]] int tensor, const Loaded& pack) const {
    if constexpr (Mixed) {
      return pack.widened(problem_.types[tensor]);
    } else if constexpr (Problem::is_bitwise) {
      return pack;
    } else {
      return Values::generate([&](int i) { return Backend::widen(pack[i]); });
    }
  }

  template <int... Tensor>
  QUERN_INLINE void evaluate(Values (&values)[tensors],
                             std::integer_sequence<int, Tensor...> /*tensors*/) const {
    if constexpr (Problem::is_bitwise) {
      formula_([&](const auto& function) { function(values[Tensor]...); });
    } else {
      formula_([&](const auto& function) {
        QUERN_UNROLL
        for (int i = 0; i < width; ++i) function(values[Tensor].words[i]...);
      });
    }
  }

  QUERN_INLINE void store(int tensor, const Own& own, int p, const Values& values) const {
    if constexpr (Problem::is_bitwise) {
      own.store(tensor, p, values);
    } else if constexpr (Mixed) {
      Any::with_number(problem_.types[tensor], [&]<class Element>(Element /*tag*/) {
        own.store(tensor, p, Any::template rounded<Element>(values));
      });
    } else {
      own.store(tensor, p, Any::template rounded<T>(values));
    }
  }

  Problem problem_;
  Formula formula_;
  Walk walk_;
};

}  // namespace quern::detail
