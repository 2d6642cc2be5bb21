// A map, with each byte moved once. A task is a piece of one contiguous line, which goes from
// memory through registers and back. With short lines, other strides or a mixture of types, it is a
// patch of a plane, and the tensors that have gaps there or another type go through scratch.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "backends/openmp/simd/patterns/map_lines.hpp"
#include "backends/openmp/simd/vector/blocks.hpp"
#include "backends/openmp/simd/vector/positions.hpp"
#include "core/patterns/map/problem.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real, class Problem>
class MapSchedules {
  using Formula = typename Problem::template Formula<Math, Lanes<Real>>;
  static constexpr int tensors = Problem::tensors;
  static constexpr int inputs = Problem::inputs;
  /// A map of one tensor to another has a loop for each pair of types.
  static constexpr bool converts = Problem::mixes_types && tensors == 2;

 public:
  MapSchedules(const Threads& threads, const Problem& map)
      : threads_(threads), map_(map), formula_(map) {}

  void run() const {
    const bool is_long = map_.along.extent >= 16 * lanes<Real> || map_.starts.count < 64;
    const bool has_types = converts ? is_floating(map_.types[0]) : map_.has_one_type();
    if (!has_lines() || !has_types || !take_schedule("packed", is_long)) return run_patches();
    with_element<Real, converts>(map_.types[0], [&]<class In>(In /*tag*/) {
      if constexpr (converts) {
        with_element<Real, true>(map_.types[1], [&]<class Out>(Out /*tag*/) {
          if constexpr (sizeof(RealOf<In>) == sizeof(Real) || sizeof(Out) == sizeof(Real))
            run_lines<In, Out>();
        });
      } else {
        run_lines<In, In>();
      }
    });
  }

 private:
  /// Whether a tensor is an input that repeats one element along each line.
  bool is_repeated(int tensor) const { return tensor < inputs && map_.along.strides[tensor] == 0; }

  bool has_lines() const {
    for (int i = 0; i < tensors; ++i) {
      if (map_.along.extent > 1 && map_.along.strides[i] != 1 && !is_repeated(i)) return false;
    }
    return true;
  }

  /// A lone output that is large, and is not read, is stored past the cache.
  template <class In, class Out>
  void run_lines() const {
    constexpr int y = tensors - 1;
    const Index extent = map_.along.extent;
    const bool non_temporal = y == inputs && !formula_.reads(y) && extent >= 512 &&
                              std::ranges::count(map_.data, map_.data[y]) == 1 &&
                              outgrows_cache(map_.elements() * sizeof(Out)) &&
                              !non_temporal_is_slow(threads_);
    const Index length =
        std::clamp<Index>(extent / (8 * threads_.count()), 1 << 12, 1 << 18) & -cache_line;
    const Index pieces = divide_up(extent, length);
    const auto work = [&](Index first, Index last, Scratch& /*scratch*/) {
      const auto visit = [&](const Offsets<tensors>& start, Index piece) {
        In repeated[inputs][lanes<Real>];
        MapLines<Real, Problem, In, Out> lines;
        for (int i = 0; i < inputs; ++i) {
          In* const line = static_cast<In*>(map_.data[i]) + start[i];
          if (is_repeated(i) && formula_.reads(i)) std::ranges::fill(repeated[i], *line);
          lines.in[i] = {line + piece * length};
          if (is_repeated(i)) lines.in[i] = {repeated[i], 0};
        }
        for (int i = inputs; i < tensors; ++i)
          lines.out[i - inputs] = static_cast<Out*>(map_.data[i]) + start[i] + piece * length;
        const Index count = min(length, extent - piece * length);
        non_temporal ? decltype(lines)::run_non_temporal(formula_, lines, count)
                     : decltype(lines)::run(formula_, lines, count);
      };
      for_each_piece(map_.starts, pieces, first, last, visit);
      if (non_temporal) fence_non_temporal();
    };
    threads_.share(map_.label.or_else("packed"), map_.starts.count * pieces,
                   map_.elements() * tensors / 12, work);
  }

  void run_patches() const {
    constexpr Index area = (16 << 10) / sizeof(Real);
    struct Patches {
      Real of[tensors][area + lanes<Real>];
    };
    const int closest = closest_axis(map_.starts);
    const Axis<tensors>& across = map_.starts.axes[closest];
    const IndexMap<tensors> planes = without_axis(map_.starts, closest);
    const Index fewest_rows = transposes_any(across) ? PowerOfTwo(across.extent, 32).value() : 1;
    const Index width = min(map_.along.extent, area / fewest_rows);
    const Index height = area / width / fewest_rows * fewest_rows;
    const Index patches_along = divide_up(map_.along.extent, width);
    const Index patches = patches_along * divide_up(across.extent, height);

    const auto work = [&](Index first, Index last, Scratch& scratch) {
      for_each_piece(planes, patches, first, last, [&](const Offsets<tensors>& start, Index patch) {
        const Index col = divmod(patch, patches_along) * width;
        const auto block_of = [&](int i) {
          const Matrix<void> plane{map_.data[i], across.extent, map_.along.extent,
                                   across.strides[i], map_.along.strides[i]};
          return Sink{plane, map_.types[i]}.moved(start[i]).part(patch * height, col, height,
                                                                 width);
        };
        MapLines<Real, Problem, Real, Real> lines;
        for (int i = 0; i < tensors; ++i) {
          const Sink block = block_of(i);
          const bool stays = block.is_gapless() && block.holds<Real>();
          Real* const line = stays ? static_cast<Real*>(block.data) : scratch.as<Patches>().of[i];
          if (i < inputs) {
            lines.in[i] = {line};
          } else {
            lines.out[i - inputs] = line;
          }
          if (!stays && formula_.reads(i))
            load_block<Real, Problem::mixes_types>(block.readable(), {line, block.cols});
        }
        decltype(lines)::run(formula_, lines, block_of(0).rows * block_of(0).cols);
        for (int i = inputs; i < tensors; ++i) {
          const Sink block = block_of(i);
          if (lines.out[i - inputs] != block.data)
            store_block<Real, Problem::mixes_types>({lines.out[i - inputs], block.cols}, block);
        }
      });
    };
    threads_.share(map_.label.or_else("scalar"), planes.count * patches, map_.elements(), work);
  }

  bool transposes_any(const Axis<tensors>& across) const {
    for (int i = 0; i < tensors; ++i) {
      const Index stride = std::abs(across.strides[i]);
      if (stride != 0 && stride < std::abs(map_.along.strides[i])) return true;
    }
    return false;
  }

  const Threads& threads_;
  const Problem& map_;
  Formula formula_;
};

template <class Real, MapProblem Problem>
void schedule(const Threads& threads, const Problem& map) {
  MapSchedules<Real, Problem>(threads, map).run();
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
