// Packs of tensors whose element type is known only at run time. One is loaded as it lies, and
// widened later, so that the loads of several are under way at once.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "core/math/values.hpp"
#include "core/tile/line.hpp"

namespace quern::detail {

/// Its elements are flags, or of a type that is computed in `Real`.
template <class Backend, class Real, int Width>
class AnyPack {
  template <class Element>
  static constexpr int words_of = static_cast<int>(divide_up(Width * sizeof(Element), 4));
  template <class Element>
  using Words = Pack<std::uint32_t, words_of<Element>>;

 public:
  /// Calls `visit(Element{})`, for a type that is not that of flags.
  template <class Visit>
  QUERN_INLINE static void with_number(ElementType type, const Visit& visit) {
    if constexpr (std::is_same_v<Real, double>) {
      if (type == ElementType::float64) return visit(double{});
    }
    if (type == ElementType::float32) return visit(float{});
    if (type == ElementType::float16) return visit(float16{});
    visit(bfloat16{});
  }

  /// The same for any.
  template <class Visit>
  QUERN_INLINE static void with_element(ElementType type, const Visit& visit) {
    type == ElementType::boolean ? visit(Flag{}) : with_number(type, visit);
  }

  /// Once, whatever the two types.
  template <class Element>
  QUERN_INLINE static Pack<Element, Width> rounded(const Pack<Real, Width>& values) {
    return narrow<Backend, Element, Width>([&](int i) {
      return static_cast<RealOf<Element>>(sizeof(Element) == 2 ? before_two_roundings(values[i])
                                                               : values[i]);
    });
  }

  /// Every type sets the same words, or a compiler would keep them in memory.
  template <class Element>
  QUERN_INLINE void hold(const Pack<Element, Width>& pack) {
    Words<Element> own = {};
    memcpy(static_cast<void*>(&own), &pack, sizeof pack);
    room_ = Words<Real>::generate([&](int i) { return i < words_of<Element> ? own[i] : 0; });
  }

  /// A flag becomes 0 or 1.
  QUERN_INLINE Pack<Real, Width> widened(ElementType type) const {
    Pack<Real, Width> values;
    with_element(type, [&]<class Element>(Element /*tag*/) {
      Pack<Element, Width> pack;
      const auto own = Words<Element>::generate([&](int i) { return room_[i]; });
      memcpy(static_cast<void*>(&pack), &own, sizeof pack);
      values = Pack<Real, Width>::generate([&](int i) { return value_of(pack[i]); });
    });
    return values;
  }

 private:
  QUERN_INLINE static Real value_of(Flag flag) { return flag.bits() != 0 ? 1 : 0; }

  template <class Element>
  QUERN_INLINE static Real value_of(Element element) {
    return Backend::widen(element);
  }

  QUERN_INLINE static float before_two_roundings(float value) { return value; }
  QUERN_INLINE static double before_two_roundings(double value) { return rounded_to_odd(value); }

  Words<Real> room_ = {};
};

}  // namespace quern::detail
