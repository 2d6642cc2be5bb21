// A map, line by line. A group of threads owns a piece of one line, so short lines share a team.
// Each thread has all its packs in flight before it uses the first. There is no scratch, and each
// byte moves once.
#pragma once

#include <type_traits>
#include <utility>

#include "core/base/tuning.hpp"
#include "core/patterns/map/any_pack.hpp"

namespace quern::detail {

/// A `Width` above 1 needs contiguous lines. Unless it is `Mixed`, all tensors hold `T`.
template <class Backend, class T, class Problem, int Width, LineTile Tile, bool Mixed = false>
class Elementwise {
  using Real = RealOf<T>;
  using Any = AnyPack<Backend, Real, Width>;
  using Loaded = std::conditional_t<Mixed, Any, Pack<T, Width>>;
  using Values = Pack<std::conditional_t<Problem::is_bitwise, T, Real>, Width>;
  using Formula = typename Problem::template Formula<Backend, Real>;
  static constexpr int tensors = Problem::tensors;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  struct Scratch {};

  explicit Elementwise(const Problem& problem)
      : problem_(problem),
        formula_(problem),
        group_(divide_up(problem.along.extent, Width * Tile.packs), threads),
        pieces_(divide_up(problem.along.extent, group_.value() * Width * Tile.packs)) {}

  Index teams() const { return pieces_ * divide_up(problem_.starts.count, threads / group_); }
  double work() const { return problem_.elements() * tensors / 4; }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& /*scratch*/) const {
    Index rank = team.rank();
    const Index piece = divmod(rank, pieces_);
    const Index line = rank * (threads / group_) + team.thread() / group_;
    if (line >= problem_.starts.count) return;

    const Offsets<tensors> start = problem_.starts[line];
    const int step = group_.value() * Width;
    const Index first = piece * Tile.packs * step + team.thread() % group_ * Width;

    Loaded packs[Tile.packs][tensors];
    QUERN_UNROLL
    for (int p = 0; p < Tile.packs; ++p) {
      if (first + p * step >= problem_.along.extent) break;
      QUERN_UNROLL
      for (int tensor = 0; tensor < tensors; ++tensor) {
        packs[p][tensor] =
            formula_.reads(tensor) ? load(tensor, start, first + p * step) : Loaded{};
      }
    }
    QUERN_UNROLL
    for (int p = 0; p < Tile.packs; ++p) {
      if (first + p * step >= problem_.along.extent) break;
      Values values[tensors];
      QUERN_UNROLL
      for (int tensor = 0; tensor < tensors; ++tensor)
        values[tensor] = widen(tensor, packs[p][tensor]);
      evaluate(values, std::make_integer_sequence<int, tensors>());
      QUERN_UNROLL
      for (int tensor = Problem::inputs; tensor < tensors; ++tensor) {
        store(tensor, start, first + p * step, values[tensor]);
      }
    }
  }

 private:
  template <class Element>
  QUERN_INLINE Line<Backend, Element, Width> line_of(int tensor,
                                                     const Offsets<tensors>& start) const {
    return {static_cast<Element*>(problem_.data[tensor]) + start[tensor],
            Width > 1 ? 1 : problem_.along.strides[tensor], problem_.along.extent};
  }

  QUERN_INLINE Loaded load(int tensor, const Offsets<tensors>& start, Index position) const {
    if constexpr (Mixed) {
      Any pack;
      Any::with_element(problem_.types[tensor], [&]<class Element>(Element /*tag*/) {
        pack.hold(line_of<Element>(tensor, start).load(position));
      });
      return pack;
    } else {
      return line_of<T>(tensor, start).load(position);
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
      formula_(values[Tensor]...);
    } else {
      QUERN_UNROLL
      for (int i = 0; i < Width; ++i) formula_(values[Tensor].words[i]...);
    }
  }

  QUERN_INLINE void store(int tensor, const Offsets<tensors>& start, Index position,
                          const Values& values) const {
    const auto store_as = [&]<class Element>(Element /*tag*/) {
      if constexpr (std::is_same_v<Element, Flag>) {
        // No output is a mask.
      } else if constexpr (Problem::is_bitwise) {
        line_of<Element>(tensor, start).store(position, values);
      } else if constexpr (std::is_same_v<RealOf<Element>, Real>) {
        const auto value = [&](int i) { return values[i]; };
        line_of<Element>(tensor, start).store(position, narrow<Backend, Element, Width>(value));
      } else {
        const auto rounded_once = [&](int i) { return static_cast<Element>(values[i]); };
        line_of<Element>(tensor, start)
            .store(position, Pack<Element, Width>::generate(rounded_once));
      }
    };
    if constexpr (Mixed) {
      Any::with_element(problem_.types[tensor], store_as);
    } else {
      store_as(T{});
    }
  }

  Problem problem_;
  Formula formula_;
  PowerOfTwo group_;
  Index pieces_;  ///< of one line
};

}  // namespace quern::detail
