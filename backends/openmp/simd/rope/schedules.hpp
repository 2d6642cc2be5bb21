// A task is a patch of the plane of the output's two finest axes. Scratch holds its rotations, in
// one row if they are the same for all, and the next task takes them over if it is another head's.
// Each byte moves once.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <utility>

#include "backends/openmp/simd/vector/blocks.hpp"
#include "backends/openmp/simd/vector/math.hpp"
#include "core/ops/rope/formula.hpp"
#include "core/ops/rope/problem.hpp"
#include "core/runtime/canonical.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real>
class RopeSchedule {
  using V = Lanes<Real>;
  using Problem = RopeProblem;
  static constexpr Index area = 8192 / sizeof(Real);

  struct Buffers {
    Rotation<V> rotations[area / lanes<Real>];
    Real turns[area];
    double factors[area];  ///< along a line: its frequencies, or else its positions
  };

  using Held = std::pair<Index, Index>;

  struct Patch {
    Index offset(int tensor, Index row) const {
      return start[tensor] + row * across.strides[tensor];
    }

    const Axis<4>& across;
    Offsets<4> start;  ///< of the first line
    Index first;       ///< of its pairs
    Index rows;
    Index cols;  ///< of elements, if a line has both of each pair
  };

 public:
  RopeSchedule(const Threads& threads, const Problem& problem)
      : threads_(threads),
        problem_(problem),
        neighbours_(problem.has_neighbours() && take_schedule("neighbours")),
        along_(problem.axes.axes[0]),
        across_(problem.axes.axes[1]),
        width_(min(along_.extent, area / 4)),
        pitch_(divide_up(width_ * (neighbours_ ? 2 : 1), lanes<Real>)),
        height_(area / lanes<Real> / pitch_ * (Problem::shares_angles(across_) ? 16 : 1)),
        non_temporal_(bypasses_cache()) {
    for (int a = 2; a < problem.axes.rank; ++a)
      append(Problem::shares_angles(problem.axes.axes[a]) ? heads_ : planes_, problem.axes.axes[a]);
  }

  void run() const {
    const Index patches_along = divide_up(along_.extent, width_);
    const Index patches_across = divide_up(across_.extent, height_);
    const auto work = [&](Index first, Index last, Scratch& scratch) {
      auto& buffers = scratch.as<Buffers>();
      Held held{-1, 0};
      for (Index task = first; task < last; ++task) {
        Index number = task;
        const Offsets<4> head = heads_[divmod(number, heads_.count)];
        const Index col = divmod(number, patches_along) * width_;
        const Index row = divmod(number, patches_across) * height_;
        Patch patch{across_, planes_[number], col, min(height_, across_.extent - row),
                    min(width_, along_.extent - col) * (neighbours_ ? 2 : 1)};
        for (int i = 0; i < 4; ++i) patch.start.values[i] += head[i] + row * across_.strides[i];
        if (task == first || task % heads_.count == 0) find_rotations(patch, buffers, held);
        with_element<Real>(problem_.type, [&]<class T>(T /*tag*/) { rotate<T>(patch, buffers); });
      }
      if (non_temporal_) fence_non_temporal();
    };
    threads_.share({"rope", neighbours_ ? "neighbours" : "partners"},
                   heads_.count * patches_along * patches_across * planes_.count,
                   static_cast<double>(problem_.axes.count) / 2, work);
  }

 private:
  /// Whether the output is large and new, and its rows are whole cache lines of one patch.
  bool bypasses_cache() const {
    const Index size = size_of(problem_.type);
    const auto is_aligned = [&](Index bytes) { return bytes % cache_line == 0; };
    const bool has_rows =
        lies_along_pairs() && width_ == along_.extent && is_aligned(2 * width_ * size) &&
        (neighbours_ || (along_.strides[Problem::of_y] == 1 && problem_.y_partner == width_));
    return has_rows && problem_.x != problem_.y &&
           is_aligned(reinterpret_cast<std::intptr_t>(problem_.y)) &&
           is_aligned(across_.strides[Problem::of_y] * size) &&
           outgrows_cache(2 * double(problem_.axes.count * size)) &&
           !non_temporal_is_slow(threads_);
  }

  bool lies_along_pairs() const { return along_.strides[Problem::of_pairs] != 0; }

  double frequency(Index pair) const {
    const Frequencies& all = problem_.frequencies;
    return all.data != nullptr ? all.given(pair) : std::exp2(double(pair) * all.log2_ratio);
  }
  double position(Index offset) const { return static_cast<double>(problem_.positions[offset]); }

