// The two ways in which a map's threads find their packs of each tensor.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "core/base/tuning.hpp"
#include "core/tile/line.hpp"

namespace quern::detail {

/// Line by line. A group of threads owns a piece of one line, so short lines share a team. A
/// `Width` above 1 needs contiguous lines.
template <class Backend, class Problem, int Width, LineTile Tile>
class LineWalk {
 public:
  static constexpr int width = Width;
  static constexpr LineTile tile = Tile;

  /// A thread's packs.
  struct Own {
    QUERN_INLINE bool has(int p) const { return first + p * step < length; }

    template <class Element>
    QUERN_INLINE Pack<Element, Width> load(int tensor, int p) const {
      return line_of<Element>(tensor).load(first + p * step);
    }

    template <class Element>
    QUERN_INLINE void store(int tensor, int p, const Pack<Element, Width>& pack) const {
      line_of<Element>(tensor).store(first + p * step, pack);
    }

    template <class Element>
    QUERN_INLINE Line<Backend, Element, Width> line_of(int tensor) const {
      return {static_cast<Element*>(problem.data[tensor]) + start[tensor],
              Width > 1 ? 1 : problem.along.strides[tensor], problem.along.extent};
    }

    const Problem& problem;
    Offsets<Problem::tensors> start;
    Index first;
    int step;
    Index length;
  };

  explicit LineWalk(const Problem& problem)
      : group_(divide_up(problem.along.extent, Width * Tile.packs), Tile.threads),
        pieces_(divide_up(problem.along.extent, group_.value() * Width * Tile.packs)),
        teams_(pieces_ * divide_up(problem.starts.count, Tile.threads / group_)) {}

  Index teams() const { return teams_; }

  QUERN_INLINE Own own(const Problem& problem, Index rank, int thread) const {
    const Index piece = divmod(rank, pieces_);
    const Index line = rank * (Tile.threads / group_) + thread / group_;
    const int step = group_.value() * Width;
    return {problem, problem.starts[line], piece * Tile.packs * step + thread % group_ * Width,
            step, line < problem.starts.count ? problem.along.extent : 0};
  }

 private:
  PowerOfTwo group_;
  Index pieces_;  ///< of one line
  Index teams_;
};

/// A thread has one aligned pack of the outputs, and gathers the inputs that do not lie like them
/// element by element. The outputs' lines either start on packs, or follow each other without gaps.
template <class Backend, class Problem, int Width, int Threads>
class GatheringWalk {
  static constexpr int tensors = Problem::tensors;
  static constexpr int most_axes = 4;

 public:
  static constexpr int width = Width;
  static constexpr LineTile tile{.threads = Threads, .packs = 1, .resident_teams = 1536 / Threads};

  struct Own {
    QUERN_INLINE bool has(int /*p*/) const { return count > 0; }

    template <class Element>
    QUERN_INLINE Pack<Element, Width> load(int tensor, int /*p*/) const {
      const auto* const data = static_cast<const Element*>(problem.data[tensor]);
      const auto gather = [&](const auto& offset) {
        return Pack<Element, Width>::generate(
            [&](int i) { return data[offset(min(i, count - 1))]; });
      };
      const int start = walk.template offset<most_axes>(tensor, first);
      if (walk.is_packed_[tensor] && count == Width)
        return Backend::template load<Width>(data + start);
      if (walk.keeps_to_lines_)
        return gather([&](int i) { return start + i * walk.steps_[tensor][0]; });
      if (problem.starts.rank == 1)
        return gather([&](int i) { return walk.template offset<2>(tensor, first + i); });
      return gather([&](int i) { return walk.template offset<most_axes>(tensor, first + i); });
    }

    template <class Element>
    QUERN_INLINE void store(int tensor, int /*p*/, const Pack<Element, Width>& pack) const {
      auto* const data = static_cast<Element*>(problem.data[tensor]) +
                         walk.template offset<most_axes>(tensor, first);
      if (count == Width) return Backend::store_global(data, pack);
      QUERN_UNROLL
      for (int i = 0; i < Width - 1; ++i) {
        if (i < count) data[i] = pack[i];
      }
    }

