// A map, with each byte moved once. A task is a piece of one contiguous line, which goes from
// memory through registers and back. With short lines, other strides or a mixture of types, it is a
// patch of a plane, and the tensors that have gaps there or another type go through scratch.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <type_traits>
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
        with_element<Real, true>(map_.types[1],
                                 [&]<class Out>(Out /*tag*/) { run_lines<In, Out>(); });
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

  /// Contiguous elements, or one vector that stands for all.
  template <class T>
  struct Line {
    HWY_INLINE T* operator+(Index at) const { return data + (at & index_mask); }

    T* data;
    Index index_mask = -1;
  };

  template <class In, class Out>
  struct Pieces {
    Line<In> in[inputs];
    Line<Out> out[tensors - inputs];
  };

  /// A lone output that is large, and is not read, leaves through scratch and past the cache.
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
        Pieces<In, Out> lines;
        for (int i = 0; i < inputs; ++i) {
          In* const line = static_cast<In*>(map_.data[i]) + start[i];
          if (is_repeated(i) && formula_.reads(i)) std::ranges::fill(repeated[i], *line);
          lines.in[i] = is_repeated(i) ? Line<In>{repeated[i], 0} : Line<In>{line + piece * length};
        }
        for (int i = inputs; i < tensors; ++i)
          lines.out[i - inputs] = {static_cast<Out*>(map_.data[i]) + start[i] + piece * length};
        const Index count = min(length, extent - piece * length);
        non_temporal ? map_non_temporal(lines, count) : map_elements(formula_, lines, count);
      };
      for_each_piece(map_.starts, pieces, first, last, visit);
      if (non_temporal) fence_non_temporal();
    };
    threads_.share(map_.label.or_else("packed"), map_.starts.count * pieces,
                   map_.elements() * tensors / 12, work);
  }

  /// In runs that end on the output's cache lines.
  template <class In, class Out>
  HWY_NOINLINE void map_non_temporal(Pieces<In, Out> lines, Index count) const {
    using Bits = std::conditional_t<sizeof(Out) == 2, std::uint16_t, Out>;
    constexpr Index longest = 1024 / sizeof(Out);
    alignas(cache_line) Out results[longest];
    Out* target = std::exchange(lines.out[0].data, results);
    while (count > 0) {
      const auto lead =
          static_cast<Index>(reinterpret_cast<std::uintptr_t>(target) % cache_line / sizeof(Out));
      const Index run = min(longest - lead, count);
      for (Line<In>& line : lines.in) {
        for (Index byte = 0; byte < longest * Index{sizeof(In)}; byte += cache_line)
          prefetch<Cache::first>(line.data, byte + 2048);
      }
      map_elements(formula_, lines, run);
      copy_non_temporal(reinterpret_cast<const Bits*>(results), run,
                        reinterpret_cast<Bits*>(target));
      for (Line<In>& line : lines.in) line.data = line + run;
      target += run;
      count -= run;
    }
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
        Pieces<Real, Real> lines;
        const auto line_of = [&](int i) -> Real*& {
          return (i < inputs ? lines.in[i] : lines.out[i - inputs]).data;
        };
        for (int i = 0; i < tensors; ++i) {
          const Sink block = block_of(i);
          const bool stays = block.is_gapless() && block.holds<Real>();
          line_of(i) = stays ? static_cast<Real*>(block.data) : scratch.as<Patches>().of[i];
          if (!stays && formula_.reads(i))
            load_block<Real, Problem::mixes_types>(block.readable(), {line_of(i), block.cols});
        }
        map_elements(formula_, lines, block_of(0).rows * block_of(0).cols);
        for (int i = inputs; i < tensors; ++i) {
          const Sink block = block_of(i);
          if (line_of(i) != block.data)
            store_block<Real, Problem::mixes_types>({line_of(i), block.cols}, block);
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
  template <class In, class Out>
  HWY_NOINLINE HWY_FLATTEN static void map_elements(const Formula formula,
                                                    const Pieces<In, Out> lines, Index count) {
    const auto with_address = [&](int i, Index at, const auto& use) {
      return i < inputs ? use(lines.in[i] + at) : use(lines.out[i - inputs].data + at);
    };
    const auto map_some = [&](Index at, const auto& read, const auto& write) {
      map_values(
          formula, [&](int i) { return with_address(i, at, read); },
          [&](int i, Vec<Real> values) { write(values, lines.out[i - inputs].data + at); },
          std::make_integer_sequence<int, tensors>());
    };
    const auto map_vector = [&](Index at) {
      map_some(
          at, [&](const auto* from) { return load_as<Real>(from); },
          [&](Vec<Real> values, Out* to) { store(values, to); });
    };
    constexpr Index line = cache_line / max(sizeof(In), sizeof(Out));
    const Index ways = count < 1024 * line ? 1 : stretches_at_once();
    const Index lead = 32 * cache_line / ways;
    // An odd number of lines keeps the stretches in different sets of the cache.
    const Index stretch = count < 1024 * line ? 0 : ((count / line / ways - 1) | 1) * line;
    for (Index first = 0; first < stretch; first += line) {
      for (Index at = first; at < ways * stretch; at += stretch) {
        HWY_UNROLL(8)
        for (int i = 0; i < tensors; ++i) {
          if (i >= inputs || formula.reads(i))
            prefetch<Cache::first>(with_address(i, at, [&](const void* data) { return data; }),
                                   lead);
        }
        HWY_UNROLL(4)
        for (Index i = 0; i < line; i += lanes<Real>) map_vector(at + i);
      }
    }

    Index at = ways * stretch;
    for (; at + lanes<Real> <= count; at += lanes<Real>) map_vector(at);
    if (at == count) return;
    map_some(
        at, [&](const auto* from) { return load_some<Real>(from, count - at); },
        [&](Vec<Real> values, Out* to) { store_some(values, to, count - at); });
  }

  template <class Read, class Write, int... Tensor>
  HWY_INLINE static void map_values(const Formula& formula, const Read& read, const Write& write,
                                    std::integer_sequence<int, Tensor...> /*tensors*/) {
    V values[] = {(formula.reads(Tensor) ? lanes_of(read(Tensor)) : V{})...};
    formula([&](const auto& function) { function(values[Tensor]...); });
    ((Tensor < inputs ? void() : write(Tensor, vector_of(values[Tensor]))), ...);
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
