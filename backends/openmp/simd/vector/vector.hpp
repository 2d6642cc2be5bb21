// The target's vectors, and how data of any type gets in and out of them.
//
// Only what stands between HWY_BEFORE_NAMESPACE and HWY_AFTER_NAMESPACE is compiled for the target.
// All of that is in the target's own namespace, so the linker cannot hand it to another's callers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "core/math/values.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vec = hn::Vec<Tag<T>>;
template <class V>
using LaneOf = hn::TFromV<V>;

/// The same as the compiler's own vector, which formulas compute on.
using FloatLanes = float __attribute__((vector_size(HWY_MAX_BYTES)));
using DoubleLanes = double __attribute__((vector_size(HWY_MAX_BYTES)));
template <class Real>
using Lanes = std::conditional_t<std::is_same_v<Real, float>, FloatLanes, DoubleLanes>;

template <class V>
HWY_INLINE Lanes<LaneOf<V>> lanes_of(V vector) {
  return __builtin_bit_cast(Lanes<LaneOf<V>>, vector);
}
HWY_INLINE Vec<float> vector_of(FloatLanes values) {
  return __builtin_bit_cast(Vec<float>, values);
}
HWY_INLINE Vec<double> vector_of(DoubleLanes values) {
  return __builtin_bit_cast(Vec<double>, values);
}

template <class T>
inline constexpr Index lanes = HWY_MAX_BYTES / sizeof(T);

/// x86 before AVX2 has neither masked moves nor conversions for float16.
inline constexpr bool has_masked_moves = HWY_MAX_BYTES > 16;
inline constexpr bool converts_float16 = HWY_TARGET != HWY_SSSE3;

constexpr Index in_whole(Index count, Index unit) { return divide_up(count, unit) * unit; }

template <class T>
constexpr Index in_whole_vectors(Index count) {
  return in_whole(count, lanes<T>);
}

template <class T>
HWY_INLINE Vec<T> splat(T value) {
  return hn::Set(Tag<T>(), value);
}

template <class T>
HWY_INLINE Vec<T> zeros() {
  return hn::Zero(Tag<T>());
}

/// As many floats as `tag` has lanes, from elements that are no wider.
template <class Floats, class T>
HWY_INLINE hn::Vec<Floats> load_floats(Floats tag, const T* from) {
  constexpr hn::Rebind<std::int32_t, Floats> words;
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(tag, from);
  } else if constexpr (std::is_same_v<T, bool>) {
    constexpr hn::Rebind<std::uint8_t, Floats> bytes;
    const auto flags = hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(from));
    return hn::ConvertTo(tag, hn::PromoteTo(words, hn::Min(flags, hn::Set(bytes, 1))));
  } else if constexpr (std::is_same_v<T, float16> && !converts_float16) {
    float wide[hn::MaxLanes(Floats())];
    for (std::size_t i = 0; i < hn::MaxLanes(Floats()); ++i) wide[i] = from[i];
    return hn::LoadU(tag, wide);
  } else {
    const auto bits = hn::LoadU(hn::Rebind<std::uint16_t, Floats>(),
                                reinterpret_cast<const std::uint16_t*>(from));
    if constexpr (std::is_same_v<T, bfloat16>) {
      return hn::BitCast(tag, hn::ShiftLeft<16>(hn::PromoteTo(words, bits)));
    } else {
      return hn::PromoteTo(tag, hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), bits));
    }
  }
}

/// A vector's worth of elements, each converted exactly. A `bool` becomes 0 or 1.
template <class Real, class T>
HWY_INLINE Vec<Real> load_as(const T* from) {
  if constexpr (std::is_same_v<T, Real>) {
    return hn::LoadU(Tag<Real>(), from);
  } else if constexpr (std::is_same_v<Real, float>) {
    return load_floats(Tag<float>(), from);
  } else {
    return hn::PromoteTo(Tag<Real>(), load_floats(hn::Rebind<float, Tag<Real>>(), from));
  }
}

template <class T>
HWY_INLINE Vec<T> load(const T* from) {
  return hn::LoadU(Tag<T>(), from);
}

template <class Real, class T>
HWY_INLINE Real load_one(const T* from) {
  if constexpr (std::is_same_v<T, bool>) {
    return *reinterpret_cast<const std::uint8_t*>(from) != 0;
  } else {
    return *from;
  }
}