  /// The first of two neighbours gets the opposite angle.
  double factor(const Patch& patch, Index row, Index col) const {
    if (neighbours_) return frequency(patch.first + col / 2) * (col % 2 == 0 ? -1 : 1);
    if (lies_along_pairs()) return frequency(patch.first + col);
    return position(patch.offset(Problem::of_positions, row) +
                    problem_.position_offset(patch.first + col));
  }

  /// An angle is its column's factor times its row's. `held` says which factors the buffers have.
  HWY_NOINLINE HWY_FLATTEN void find_rotations(const Patch& patch, Buffers& buffers,
                                               Held& held) const {
    const Index padded = in_whole_vectors<Real>(patch.cols);
    for (Index row = 0; row < (Problem::shares_angles(across_) ? 1 : patch.rows); ++row) {
      const Index of_positions = patch.offset(Problem::of_positions, row);
      const Held wanted{patch.first, lies_along_pairs() ? 0 : of_positions};
      for (Index col = 0; col < padded && held != wanted; ++col)
        buffers.factors[col] = col < patch.cols ? factor(patch, row, col) : 0;
      held = wanted;

      const double common = problem_.turns_of_radian *
                            (lies_along_pairs() ? position(of_positions)
                                                : frequency(patch.offset(Problem::of_pairs, row)));
      for (Index col = 0; col < padded; col += lanes<double>)
        store(vector_of(part_of_turn(lanes_of(load(buffers.factors + col)) * common)),
              buffers.turns + col);
      for (Index i = 0; i < padded / lanes<Real>; ++i) {
        buffers.rotations[row * pitch_ + i] =
            rotation_by<Math>(lanes_of(load(buffers.turns + i * lanes<Real>)));
      }
    }
  }

  /// It fetches the same place of the next head's patch, or else of a later line.
  template <class T>
  HWY_NOINLINE HWY_FLATTEN void rotate(const Patch& patch, const Buffers& buffers) const {
    const Index x_step = neighbours_ ? 1 : along_.strides[Problem::of_x];
    const Index y_step = neighbours_ ? 1 : along_.strides[Problem::of_y];
    const Index x_partner = problem_.x_partner;
    const Index y_partner = problem_.y_partner;
    const auto ahead = [&](int tensor) {
      const Index later = divide_up(8192 / sizeof(T), patch.cols) * across_.strides[tensor];
      return (heads_.rank > 0 ? heads_.axes[0].strides[tensor] : later) * Index{sizeof(T)};
    };
    const Index x_ahead = ahead(Problem::of_x);
    const Index y_ahead = non_temporal_ ? 0 : ahead(Problem::of_y);
    alignas(cache_line) T results[area / 2];
    const Index pitch = Problem::shares_angles(across_) ? 0 : pitch_;
    for (Index row = 0; row < patch.rows; ++row) {
      const auto start = [&](int tensor) {
        return patch.offset(tensor, row) + patch.first * along_.strides[tensor];
      };
      const T* x = static_cast<const T*>(problem_.x) + start(Problem::of_x);
      T* const target = static_cast<T*>(problem_.y) + start(Problem::of_y);
      T* y = non_temporal_ ? results : target;
      const Rotation<V>* rotation = buffers.rotations + row * pitch;
      for (Index left = patch.cols; left > 0; left -= lanes<Real>, ++rotation) {
        const auto read = [&](Index offset) {
          prefetch<Cache::first>(x + offset, x_ahead);
          return load_up_to<Real>(x + offset, left, x_step);
        };
        const auto write = [&](Index offset, V values) {
          prefetch<Cache::first>(y + offset, y_ahead);
          store_up_to(vector_of(values), y + offset, left, y_step);
        };
        const Vec<Real> first = read(0);
        const V a = lanes_of(first);
        if (neighbours_) {
          write(0, (*rotation)(a, lanes_of(hn::Reverse2(Tag<Real>(), first))));
        } else {
          const V b = lanes_of(read(x_partner));
          write(0, (*rotation)(a, -b));
          write(y_partner, (*rotation)(b, a));
        }
        x += lanes<Real> * x_step;
        y += lanes<Real> * y_step;
      }
      if (non_temporal_) move_non_temporal(results, 2 * width_, target);
    }
  }

  const Threads& threads_;
  const Problem& problem_;
  bool neighbours_;
  Axis<4> along_;
  Axis<4> across_;
  Index width_;  ///< of a patch, in pairs
  Index pitch_;  ///< of its rotations, in vectors
  Index height_;
  bool non_temporal_;
  IndexMap<4> heads_;  ///< the other axes that share their angles
  IndexMap<4> planes_;
};

template <class Real>
void schedule(const Threads& threads, const RopeProblem& problem) {
  RopeSchedule<Real>(threads, problem).run();
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
