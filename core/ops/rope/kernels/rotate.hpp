// A thread owns a pack of pairs along the output's finest axis. It works out their rotations once,
// keeps them in registers, and applies them to a few heads, with the next one's loads in flight.
// There is no scratch, and each byte moves once.
#pragma once

#include <cmath>

#include "core/base/tuning.hpp"
#include "core/ops/rope/formula.hpp"
#include "core/ops/rope/problem.hpp"
#include "core/runtime/canonical.hpp"
#include "core/tile/line.hpp"

namespace quern::detail {

/// With `Neighbours`, a line is whole, aligned packs of interleaved pairs.
template <class Backend, class T, LineTile Tile, bool Neighbours>
class RotatePairs {
  using Real = RealOf<T>;
  using Problem = RopeProblem;
  static constexpr int width = pack_width<T>;

  struct Pairs {
    QUERN_INLINE Real element(int pair, int which) const {
      if (Neighbours) return Backend::widen(packs[2 * pair / width][2 * pair % width + which]);
      return Backend::widen(packs[which][pair]);
    }

    Pack<T, width> packs[2];
  };

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;
  struct Scratch {};

  static bool has_packs(Problem problem) {
    if constexpr (Neighbours) {
      Axis<4>& line = problem.axes.axes[0];
      if (!problem.has_neighbours() || line.extent % width != 0) return false;
      line.strides[Problem::of_x] = line.strides[Problem::of_y] = 1;
    } else if (problem.x_partner % width != 0 || problem.y_partner % width != 0) {
      return false;
    }
    return lines_are_packed(problem.x, problem.axes, Problem::of_x, problem.type) &&
           lines_are_packed(problem.y, problem.axes, Problem::of_y, problem.type);
  }

  /// A thread takes as many heads as divide their number and leave the device enough threads.
  RotatePairs(const Problem& problem, int processors)
      : line_(problem.axes.axes[0], width, has_packs(problem)),
        starts_(without_axis(problem.axes, 0)),
        ratio_(std::exp2(problem.frequencies.log2_ratio *
                         double(line_.element_step * line_.along.strides[Problem::of_pairs]))),
        problem_(problem) {
    const Index spare =
        line_.slots * starts_.count / (Index{processors} * threads * resident_teams);
    Axis<4>* shared = nullptr;
    for (Axis<4>& axis : starts_.axes) {
      for (Index heads = min(min(spare, axis.extent), 16); heads > heads_.extent; --heads) {
        if (!Problem::shares_angles(axis) || axis.extent % heads != 0) continue;
        heads_.extent = heads;
        shared = &axis;
      }
    }
    if (shared == nullptr) return;
    shared->extent /= heads_.extent;
    starts_.count /= heads_.extent;
    for (int i = 0; i < 4; ++i) heads_.strides[i] = shared->extent * shared->strides[i];
  }

  Index teams() const { return divide_up(line_.slots * starts_.count, threads); }
  double work() const { return 4 * static_cast<double>(problem_.axes.count); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& /*scratch*/) const {
    Index line = team.rank() * threads + team.thread();
    const Index slot = divmod(line, line_.slots);
    if (line >= starts_.count) return;
    const Offsets<4> start = starts_[line];
    const T* x = static_cast<const T*>(problem_.x) + start[Problem::of_x];
    T* y = static_cast<T*>(problem_.y) + start[Problem::of_y];

    team.await_inputs();
    Pairs next = load(x, slot);
    Rotation<Real> rotations[width];
    find_rotations(start, slot, rotations);
    QUERN_UNROLL_BY(1)
    for (auto left = static_cast<int>(heads_.extent); left > 0; --left) {
      const Pairs pairs = next;
      x += heads_.strides[Problem::of_x];
      if (left > 1) next = load(x, slot);
      store(y, slot, [&](int pair, int which) {
        const Real partner = pairs.element(pair, 1 - which);
        return rotations[pair](pairs.element(pair, which), which == 0 ? -partner : partner);
      });
      y += heads_.strides[Problem::of_y];
    }
  }

 private:
  QUERN_INLINE void find_rotations(const Offsets<4>& start, Index slot,
                                   Rotation<Real> (&rotations)[width]) const {
    const auto steps = [&](int i) {
      return slot * line_.slot_step + min(i, line_.elements_of(slot) - 1) * line_.element_step;
    };
    const auto pair = [&](int i) {
      return start[Problem::of_pairs] + steps(i) * line_.along.strides[Problem::of_pairs];
    };
    const Frequencies& all = problem_.frequencies;
    const bool has_one_position = line_.along.strides[Problem::of_positions] == 0;
    double position = 0;
    double frequency = Backend::exp2(static_cast<double>(pair(0)) * all.log2_ratio);
    QUERN_UNROLL
    for (int i = 0; i < width; ++i, frequency *= ratio_) {
      if (i == 0 || !has_one_position) {
        const Index offset = start[Problem::of_positions] + problem_.position_offset(steps(i));
        position = static_cast<double>(problem_.positions[offset]) * problem_.turns_of_radian;
      }
      if (all.data != nullptr) frequency = all.given(pair(i));
      rotations[i] = rotation_by<Backend>(static_cast<Real>(part_of_turn(position * frequency)));
    }
  }

  QUERN_INLINE Pairs load(const T* line, Index slot) const {
    const auto pack = [&](int half) {
      if (Neighbours) return Backend::template load<width>(line + (2 * slot + half) * width);
      return line_
          .template pack_of<Backend, width>(line + half * problem_.x_partner, Problem::of_x, slot)
          .load(0);
    };
    return {{pack(0), pack(1)}};
  }

  /// Stores `value(pair, which)`.
  template <class Value>
  QUERN_INLINE void store(T* line, Index slot, const Value& value) const {
    QUERN_UNROLL
    for (int half = 0; half < 2; ++half) {
      const auto pack = narrow<Backend, T, width>([&](int i) {
        return Neighbours ? value((half * width + i) / 2, i % 2) : value(i, half);
      });
      if (Neighbours) {
        Backend::store(line + (2 * slot + half) * width, pack);
      } else {
        line_
            .template pack_of<Backend, width>(line + half * problem_.y_partner, Problem::of_y, slot)
            .store(0, pack);
      }
    }
  }

  LineSlots<4> line_;
  IndexMap<4> starts_;
  Axis<4> heads_;  ///< of one thread
  double ratio_;   ///< of the frequencies of a pack's neighbouring pairs
  Problem problem_;
};

}  // namespace quern::detail