/// The bits of the nearest 16-bit numbers, with ties to even.
template <class T, class Floats>
HWY_INLINE auto rounded_to(Floats values) {
  using Of = hn::DFromV<Floats>;
  constexpr hn::Rebind<std::uint16_t, Of> halves;
  if constexpr (std::is_same_v<T, bfloat16>) {
    constexpr hn::RebindToUnsigned<Of> words;
    const auto bits = hn::BitCast(words, values);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto rounded =
        hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(values)), hn::Set(words, T::nan_bits),
                       hn::ShiftRight<16>(bits + hn::Set(words, 0x7fff) + odd));
    return hn::DemoteTo(halves, hn::BitCast(hn::RebindToSigned<Of>(), rounded));
  } else if constexpr (converts_float16) {
    return hn::BitCast(halves, hn::DemoteTo(hn::Rebind<hwy::float16_t, Of>(), values));
  } else {
    float wide[hn::MaxLanes(Of())];
    std::uint16_t bits[hn::MaxLanes(Of())];
    hn::StoreU(values, Of(), wide);
    for (std::size_t i = 0; i < hn::MaxLanes(Of()); ++i) bits[i] = T(wide[i]).bits();
    return hn::LoadU(halves, bits);
  }
}

/// Rounds once, if `T` is narrower.
template <class V, class T>
HWY_INLINE void store(V values, T* to) {
  constexpr hn::Rebind<float, hn::DFromV<V>> floats;
  if constexpr (std::is_same_v<T, LaneOf<V>>) {
    hn::StoreU(values, hn::DFromV<V>(), to);
  } else if constexpr (std::is_same_v<LaneOf<V>, float>) {
    hn::StoreU(rounded_to<T>(values), hn::Rebind<std::uint16_t, hn::DFromV<V>>(),
               reinterpret_cast<std::uint16_t*>(to));
  } else if constexpr (std::is_same_v<T, float>) {
    store(hn::DemoteTo(floats, values), to);
  } else {
    store(hn::DemoteTo(floats, vector_of(rounded_to_odd(lanes_of(values)))), to);
  }
}

/// Up to a vector's worth of elements that lie `stride` apart, and zeros after them.
template <class Real, class T>
HWY_INLINE Vec<Real> load_some(const T* from, Index count, Index stride = 1) {
  if constexpr (std::is_same_v<T, Real> && has_masked_moves) {
    if (stride == 1) return hn::MaskedLoad(hn::FirstN(Tag<T>(), count), Tag<T>(), from);
  }
  T elements[lanes<Real>] = {};
  for (Index i = 0; i < min(count, lanes<Real>); ++i) {
    std::memcpy(elements + i, from + i * stride, sizeof(T));
  }
  return load_as<Real>(elements);
}

template <class V, class T>
HWY_INLINE void store_some(V values, T* to, Index count, Index stride = 1) {
  if constexpr (std::is_same_v<T, LaneOf<V>> && has_masked_moves) {
    if (stride == 1) return hn::BlendedStore(values, hn::FirstN(Tag<T>(), count), Tag<T>(), to);
  }
  T elements[lanes<LaneOf<V>>];
  store(values, elements);
  for (Index i = 0; i < min(count, lanes<LaneOf<V>>); ++i) to[i * stride] = elements[i];
}

// The same two, for a `count` that is mostly a vector's worth or more.

template <class Real, class T>
HWY_INLINE Vec<Real> load_up_to(const T* from, Index count, Index stride = 1) {
  if (HWY_LIKELY(count >= lanes<Real> && stride == 1)) return load_as<Real>(from);
  return load_some<Real>(from, min(count, lanes<Real>), stride);
}

template <class V, class T>
HWY_INLINE void store_up_to(V values, T* to, Index count, Index stride = 1) {
  if (HWY_LIKELY(count >= lanes<LaneOf<V>> && stride == 1)) return store(values, to);
  store_some(values, to, min(count, lanes<LaneOf<V>>), stride);
}

enum class Cache : std::uint8_t { second = 2, first = 3 };

/// Starts to bring the line at `base + bytes` into a cache. There need be no such memory.
/// A function that does nothing else must be inlined, or GCC drops the calls to it.
template <Cache Into = Cache::second>
HWY_INLINE void prefetch(const void* base, Index bytes) {
  const auto address = reinterpret_cast<std::uintptr_t>(base) + static_cast<std::uintptr_t>(bytes);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer may not leave its array
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, static_cast<int>(Into));
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