    const Problem& problem;
    const GatheringWalk& walk;
    int first;  ///< among the positions
    int count;  ///< of its elements
  };

  static bool holds(const Problem& problem) {
    if (problem.starts.rank >= most_axes || problem.elements() * Width >= 0x1p30) return false;
    const bool on_packs = has_packed_outputs(problem, false);
    for (int tensor = 0; tensor < tensors; ++tensor) {
      double reach = 0;
      for (int a = 0; a < most_axes; ++a) {
        const auto axis = axis_of(problem, a);
        reach += double(axis.extent + Width) * double(std::abs(axis.strides[tensor]));
      }
      if (reach >= 0x1p31) return false;
    }
    return on_packs || has_packed_outputs(problem, true);
  }

  explicit GatheringWalk(const Problem& problem)
      : keeps_to_lines_(has_packed_outputs(problem, false)),
        length_(static_cast<int>(keeps_to_lines_ ? divide_up(problem.along.extent, Width) * Width
                                                 : problem.along.extent)),
        positions_(length_ * static_cast<int>(problem.starts.count)) {
    const auto extent = [&](int a) { return a == 0 ? length_ : axis_of(problem, a).extent; };
    for (int a = 0; a + 1 < most_axes; ++a) extents_[a] = Divisor(extent(a));
    for (int tensor = 0; tensor < tensors; ++tensor) {
      is_packed_[tensor] = is_packed(problem, tensor, !keeps_to_lines_);
      Index wrapped = 0;
      for (int a = 0; a < most_axes; ++a) {
        const Index stride = axis_of(problem, a).strides[tensor];
        steps_[tensor][a] = static_cast<int>(stride - wrapped);
        wrapped = extent(a) * stride;
      }
    }
  }

  Index teams() const { return divide_up(positions_, Threads * Width); }

  QUERN_INLINE Own own(const Problem& problem, Index rank, int thread) const {
    const int first = (static_cast<int>(rank) * Threads + thread) * Width;
    int line = first;
    const int in_line = static_cast<int>(problem.along.extent) - extents_[0].divmod(line);
    return {problem, *this, first,
            min(positions_ - first, keeps_to_lines_ ? min(in_line, Width) : Width)};
  }

 private:
  static Axis<tensors> axis_of(const Problem& problem, int a) {
    return a == 0                     ? problem.along
           : a <= problem.starts.rank ? problem.starts.axes[a - 1]
                                      : Axis<tensors>{};
  }

  /// Whether its lines start on packs, or if it is `dense` follow the first one's without gaps.
  static bool is_packed(const Problem& problem, int tensor, bool dense) {
    Index size = problem.along.extent;
    for (int a = 1; a <= problem.starts.rank; ++a) {
      const auto [extent, strides] = axis_of(problem, a);
      if (dense ? strides[tensor] != size : strides[tensor] % Width != 0) return false;
      size *= extent;
    }
    return problem.along.strides[tensor] == 1 &&
           reinterpret_cast<std::uintptr_t>(problem.data[tensor]) % pack_bytes == 0;
  }

  static bool has_packed_outputs(const Problem& problem, bool dense) {
    for (int tensor = Problem::inputs; tensor < tensors; ++tensor) {
      if (!is_packed(problem, tensor, dense)) return false;
    }
    return true;
  }

  /// Each quotient of the position adds what its axis' stride is beyond the finer axes' reach. The
  /// terms may wrap around, but their sum does not.
  template <int Axes>
  QUERN_INLINE int offset(int tensor, int position) const {
    unsigned sum = 0;
    QUERN_UNROLL
    for (int a = 0; a < Axes; ++a) {
      if (a > 0) extents_[a - 1].divmod(position);
      sum += static_cast<unsigned>(position) * static_cast<unsigned>(steps_[tensor][a]);
    }
    return static_cast<int>(sum);
  }

  bool keeps_to_lines_;  ///< or else a pack may go on into the next
  int length_;           ///< of a line, with any padding
  int positions_;
  Divisor extents_[most_axes - 1] = {Divisor(), Divisor(), Divisor()};
  int steps_[tensors][most_axes] = {};
  bool is_packed_[tensors] = {};
};

}  // namespace quern::detail
