// y = alpha x + beta y, with each byte moved once. A task is a piece of one contiguous line, which
// goes from memory through registers and back, or else a patch of a plane, through scratch.
#pragma once

#include <algorithm>

#include "backends/openmp/simd/vector/blocks.hpp"
#include "backends/openmp/simd/vector/positions.hpp"
#include "core/ops/axpby/problem.hpp"
#include "core/runtime/canonical.hpp"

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

template <class Real>
struct Axpby {
  /// Of contiguous elements.
  template <class T>
  void update(const T* x, T* y, Index count) const {
    const auto result = [a = alpha, b = beta](const T* xs, const T* ys, const auto& read) {
      const Vec<Real> old = b == 0 ? zeros<Real>() : splat(b) * read(ys);
      return a == 0 ? old : hn::MulAdd(splat(a), read(xs), old);
    };
    const auto update_vector = [&](Index at) {
      store(result(x + at, y + at, [](const T* from) { return load_as<Real>(from); }), y + at);
    };
    constexpr Index line = cache_line / sizeof(T);
    const Index ways = stretches_at_once();
    const Index lead = 32 * cache_line / ways;
    // An odd number of lines keeps the stretches in different sets of the cache.
    const Index stretch = count < 1024 * line ? 0 : ((count / line / ways - 1) | 1) * line;
    for (Index first = 0; first < stretch; first += line) {
      for (Index at = first; at < ways * stretch; at += stretch) {
        if (alpha != 0) prefetch<Cache::first>(x + at, lead);
        prefetch<Cache::first>(y + at, lead);
        HWY_UNROLL(4)
        for (Index i = 0; i < line; i += lanes<Real>) update_vector(at + i);
      }
    }
    Index i = ways * stretch;
    for (; i + lanes<Real> <= count; i += lanes<Real>) update_vector(i);
    if (i == count) return;
    const auto read_rest = [&](const T* from) { return load_some<Real>(from, count - i); };
    store_some(result(x + i, y + i, read_rest), y + i, count - i);
  }

  Real alpha;
  Real beta;
};

template <class T, class Real>
void axpby_on_lines(const Threads& threads, const Lines& lines, Axpby<Real> axpby) {
  const Index length =
      std::clamp<Index>(lines.along.extent / (8 * threads.count()), 1 << 12, 1 << 18) & -cache_line;
  const Index pieces = divide_up(lines.along.extent, length);
  const auto work = [&](Index first, Index last, Scratch& /*scratch*/) {
    for_each_piece(lines.starts, pieces, first, last, [&](const Offsets<2>& start, Index piece) {
      const Index at = piece * length;
      axpby.update(static_cast<const T*>(lines.x) + start[0] + at,
                   static_cast<T*>(lines.y) + start[1] + at, min(length, lines.along.extent - at));
    });
  };
  threads.share({"axpby", "packed"}, lines.starts.count * pieces, lines.elements() / 6, work);
}

template <class Real>
void axpby_on_planes(const Threads& threads, const Planes& planes, Axpby<Real> axpby) {
  constexpr Index height = 32;
  constexpr Index width = 128;
  struct Patches {
    Real x[height * width];
    Real y[height * width];
  };
  const Index patches_along = divide_up(planes.along.extent, width);
  const Index patches = patches_along * divide_up(planes.across.extent, height);
  const auto plane = [&]<class Void>(Void* data, int tensor) {
    return Block<Void>{{data, planes.across.extent, planes.along.extent,
                        planes.across.strides[tensor], planes.along.strides[tensor]},
                       planes.type};
  };
  const auto work = [&](Index first, Index last, Scratch& scratch) {
    for_each_piece(planes.starts, patches, first, last, [&](const Offsets<2>& start, Index patch) {
      const Index col = divmod(patch, patches_along) * width;
      const Source x = plane(planes.x, 0).moved(start[0]).part(patch * height, col, height, width);
      const Sink y = plane(planes.y, 1).moved(start[1]).part(patch * height, col, height, width);
      const Dense<Real> xs{scratch.as<Patches>().x, in_whole_vectors<Real>(y.cols)};
      const Dense<Real> ys{scratch.as<Patches>().y, xs.pitch};
      if (axpby.alpha != 0) load_block(x, xs);
      if (axpby.beta != 0) load_block(y.readable(), ys);
      axpby.update(xs.data, ys.data, y.rows * ys.pitch);
      store_block<Real>(ys, y);
    });
  };
  threads.share({"axpby", "scalar"}, planes.starts.count * patches, planes.elements(), work);
}

template <class Real>
void schedule(const Threads& threads, const AxpbyProblem& problem) {
  const Axpby<Real> axpby{static_cast<Real>(problem.alpha), static_cast<Real>(problem.beta)};
  if (has_contiguous_lines(problem) && take_schedule("packed")) {
    with_element<Real>(problem.type,
                       [&]<class T>(T /*tag*/) { axpby_on_lines<T>(threads, problem, axpby); });
  } else {
    axpby_on_planes(threads, planes_of(problem), axpby);
  }
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
