// The loop of a map over contiguous elements.
#pragma once

#include <cstdint>
#include <utility>

#include "backends/openmp/simd/vector/math.hpp"
#include "backends/openmp/simd/vector/non_temporal.hpp"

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

/// A line of each input, which holds `In`, and of each output.
template <class Real, class Problem, class In, class Out>
struct MapLines {
  using V = Lanes<Real>;
  using Formula = typename Problem::template Formula<Math, V>;
  static constexpr int tensors = Problem::tensors;
  static constexpr int inputs = Problem::inputs;

  /// Contiguous elements, or one vector that stands for all.
  struct Line {
    HWY_INLINE const In* operator+(Index at) const { return data + (at & index_mask); }

    const In* data;
    Index index_mask = -1;
  };

  /// It works on copies, which stay in registers, and on four vectors at a time.
  HWY_NOINLINE HWY_FLATTEN static void run(const Formula formula, const MapLines lines,
                                           Index count) {
    formula([&](const auto& function) { run_with(formula, function, lines, count); });
  }

  /// In runs through scratch that end on the output's cache lines.
  HWY_NOINLINE static void run_non_temporal(const Formula& formula, MapLines lines, Index count) {
    constexpr Index longest = 1024 / sizeof(Out);
    alignas(cache_line) Out results[longest];
    Out* target = std::exchange(lines.out[0], results);
    while (count > 0) {
      const auto lead =
          static_cast<Index>(reinterpret_cast<std::uintptr_t>(target) % cache_line / sizeof(Out));
      const Index length = min(longest - lead, count);
      for (Line& line : lines.in) {
        for (Index byte = 0; byte < longest * Index{sizeof(In)}; byte += cache_line)
          prefetch<Cache::first>(line.data, byte + 8192 / inputs);
      }
      run(formula, lines, length);
      move_non_temporal(results, length, target);
      for (Line& line : lines.in) line.data = line + length;
      target += length;
      count -= length;
    }
  }

  Line in[inputs];
  Out* out[tensors - inputs];

 private:
  template <class Function>
  HWY_INLINE static void run_with(const Formula& formula, const Function& function,
                                  const MapLines& lines, Index count) {
    constexpr Index step = 4 * lanes<Real>;
    const auto address = [&](int i, Index at) -> const void* {
      if (i < inputs) return lines.in[i] + at;
      return lines.out[i - inputs] + at;
    };
    const auto map_vectors = [&]<int Count>(Index at, const auto& read, const auto& write) {
      V values[Count][tensors] = {};
      HWY_UNROLL(4)
      for (int n = 0; n < Count; ++n) {
        HWY_UNROLL(8)
        for (int i = 0; i < tensors; ++i) {
          if (!formula.reads(i)) continue;
          const void* const from = address(i, at + n * lanes<Real>);
          values[n][i] = lanes_of(i < inputs ? read(static_cast<const In*>(from))
                                             : read(static_cast<const Out*>(from)));
        }
      }
      HWY_UNROLL(4)
      for (int n = 0; n < Count; ++n)
        call(function, values[n], std::make_integer_sequence<int, tensors>());
      HWY_UNROLL(4)
      for (int n = 0; n < Count; ++n) {
        HWY_UNROLL(8)
        for (int i = inputs; i < tensors; ++i)
          write(vector_of(values[n][i]), lines.out[i - inputs] + at + n * lanes<Real>);
      }
    };

    const Index ways = count < 256 * step ? 1 : stretches_at_once();
    const Index lead = count < 256 * step ? 0 : 64 * cache_line / ways;
    // An odd number of steps keeps the stretches in different sets of the cache.
    const Index stretch = (ways == 1 ? count / step : (count / step / ways - 1) | 1) * step;
    for (Index first = 0; first < stretch; first += step) {
      for (Index at = first; at < ways * stretch; at += stretch) {
        HWY_UNROLL(8)
        for (int i = 0; i < tensors; ++i) {
          const Index bytes = step * (i < inputs ? Index{sizeof(In)} : Index{sizeof(Out)});
          HWY_UNROLL(4)
          for (Index byte = 0; byte < bytes; byte += cache_line) {
            if (lead > 0 && (i >= inputs || formula.reads(i)))
              prefetch<Cache::first>(address(i, at), lead + byte);
          }
        }
        map_vectors.template operator()<4>(
            at, [&](const auto* from) { return load_as<Real>(from); },
            [&](Vec<Real> values, Out* to) { store(values, to); });
      }
    }
    for (Index at = ways * stretch; at < count; at += lanes<Real>) {
      map_vectors.template operator()<1>(
          at, [&](const auto* from) { return load_up_to<Real>(from, count - at); },
          [&](Vec<Real> values, Out* to) { store_up_to(values, to, count - at); });
    }
  }

  template <class Function, int... Tensor>
  HWY_INLINE static void call(const Function& function, V (&values)[tensors],
                              std::integer_sequence<int, Tensor...> /*tensors*/) {
    function(values[Tensor]...);
  }
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
