// The vendors' matrix instructions, from their documented register layouts. These are written from
// the matrices' side, saying where element (i, j) is kept, and share nothing with the atoms' maps.
#pragma once

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

#include "core/kernels/pack.hpp"
#include "tests/emulator/team.hpp"

namespace quern::emulator {

/// Joins the subgroup in `Arguments::run`, which sees every lane's arguments.
template <class Arguments>
void together(Arguments& own) {
  join(
      [](std::span<void* const> lanes) {
        Arguments::run(
            [&](int lane) -> Arguments& { return *static_cast<Arguments*>(lanes[lane]); });
      },
      &own);
}

/// Most of the emulator's time goes here, and there is nothing in it for a sanitizer to find.
template <class Real, int Depth>
__attribute__((no_sanitize("address", "undefined"))) Real dot(Real sum, const Real (&a)[Depth],
                                                              const Real (&b)[Depth]) {
  for (int k = 0; k < Depth; ++k) sum += a[k] * b[k];
  return sum;
}

/// PTX ISA, "Warp-level matrix load instruction: ldmatrix", "Matrix Fragments for mma.m16n8k16
/// with floating point type" and "Matrix Fragments for mma.m16n8k8".
struct PtxInstructions {
  template <bool Transposed>
  struct LoadMatrices {
    /// Each four consecutive lanes receive one row of a matrix, two elements each.
    static void run(const auto& lane) {
      for (int matrix = 0; matrix < 4; ++matrix) {
        std::uint16_t stored[8][8];
        for (int i = 0; i < 8; ++i) std::memcpy(stored[i], lane(8 * matrix + i).line, 16);
        const auto at = [&](int i, int j) { return Transposed ? stored[j][i] : stored[i][j]; };
        for (int i = 0; i < 8; ++i) {
          for (int j = 0; j < 8; j += 2) {
            lane(4 * i + j / 2).registers[matrix] = at(i, j) | std::uint32_t{at(i, j + 1)} << 16;
          }
        }
      }
    }

    std::uint32_t* registers;
    const void* line;
  };

  template <class T>
  struct Mma {
    static float element(const std::uint32_t* registers, int number) {
      return T::from_bits(registers[number / 2] >> number % 2 * 16);
    }

    /// A is 16 x 16 in eight elements a lane, B is 16 x 8 in four, and the sum is 16 x 8 in four.
    static void run(const auto& lane) {
      float a_rows[16][16];
      float b_columns[8][16];
      for (int k = 0; k < 16; ++k) {
        const int member = k % 8 / 2;
        for (int i = 0; i < 16; ++i) {
          a_rows[i][k] = element(lane(4 * (i % 8) + member).a, 4 * (k / 8) + 2 * (i / 8) + k % 2);
        }
        for (int j = 0; j < 8; ++j) {
          b_columns[j][k] = element(lane(4 * j + member).b, 2 * (k / 8) + k % 2);
        }
      }
      for (int i = 0; i < 16; ++i) {
        for (int j = 0; j < 8; ++j) {
          float& sum = lane(4 * (i % 8) + j / 2).sums[i / 8][j % 2];
          sum = dot(sum, a_rows[i], b_columns[j]);
        }
      }
    }

    float* sums[2];
    const std::uint32_t* a;
    const std::uint32_t* b;
  };

  /// `.f64` for double, and `.tf32` for float.
  template <class Real>
  struct WideMma {
    static double factor(double bits) { return bits; }
    static float factor(float bits) {
      return std::bit_cast<float>(std::bit_cast<std::uint32_t>(bits) >> 13 << 13);
    }

    /// A is 16 x 8 in four elements a lane, B is 8 x 8 in two, and the sum is 16 x 8 in four.
    static void run(const auto& lane) {
      Real a_rows[16][8];
      Real b_columns[8][8];
      for (int k = 0; k < 8; ++k) {
        for (int i = 0; i < 16; ++i) {
          a_rows[i][k] = factor(lane(4 * (i % 8) + k % 4).a[2 * (k / 4) + i / 8]);
        }
        for (int j = 0; j < 8; ++j) b_columns[j][k] = factor(lane(4 * j + k % 4).b[k / 4]);
      }
      for (int i = 0; i < 16; ++i) {
        for (int j = 0; j < 8; ++j) {
          Real& sum = lane(4 * (i % 8) + j / 2).sums[i / 8][j % 2];
          sum = dot(sum, a_rows[i], b_columns[j]);
        }
      }
    }

    Real* sums[2];
    const Real* a;
    const Real* b;
  };

  template <bool Transposed>
  static void ldmatrix(std::uint32_t (&registers)[4], const void* line) {
    if (reinterpret_cast<std::uintptr_t>(line) % 16 != 0) fail("ldmatrix of a misaligned line");
    LoadMatrices<Transposed> own{registers, line};
    together(own);
  }

  template <class T>
  static void mma(float* upper, float* lower, const std::uint32_t* a, const std::uint32_t* b) {
    Mma<T> own{{upper, lower}, a, b};
    together(own);
  }

  static float made_finite(float x) { return std::isfinite(x) ? x : detail::lowest_finite<float>; }

  template <bool KeepsTiny>
  static float nudge_to_tf32(float x) {
    const auto bits = std::bit_cast<std::uint32_t>(x);
    if (KeepsTiny && std::fabs(x) < 0x1p-125F) return std::bit_cast<float>(bits + 0x1fff);
    if (!std::isnormal(x)) return x + 0;
    const auto nudged = std::bit_cast<float>(bits + 0x1000);
    return std::isfinite(nudged) ? nudged : x;
  }

  template <std::floating_point Real>
  static void mma_m16n8k8(Real* upper, Real* lower, const Real* a, const Real* b) {
    WideMma<Real> own{{upper, lower}, a, b};
    together(own);
  }
};

/// AMD's matrix instruction calculator, --detail-instruction of v_mfma_f32_16x16x16_f16 and _bf16,
/// v_mfma_f32_16x16x4_f32 and v_mfma_f64_16x16x4_f64.
struct CdnaInstructions {
  static void keep_order() {}

  template <class T, int Width>
  struct Mfma {
    using Real = detail::RealOf<T>;
    static constexpr int depth = sizeof(T) == 2 ? 16 : 4;
    static_assert(4 * Width == depth, "there is no such instruction");

    static void run(const auto& lane) {
      Real a_rows[16][depth];
      Real b_columns[16][depth];
      for (int k = 0; k < depth; ++k) {
        for (int outer = 0; outer < 16; ++outer) {
          const Mfma& holder = lane(16 * (k / Width) + outer);
          a_rows[outer][k] = holder.a[k % Width];
          b_columns[outer][k] = holder.b[k % Width];
        }
      }
      for (int i = 0; i < 16; ++i) {
        for (int j = 0; j < 16; ++j) {
          Real& sum = std::is_same_v<T, double> ? lane(16 * (i % 4) + j).d[i / 4]
                                                : lane(16 * (i / 4) + j).d[i % 4];
          sum = dot(sum, a_rows[i], b_columns[j]);
        }
      }
    }

    Real* d;
    detail::Pack<T, Width> a;
    detail::Pack<T, Width> b;
  };

  template <class T, int Width>
  static void mfma(detail::RealOf<T> (&d)[4], const detail::Pack<T, Width>& a,
                   const detail::Pack<T, Width>& b) {
    Mfma<T, Width> own{d, a, b};
    together(own);
  }
};

}  // namespace quern::emulator
