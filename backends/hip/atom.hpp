// The atom of CDNA 2 and later: 16 x 16 x 16 in every type, as one v_mfma for 16-bit types and as
// four of depth 4 for float and double.
//
// AMD's matrix instruction calculator (--detail-instruction, for CDNA 2 and CDNA 3) has both
// operands' outer index at lane % 16, and their depth going with lane / 16. The result's column is
// lane % 16, and register r has its row 4 * (lane / 16) + r; for double, 4 * r + lane / 16.
//
// The atom swaps the operands, which transposes the result, and for double it permutes the columns
// to match. A lane then holds four neighbours of one row, in a sum and in an operand alike.
#pragma once

#include <type_traits>

#include "backends/portable/atom.hpp"

namespace quern::detail::hip {

template <class Backend, class T>
struct MfmaAtom {
  using Real = RealOf<T>;

  static constexpr int rows = 16;
  static constexpr int cols = 16;
  static constexpr int depth = 16;
  static constexpr int lane_rows = 1;
  static constexpr int lane_cols = 4;
  static constexpr int run = min(4, pack_width<T>);
  static constexpr int lanes_per_row = 4;
  static constexpr int lane_step = 16;

  using A = Pack<T, 4>;
  using B = Pack<T, 4>;

  struct Sum {
    Real values[lane_rows][lane_cols];
  };

  QUERN_INLINE static int row(int lane, int /*i*/) { return lane % 16; }
  QUERN_INLINE static int col(int lane, int j) { return lane / 16 * 4 + j; }

  template <class Tile>
  QUERN_INLINE static A load_a(const Tile& tile, int first_row, int first_depth, int lane) {
    return load(tile, first_row, first_depth, lane % 16, lane / 16 * 4);
  }

  template <class Tile>
  QUERN_INLINE static B load_b(const Tile& tile, int first_col, int first_depth, int lane) {
    const int column = std::is_same_v<T, double> ? lane % 4 * 4 + lane % 16 / 4 : lane % 16;
    return load(tile, first_col, first_depth, column, lane / 16 * 4);
  }

  QUERN_INLINE static A to_a(const Sum& sum, int /*step*/, int /*lane*/) {
    return narrow<Backend, T, 4>([&](int j) { return sum.values[0][j]; });
  }

  QUERN_INLINE static void multiply_add(Sum& sum, const A& a, const B& b) {
    if constexpr (sizeof(T) == 2 && !widens) {
      Backend::mfma(sum.values[0], b, a);
    } else {
      QUERN_UNROLL
      for (int k = 0; k < 4; ++k) {
        Backend::mfma(sum.values[0], Pack<Real, 1>{Backend::widen(b[k])},
                      Pack<Real, 1>{Backend::widen(a[k])});
      }
    }
  }

 private:
  /// Where the 16-bit instructions would lose subnormals, those types take float's.
  static constexpr bool widens = Backend::mfma_flushes_subnormals;

  template <class Tile>
  QUERN_INLINE static Pack<T, 4> load(const Tile& tile, int outer, int deep, int own_outer,
                                      int own_deep) {
    constexpr int width = Tile::along_depth ? run : 1;
    return Pack<T, 4>::generate([&](int k) {
      return Backend::template load<width>(
          tile.at(outer, deep + k / width * width, own_outer, own_deep))[k % width];
    });
  }
};

template <class Backend, class T>
using PlainFmaAtom = portable::FmaAtom<Backend, T, Backend::subgroup_width / 8, 2,
                                       pack_width<RealOf<T>>, pack_width<RealOf<T>>>;

template <class Backend, class T>
struct FmaAtom : PlainFmaAtom<Backend, T> {
  /// Left free, the compiler loads the operands of more atoms ahead than it has registers for.
  QUERN_INLINE static void multiply_add(auto& sum, const auto& a, const auto& b) {
    PlainFmaAtom<Backend, T>::multiply_add(sum, a, b);
    Backend::keep_order();
  }
};

template <class Backend, class T>
using Atom = std::conditional_t<Backend::has_mfma, MfmaAtom<Backend, T>, FmaAtom<Backend, T>>;

}  // namespace quern::detail::hip
