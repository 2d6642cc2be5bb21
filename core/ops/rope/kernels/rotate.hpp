// A thread owns a pack of pairs along the output's finest axis, in each of a few heads. It works
// out their rotations once, while the loads of all those heads are in flight. There is no scratch,
// and each byte moves once.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <type_traits>

#include "core/base/tuning.hpp"
#include "core/ops/rope/formula.hpp"
#include "core/ops/rope/problem.hpp"
#include "core/runtime/canonical.hpp"
#include "core/tile/line.hpp"

namespace quern::detail {

/// With `Neighbours`, a line is whole, aligned packs of interleaved pairs, and a thread has one
/// pack on each side of its middle. `Tile.packs` counts a thread's heads.
template <class Backend, class T, LineTile Tile, bool Neighbours>
class RotatePairs {
  using Real = RealOf<T>;
  using Problem = RopeProblem;
  static constexpr int width = pack_width<T>;

  static constexpr int of_groups = 4;  ///< counts along the axis of the heads, as if a tensor

  /// A thread's pairs are those of `first + i * step` for which `has(i)`.
  struct Slot {
    QUERN_INLINE bool has(int i) const { return i >= begin && i < end; }

    Index first;
    Index step;
    int begin = 0;
    int end = width;
  };

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;
  struct Scratch {};

  /// Whether a line's packs are equally misaligned in both tensors, and for both partners.
  static bool has_packs(Problem problem) {
    Axis<4>& line = problem.axes.axes[0];
    if constexpr (Neighbours) {
      if (!problem.has_neighbours() || line.extent % width != 0) return false;
      line.strides[Problem::of_x] = line.strides[Problem::of_y] = 1;
    } else if (problem.x_partner % width != 0 || problem.y_partner % width != 0) {
      return false;
    }
    if (is_aligned(problem)) return true;
    const auto keeps_step = [](const Axis<4>& axis) {
      return (axis.strides[Problem::of_x] - axis.strides[Problem::of_y]) % width == 0;
    };
    return !Neighbours && line.extent >= 64 * width && line.strides[Problem::of_x] == 1 &&
           line.strides[Problem::of_y] == 1 && std::ranges::all_of(problem.axes.axes, keeps_step) &&
           misalignment<width>(static_cast<const T*>(problem.x)) ==
               misalignment<width>(static_cast<const T*>(problem.y));
  }

  RotatePairs(const Problem& problem, int processors)
      : has_packs_(has_packs(problem)),
        length_(problem.axes.axes[0].extent),
        slots_(divide_up(
            length_ + (has_packs_ && !Neighbours && !is_aligned(problem) ? width - 1 : 0), width)),
        problem_(problem) {
    const auto ratio_over = [&](Index steps) {
      const Index pairs = steps * problem.axes.axes[0].strides[Problem::of_pairs];
      return std::exp2(problem.frequencies.log2_ratio * static_cast<double>(pairs));
    };
    ratio_ = ratio_over(has_packs_ ? 1 : slots_);
    leap_ = ratio_over(length_ / 2 - width / 2 + 1);
    for (const Axis<4>& axis : std::span(problem.axes.axes + 1, max(problem.axes.rank - 1, 0))) {
      Axis<5> counted{axis.extent};
      std::ranges::copy(axis.strides, counted.strides);
      append(starts_, counted);
    }
    share_angles(slots_ * starts_.count / (Index{processors} * threads * resident_teams));
  }

  /// Or else a kernel for one head will do.
  bool shares_angles() const { return heads_ > 1; }

  Index teams() const { return divide_up(slots_ * starts_.count, threads); }
  double work() const { return 4 * static_cast<double>(problem_.axes.count); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& /*scratch*/) const {
    Index line = team.rank() * threads + team.thread();
    const Index number = divmod(line, slots_);
    if (line >= starts_.count) return;
    const Offsets<5> start = starts_[line];
    const T* const x = static_cast<const T*>(problem_.x) + start[Problem::of_x];
    T* const y = static_cast<T*>(problem_.y) + start[Problem::of_y];
    const Slot slot = slot_at(number, y);
    const bool is_whole = Neighbours || (has_packs_ && slot.begin == 0 && slot.end == width);
    const int heads = start[of_groups] < full_groups_ ? heads_ : heads_ - 1;
    if (slot.begin >= slot.end) return;

    team.await_inputs();
    Pack<T, width> packs[Tile.packs][2];
    for_each_pack(x, Problem::of_x, slot, heads, is_whole,
                  [&](int head, int side, const T* first, Index stride, auto whole) {
                    if constexpr (decltype(whole)::value) {
                      packs[head][side] = Backend::template load<width>(first);
                    } else {
                      packs[head][side] = Pack<T, width>::generate(
                          [&](int i) { return slot.has(i) ? first[i * stride] : T{}; });
                    }
                  });
    Rotation<Real> rotations[width];
    find_rotations(start, slot, rotations);
    QUERN_UNROLL
    for (auto& of_head : packs) rotate(of_head, rotations);
    for_each_pack(y, Problem::of_y, slot, heads, is_whole,
                  [&](int head, int side, T* first, Index stride, auto whole) {
                    if (head >= heads) return;
                    if constexpr (decltype(whole)::value) {
                      Backend::store_global(first, packs[head][side]);
                    } else {
                      QUERN_UNROLL
                      for (int i = 0; i < width; ++i) {
                        if (slot.has(i)) first[i * stride] = packs[head][side][i];
                      }
                    }
                  });
  }

 private:
  static bool is_aligned(const Problem& problem) {
    return lines_are_packed(problem.x, problem.axes, Problem::of_x, problem.type) &&
           lines_are_packed(problem.y, problem.axes, Problem::of_y, problem.type);
  }

