// The softmax state that all back ends share, on vectors.
#pragma once

#include <type_traits>

#include "backends/openmp/simd/vector/math.hpp"

// It takes vectors here, so it must be compiled for the target.
HWY_BEFORE_NAMESPACE();
#include "core/math/softmax_state.hpp"
HWY_AFTER_NAMESPACE();

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// A `SoftmaxState` of one row in each lane, or of the same row in all. That has constants, which
/// Highway's vectors cannot be on every target, so it computes on the compiler's own.
template <class Real>
struct Weights {
  using V = Vec<Real>;

  HWY_INLINE V weight(V x, V scale_log2) const {
    return out(shared().weight(in(x), in(scale_log2)));
  }

  HWY_INLINE V update_max(V candidate, V scale_log2) {
    Shared state = shared();
    const V factor = out(state.update_max(in(candidate), in(scale_log2)));
    *this = {out(state.max), out(state.sum)};
    return factor;
  }

  HWY_INLINE void merge(const Weights& other, V scale_log2) {
    Shared state = shared();
    state.merge(other.shared(), in(scale_log2));
    *this = {out(state.max), out(state.sum)};
  }

  V max;
  V sum;

 private:
  using Floats = float __attribute__((vector_size(HWY_MAX_BYTES)));
  using Doubles = double __attribute__((vector_size(HWY_MAX_BYTES)));
  using Lanes = std::conditional_t<std::is_same_v<Real, float>, Floats, Doubles>;

  struct Math {
    HWY_INLINE static Lanes exp2(Lanes x) { return in(QUERN_SIMD_TARGET::exp2(out(x))); }
    HWY_INLINE static Lanes max(Lanes a, Lanes b) { return in(larger(out(a), out(b))); }
  };
  using Shared = SoftmaxState<Math, Lanes>;

  HWY_INLINE static Lanes in(V values) { return __builtin_bit_cast(Lanes, values); }
  HWY_INLINE static V out(Lanes values) { return __builtin_bit_cast(V, values); }
  HWY_INLINE Shared shared() const { return {in(max), in(sum)}; }
};

template <class Real>
HWY_INLINE Weights<Real> no_weights() {
  return {splat(lowest_finite<Real>), zeros<Real>()};
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
