// The vendors' matrix instructions, from their documented register layouts. These are written from
// the matrices' side, saying where element (i, j) is kept, and share nothing with the atoms' maps.
// Most of the emulator's time goes here, so they are compiled apart from the sanitized kernels.
#include "tests/emulator/instructions.hpp"

#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

namespace quern::emulator {
namespace {

/// `sum(i, j) += a(i, k) * b(k, j)`, for 16 rows.
template <class Real, int Cols, int Depth>
void multiply_add(const auto& sum, const auto& a, const auto& b) {
  Real right[Depth][Cols];
  for (int k = 0; k < Depth; ++k) {
    for (int j = 0; j < Cols; ++j) right[k][j] = b(k, j);
  }
  for (int i = 0; i < 16; ++i) {
    Real row[Cols];
    for (int j = 0; j < Cols; ++j) row[j] = sum(i, j);
    for (int k = 0; k < Depth; ++k) {
      const Real left = a(i, k);
      for (int j = 0; j < Cols; ++j) row[j] += left * right[k][j];
    }
    for (int j = 0; j < Cols; ++j) sum(i, j) = row[j];
  }
}

// PTX ISA, "Warp-level matrix load instruction: ldmatrix", "Matrix Fragments for mma.m16n8k16 with
// floating point type" and "Matrix Fragments for mma.m16n8k8".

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

/// A is 16 x 16 in eight elements a lane, B is 16 x 8 in four, and the sum is 16 x 8 in four.
template <class T>
struct Mma {
  static float element(const std::uint32_t* registers, int number) {
    return T::from_bits(registers[number / 2] >> number % 2 * 16);
  }

  static void run(const auto& lane) {
    multiply_add<float, 8, 16>(
        [&](int i, int j) -> float& { return lane(4 * (i % 8) + j / 2).sums[i / 8][j % 2]; },
        [&](int i, int k) {
          return element(lane(4 * (i % 8) + k % 8 / 2).a, 4 * (k / 8) + 2 * (i / 8) + k % 2);
        },
        [&](int k, int j) { return element(lane(4 * j + k % 8 / 2).b, 2 * (k / 8) + k % 2); });
  }

  float* sums[2];
  const std::uint32_t* a;
  const std::uint32_t* b;
};

/// `.f64` for double, and `.tf32` for float. A is 16 x 8 in four elements a lane, B is 8 x 8 in
/// two, and the sum is 16 x 8 in four.
template <class Real>
struct WideMma {
  static double factor(double bits) { return bits; }
  static float factor(float bits) {
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(bits) >> 13 << 13);
  }

  static void run(const auto& lane) {
    multiply_add<Real, 8, 8>(
        [&](int i, int j) -> Real& { return lane(4 * (i % 8) + j / 2).sums[i / 8][j % 2]; },
        [&](int i, int k) { return factor(lane(4 * (i % 8) + k % 4).a[2 * (k / 4) + i / 8]); },
        [&](int k, int j) { return factor(lane(4 * j + k % 4).b[k / 4]); });
  }

  Real* sums[2];
  const Real* a;
  const Real* b;
};

/// AMD's matrix instruction calculator, --detail-instruction of v_mfma_f32_16x16x16_f16 and _bf16,
/// v_mfma_f32_16x16x4_f32 and v_mfma_f64_16x16x4_f64.
template <class T, int Width>
struct Mfma {
  using Real = detail::RealOf<T>;
  static constexpr int depth = sizeof(T) == 2 ? 16 : 4;
  static_assert(4 * Width == depth, "there is no such instruction");

  /// On gfx90a the 16-bit instructions read a subnormal as zero, whatever the wavefront's mode.
  static Real factor(T element) {
    const Real value = element;
    const Real least_normal = std::numeric_limits<T>::min();
    return sizeof(T) == 2 && std::abs(value) < least_normal ? std::copysign(Real{0}, value) : value;
  }

  static void run(const auto& lane) {
    multiply_add<Real, 16, depth>(
        [&](int i, int j) -> Real& {
          return std::is_same_v<T, double> ? lane(16 * (i % 4) + j).d[i / 4]
                                           : lane(16 * (i / 4) + j).d[i % 4];
        },
        [&](int i, int k) { return factor(lane(16 * (k / Width) + i).a[k % Width]); },
        [&](int k, int j) { return factor(lane(16 * (k / Width) + j).b[k % Width]); });
  }

  Real* d;
  detail::Pack<T, Width> a;
  detail::Pack<T, Width> b;
};

}  // namespace

template <bool Transposed>
void PtxInstructions::deal_out(std::uint32_t (&registers)[4], const void* line) {
  together(LoadMatrices<Transposed>{registers, line});
}

template <class T>
void PtxInstructions::mma(float* upper, float* lower, const std::uint32_t* a,
                          const std::uint32_t* b) {
  together(Mma<T>{{upper, lower}, a, b});
}

template <class Real>
void PtxInstructions::mma_m16n8k8(Real* upper, Real* lower, const Real* a, const Real* b) {
  together(WideMma<Real>{{upper, lower}, a, b});
}

template <class T, int Width>
void CdnaInstructions::mfma(detail::RealOf<T> (&d)[4], const detail::Pack<T, Width>& a,
                            const detail::Pack<T, Width>& b) {
  together(Mfma<T, Width>{d, a, b});
}

using Words = const std::uint32_t*;
template <class T, int Width>
using Operand = const detail::Pack<T, Width>&;

template void PtxInstructions::deal_out<false>(std::uint32_t (&)[4], const void*);
template void PtxInstructions::deal_out<true>(std::uint32_t (&)[4], const void*);
template void PtxInstructions::mma<float16>(float*, float*, Words, Words);
template void PtxInstructions::mma<bfloat16>(float*, float*, Words, Words);
template void PtxInstructions::mma_m16n8k8(float*, float*, const float*, const float*);
template void PtxInstructions::mma_m16n8k8(double*, double*, const double*, const double*);
template void CdnaInstructions::mfma(float (&)[4], Operand<float16, 4>, Operand<float16, 4>);
template void CdnaInstructions::mfma(float (&)[4], Operand<bfloat16, 4>, Operand<bfloat16, 4>);
template void CdnaInstructions::mfma(float (&)[4], Operand<float, 1>, Operand<float, 1>);
template void CdnaInstructions::mfma(double (&)[4], Operand<double, 1>, Operand<double, 1>);

}  // namespace quern::emulator
