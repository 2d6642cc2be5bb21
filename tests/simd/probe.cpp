// Compiled once for each target, as the kernels are.
#include "tests/simd/probe.hpp"

#include "backends/openmp/simd/vector/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {
namespace {

template <class Real, class From, class To, class Function>
void apply(std::span<From> from, To* to, const Function& function) {
  for (Index i = 0; i < std::ssize(from); i += lanes<Real>) {
    const Index left = std::ssize(from) - i;
    store_some(function(load_some<Real>(&from[i], left)), to + i, left);
  }
}

template <class Real>
void exp2_of(std::span<Real> values) {
  apply<Real>(values, values.data(),
              [&](Vec<Real> x) { return vector_of(Math::exp2(lanes_of(x))); });
}

template <class Real>
void log_of(std::span<Real> values) {
  apply<Real>(values, values.data(),
              [&](Vec<Real> x) { return vector_of(Math::log(lanes_of(x))); });
}

template <class Real>
void tanh_of(std::span<Real> values) {
  apply<Real>(values, values.data(),
              [&](Vec<Real> x) { return vector_of(Math::tanh(lanes_of(x))); });
}

template <class From, class To>
void convert(std::span<const From> from, To* to) {
  apply<float>(from, to, [](Vec<float> x) { return x; });
}

}  // namespace
}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();

namespace quern::detail::simd::QUERN_SIMD_TARGET {
namespace {

[[maybe_unused]] const test::Probe& entered = test::probes()[HWY_STR(QUERN_SIMD_TARGET)] = {
    {exp2_of, log_of, tanh_of}, {exp2_of, log_of, tanh_of}, {convert, convert}, {convert, convert}};

}  // namespace
}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
