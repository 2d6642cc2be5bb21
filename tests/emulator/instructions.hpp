// What the emulated GPUs have in place of the back ends' instructions.hpp.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <span>

#include "core/base/pack.hpp"
#include "tests/emulator/team.hpp"

namespace quern::emulator {

/// Joins the subgroup in `Arguments::run`, which sees every lane's arguments. Returns what became
/// of this lane's.
template <class Arguments>
Arguments together(Arguments own) {
  join(
      [](std::span<void* const> lanes) {
        Arguments::run(
            [&](int lane) -> Arguments& { return *static_cast<Arguments*>(lanes[lane]); });
      },
      &own);
  return own;
}

struct PtxInstructions {
  /// The line is read here, where the sanitizers see it.
  template <bool Transposed>
  static void ldmatrix(std::uint32_t (&registers)[4], const void* line) {
    if (reinterpret_cast<std::uintptr_t>(line) % 16 != 0) fail("ldmatrix of a misaligned line");
    std::uint16_t copy[8];
    std::memcpy(copy, line, sizeof copy);
    deal_out<Transposed>(registers, copy);
  }

  template <bool Transposed>
  static void deal_out(std::uint32_t (&registers)[4], const void* line);

  template <class T>
  static void mma(float* upper, float* lower, const std::uint32_t* a, const std::uint32_t* b);

  template <class Real>
  static void mma_m16n8k8(Real* upper, Real* lower, const Real* a, const Real* b);

  static float made_finite(float x) { return std::isfinite(x) ? x : detail::lowest_finite<float>; }

  template <bool KeepsTiny>
  static float nudge_to_tf32(float x) {
    const auto bits = std::bit_cast<std::uint32_t>(x);
    if (KeepsTiny && std::fabs(x) < 0x1p-125F) return std::bit_cast<float>(bits + 0x1fff);
    if (!std::isnormal(x)) return x + 0;
    const auto nudged = std::bit_cast<float>(bits + 0x1000);
    return std::isfinite(nudged) ? nudged : x;
  }
};

struct CdnaInstructions {
  static void keep_order() {}

  template <class T, int Width>
  static void mfma(detail::RealOf<T> (&d)[4], const detail::Pack<T, Width>& a,
                   const detail::Pack<T, Width>& b);
};

}  // namespace quern::emulator
