// The vector functions of each SIMD target, applied to arrays in place.
#pragma once

#include <map>
#include <span>
#include <string_view>

#include "core/base/numbers.hpp"

namespace quern::test {

template <class Real>
struct MathProbe {
  void (*exp2)(std::span<Real>);
  void (*log)(std::span<Real>);
  void (*tanh)(std::span<Real>);
};

template <class T>
struct ConversionProbe {
  void (*widen)(std::span<const T>, float*);
  void (*narrow)(std::span<const float>, T*);
};

struct Probe : MathProbe<float>,
               MathProbe<double>,
               ConversionProbe<float16>,
               ConversionProbe<bfloat16> {};

/// By the target's name. Each target's probe.cpp enters its own.
inline std::map<std::string_view, Probe>& probes() {
  static std::map<std::string_view, Probe> all;
  return all;
}

}  // namespace quern::test