  /// Deals the longest axis along which the angles are the same to groups, with up to `spare` heads
  /// in each. A group's heads are equally misaligned.
  void share_angles(Index spare) {
    Axis<5>* shared = nullptr;
    for (Axis<5>& axis : starts_.axes) {
      if (Problem::shares_angles(axis) && (shared == nullptr || axis.extent > shared->extent))
        shared = &axis;
    }
    if (shared == nullptr) return;
    const Index all = shared->extent;
    const Index unit = has_packs_ ? width / std::gcd(shared->strides[Problem::of_y], width) : 1;
    const Index groups = min(divide_up(all, max(min(spare, Tile.packs), 1) * unit) * unit, all);
    heads_ = static_cast<int>(divide_up(all, groups));
    full_groups_ = all - (heads_ - 1) * groups;
    for (int i = 0; i < 4; ++i) head_strides_[i] = groups * shared->strides[i];
    starts_.count = starts_.count / all * groups;
    shared->extent = groups;
    shared->strides[of_groups] = 1;
  }

  /// Without packs, a thread's pairs lie far apart, and its neighbours have their neighbours.
  QUERN_INLINE Slot slot_at(Index number, const T* y) const {
    if (Neighbours) return {number * (width / 2), 1};
    if (has_packs_) {
      const Index first = number * width - misalignment<width>(y);
      return {first, 1, clamp_to(-first, width), clamp_to(length_ - first, width)};
    }

    int count = 0;
    QUERN_UNROLL
    for (int i = 0; i < width; ++i) count += number + i * slots_ < length_ ? 1 : 0;
    return {number, slots_, 0, count};
  }

  /// Calls `visit(head, side, first, stride, is_whole)`, the last as a constant. Heads beyond the
  /// thread's own are its first again.
  template <class Element, class Visit>
  QUERN_INLINE void for_each_pack(Element* line, int tensor, const Slot& slot, int heads,
                                  bool is_whole, const Visit& visit) const {
    const Index stride = problem_.axes.axes[0].strides[tensor];
    const Index partner = tensor == Problem::of_x ? problem_.x_partner : problem_.y_partner;
    const auto visit_all = [&](auto whole) {
      QUERN_UNROLL
      for (int head = 0; head < Tile.packs; ++head) {
        Element* const first =
            line + slot.first * stride + (head < heads ? head * head_strides_[tensor] : 0);
        visit(head, 0, first, slot.step * stride, whole);
        visit(head, 1, first + (Neighbours ? length_ : partner), slot.step * stride, whole);
      }
    };
    is_whole ? visit_all(std::true_type{}) : visit_all(std::false_type{});
  }

  QUERN_INLINE void find_rotations(const Offsets<5>& start, const Slot& slot,
                                   Rotation<Real> (&rotations)[width]) const {
    const auto& strides = problem_.axes.axes[0].strides;
    const auto steps = [&](int i) {
      if (Neighbours) return slot.first + i % (width / 2) + (i < width / 2 ? 0 : length_ / 2);
      return slot.first + min(max(i, slot.begin), slot.end - 1) * slot.step;
    };
    const auto pair = [&](Index step) {
      return start[Problem::of_pairs] + step * strides[Problem::of_pairs];
    };
    const auto position = [&](int i) {
      const Index offset = start[Problem::of_positions] + problem_.position_offset(steps(i));
      return static_cast<double>(problem_.positions[offset]);
    };
    using Doubles = Pack<double, width>;
    const Doubles positions = strides[Problem::of_positions] == 0 ? Doubles::filled(position(0))
                                                                  : Doubles::generate(position);
    const Frequencies& all = problem_.frequencies;
    Doubles frequencies;
    if (all.data != nullptr) {
      frequencies = Doubles::generate([&](int i) { return all.given(pair(steps(i))); });
    } else {
      double frequency = Backend::exp2(static_cast<double>(pair(slot.first)) * all.log2_ratio);
      frequencies = Doubles::generate([&](int i) {
        return frequency *= i == 0 ? 1 : Neighbours && i == width / 2 ? leap_ : ratio_;
      });
    }
    QUERN_UNROLL
    for (int i = 0; i < width; ++i) {
      const double turns = positions[i] * problem_.turns_of_radian * frequencies[i];
      rotations[i] = rotation_by<Backend>(static_cast<Real>(part_of_turn(turns)));
    }
  }

  QUERN_INLINE static void rotate(Pack<T, width> (&packs)[2], const Rotation<Real>* rotations) {
    const Pack<T, width> given[2] = {packs[0], packs[1]};
    QUERN_UNROLL
    for (int side = 0; side < 2; ++side) {
      packs[side] = narrow<Backend, T, width>([&](int i) {
        const Real partner = Backend::widen(Neighbours ? given[side][i ^ 1] : given[1 - side][i]);
        const bool is_second = (Neighbours ? i % 2 : side) == 1;
        return rotations[Neighbours ? (side * width + i) / 2 : i](Backend::widen(given[side][i]),
                                                                  is_second ? partner : -partner);
      });
    }
  }

  bool has_packs_;
  Index length_;  ///< of a line, in pairs

  Index slots_;  ///< of a line
  IndexMap<5> starts_;
  int heads_ = 1;          ///< of a group
  Index full_groups_ = 1;  ///< the others have one head fewer
  Index head_strides_[4] = {};
  double ratio_;  ///< of the frequencies of a thread's successive pairs
  double leap_;   ///< the same from one pack to the other, for `Neighbours`
  Problem problem_;
};

}  // namespace quern::detail
