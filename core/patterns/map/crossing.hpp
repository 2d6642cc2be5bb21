// A map of one input to one output, of any floating types, that are closely packed on different
// axes. A team owns a square tile of their plane: its threads read along the input's axis, all at
// once, leave the results in scratch, and write along the output's. Each byte moves once.
#pragma once

#include "core/base/tuning.hpp"
#include "core/patterns/map/any_pack.hpp"
#include "core/patterns/map/problem.hpp"

namespace quern::detail {

template <class Backend, class Real, class Problem, TransposeTile Tile>
class CrossingMap {
  static_assert(Problem::inputs == 1 && Problem::tensors == 2);
  using Formula = typename Problem::template Formula<Backend, Real>;
  using Any = AnyPack<Backend, Real, 1>;
  static constexpr int edge = Tile.edge;
  static constexpr int lines_at_once = Tile.threads / edge;
  static constexpr int turns = edge / lines_at_once;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = 2;
  static constexpr bool starts_early = true;

  struct Scratch {
    Real results[edge][edge + 1];  ///< padded to spread over the banks
  };

  explicit CrossingMap(const Problem& problem)
      : across_(problem.starts.axes[closest_axis(problem.starts)]),
        planes_(without_axis(problem.starts, closest_axis(problem.starts))),
        formula_(problem),
        problem_(problem) {}

  /// Whether the input lies across the output's lines, and the tiles are not mostly empty.
  bool is_worthwhile() const {
    return is_finer(across_.strides[0], problem_.along.strides[0]) &&
           min(across_.extent, problem_.along.extent) >= edge / 4;
  }

  Index teams() const { return tiles_of(across_) * tiles_of(problem_.along) * planes_.count; }
  double work() const { return problem_.elements(); }
  Footprints inputs() const { return footprints_of_lines(problem_); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int near = team.thread() % edge;
    const int far = team.thread() / edge;
    const Axis<2>& along = problem_.along;
    Index plane = team.rank();
    const Index col = divmod(plane, tiles_of(along)) * edge;
    const Index row = divmod(plane, tiles_of(across_)) * edge;
    const int cols = clamp_to(along.extent - col, edge);
    const int rows = clamp_to(across_.extent - row, edge);
    const Offsets<2> start = planes_[plane];
    const auto offset = [&](int tensor, int down, int right) {
      return start[tensor] + (row + down) * across_.strides[tensor] +
             (col + right) * along.strides[tensor];
    };

    team.await_inputs();
    Real values[turns];
    Any::with_number(problem_.types[0], [&]<class Element>(Element /*tag*/) {
      const Element* x = static_cast<const Element*>(problem_.data[0]) + offset(0, near, far);
      Element elements[turns];
      QUERN_UNROLL
      for (int n = 0; n < turns; ++n, x = Backend::step(x, lines_at_once * along.strides[0]))
        elements[n] = near < rows && far + n * lines_at_once < cols ? *x : Element{};
      QUERN_UNROLL
      for (int n = 0; n < turns; ++n) values[n] = Backend::widen(elements[n]);
    });
    formula_([&](const auto& function) {
      QUERN_UNROLL
      for (int n = 0; n < turns; ++n)
        function(values[n], scratch.results[near][far + n * lines_at_once]);
    });
    team.barrier();

    Any::with_number(problem_.types[1], [&]<class Element>(Element /*tag*/) {
      Element* y = static_cast<Element*>(problem_.data[1]) + offset(1, far, near);
      QUERN_UNROLL_BY(4)
      for (int down = far; down < rows && near < cols; down += lines_at_once) {
        *y = Any::template rounded<Element>({scratch.results[down][near]})[0];
        y += lines_at_once * across_.strides[1];
      }
    });
  }

 private:
  QUERN_INLINE static Index tiles_of(const Axis<2>& axis) { return divide_up(axis.extent, edge); }

  Axis<2> across_;
  IndexMap<2> planes_;
  Formula formula_;
  Problem problem_;
};

}  // namespace quern::detail
