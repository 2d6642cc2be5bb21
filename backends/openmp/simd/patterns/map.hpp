// A map, with each byte moved once. A task is a piece of one contiguous line, which goes from
// memory through registers and back. With short lines, other strides or mixed types, it is a patch
// of a plane, and the tensors that have gaps there or another type go through scratch.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "backends/openmp/simd/vector/blocks.hpp"
#include "backends/openmp/simd/vector/math.hpp"
#include "backends/openmp/simd/vector/positions.hpp"
#include "core/patterns/map/problem.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// A core draws more from memory in a few distant stretches than in one, except on Zen 5, which is
/// AMD's first with this instruction.
inline Index stretches_at_once() {
#if HWY_ARCH_X86
  if (__builtin_cpu_is("amd") && __builtin_cpu_supports("avx512vp2intersect")) return 1;
#endif
  return 4;
}

template <class Real, class Problem>
class MapSchedules {
  using V = Lanes<Real>;
  using Formula = typename Problem::template Formula<Math, V>;
  static constexpr int tensors = Problem::tensors;

 public:
  MapSchedules(const Threads& threads, const Problem& map)
      : threads_(threads), map_(map), formula_(map) {}

  void run() const {
    const bool is_long = map_.along.extent >= 16 * lanes<Real> || map_.starts.count < 64;
    if (!has_lines() || !map_.has_one_type() || !take_schedule("packed", is_long))
      return run_patches();
    with_element<Real>(map_.type, [&]<class T>(T /*tag*/) { run_lines<T>(); });
  }

 private:
  /// Whether a tensor is an input that repeats one element along each line.
  bool is_repeated(int tensor) const {
    return tensor < Problem::inputs && map_.along.strides[tensor] == 0;
  }

  bool has_lines() const {
    for (int i = 0; i < tensors; ++i) {
      if (map_.along.extent > 1 && map_.along.strides[i] != 1 && !is_repeated(i)) return false;
    }
    return true;
  }

  /// Contiguous elements, or one vector that stands for all.
  template <class T>
  struct Line {
    HWY_INLINE T* operator+(Index at) const { return data + (at & index_mask); }

    T* data;
    Index index_mask = -1;
  };

  template <class T>
  void run_lines() const {
    const Index extent = map_.along.extent;
    const Index length =
        std::clamp<Index>(extent / (8 * threads_.count()), 1 << 12, 1 << 18) & -cache_line;
    const Index pieces = divide_up(extent, length);
    const auto work = [&](Index first, Index last, Scratch& /*scratch*/) {
      const auto visit = [&](const Offsets<tensors>& start, Index piece) {
        T repeated[tensors][lanes<Real>];
        Line<T> lines[tensors];
        for (int i = 0; i < tensors; ++i) {
          T* const line = static_cast<T*>(map_.data[i]) + start[i];
          if (is_repeated(i) && formula_.reads(i)) std::ranges::fill(repeated[i], *line);
          lines[i] = is_repeated(i) ? Line<T>{repeated[i], 0} : Line<T>{line + piece * length};
        }
        map_elements(formula_, lines, min(length, extent - piece * length));
      };
      for_each_piece(map_.starts, pieces, first, last, visit);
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
        Line<Real> lines[tensors];
        for (int i = 0; i < tensors; ++i) {
          const Sink block = block_of(i);
          const bool stays = block.is_gapless() && block.holds<Real>();
          lines[i] = {stays ? static_cast<Real*>(block.data) : scratch.as<Patches>().of[i]};
          if (!stays && formula_.reads(i))
            load_block<Real, Problem::mixes_types>(block.readable(), {lines[i].data, block.cols});
        }
        map_elements(formula_, lines, block_of(0).rows * block_of(0).cols);
        for (int i = Problem::inputs; i < tensors; ++i) {
          const Sink block = block_of(i);
          if (lines[i].data != block.data)
            store_block<Real, Problem::mixes_types>({lines[i].data, block.cols}, block);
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

  /// It works on copies, which stay in registers.
  template <class T>
  HWY_FLATTEN static void map_elements(const Formula formula, const Line<T> (&lines)[tensors],
                                       Index count) {
    Line<T> data[tensors];
    HWY_UNROLL(8)
    for (int i = 0; i < tensors; ++i)
      data[i] = {lines[i].data, i < Problem::inputs ? lines[i].index_mask : -1};
    const auto map_vector = [&](Index at) {
      map_values(
          formula, [&](int i) { return load_as<Real>(data[i] + at); },
          [&](int i, Vec<Real> values) { store(values, data[i] + at); },
          std::make_integer_sequence<int, tensors>());
    };
    constexpr Index line = cache_line / sizeof(T);
    const Index ways = stretches_at_once();
    const Index lead = 32 * cache_line / ways;
    // An odd number of lines keeps the stretches in different sets of the cache.
    const Index stretch = count < 1024 * line ? 0 : ((count / line / ways - 1) | 1) * line;
    for (Index first = 0; first < stretch; first += line) {
      for (Index at = first; at < ways * stretch; at += stretch) {
        HWY_UNROLL(8)
        for (int i = 0; i < tensors; ++i) {
          if (i >= Problem::inputs || formula.reads(i)) prefetch<Cache::first>(data[i] + at, lead);
        }
        HWY_UNROLL(4)
        for (Index i = 0; i < line; i += lanes<Real>) map_vector(at + i);
      }
    }

    Index at = ways * stretch;
    for (; at + lanes<Real> <= count; at += lanes<Real>) map_vector(at);
    if (at == count) return;
    map_values(
        formula, [&](int i) { return load_some<Real>(data[i] + at, count - at); },
        [&](int i, Vec<Real> values) { store_some(values, data[i] + at, count - at); },
        std::make_integer_sequence<int, tensors>());
  }

  template <class Read, class Write, int... Tensor>
  HWY_INLINE static void map_values(const Formula& formula, const Read& read, const Write& write,
                                    std::integer_sequence<int, Tensor...> /*tensors*/) {
    V values[] = {(formula.reads(Tensor) ? lanes_of(read(Tensor)) : V{})...};
    formula([&](const auto& function) { function(values[Tensor]...); });
    ((Tensor < Problem::inputs ? void() : write(Tensor, vector_of(values[Tensor]))), ...);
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
