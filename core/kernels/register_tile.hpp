// A matrix spread over the registers of one subgroup, as a grid of the back end's atoms.
#pragma once

#include "core/kernels/line.hpp"
#include "core/kernels/reduce.hpp"

namespace quern::detail {

/// A lane holds `lane_rows` x `lane_cols` of the values, which start at zero.
template <class Backend, class T, int Rows, int Cols>
class RegisterTile {
  using Atom = typename Backend::template Atom<T>;
  using Real = RealOf<T>;
  static constexpr int row_atoms = Rows / Atom::rows;
  static constexpr int col_atoms = Cols / Atom::cols;
  static_assert(Rows % Atom::rows == 0 && Cols % Atom::cols == 0);

 public:
  static constexpr int lane_rows = row_atoms * Atom::lane_rows;
  static constexpr int lane_cols = col_atoms * Atom::lane_cols;

  QUERN_INLINE explicit RegisterTile(int lane) : lane_(lane) {}

  QUERN_INLINE Real& operator()(int i, int j) {
    return sums_[i / Atom::lane_rows][j / Atom::lane_cols]
        .values[i % Atom::lane_rows][j % Atom::lane_cols];
  }

  /// Where this lane's value `(i, j)` lies in the tile.
  QUERN_INLINE int row(int i) const {
    return i / Atom::lane_rows * Atom::rows + Atom::row(lane_, i % Atom::lane_rows);
  }
  QUERN_INLINE int col(int j) const {
    return j / Atom::lane_cols * Atom::cols + Atom::col(lane_, j % Atom::lane_cols);
  }

  /// Calls `visit(value, j)` for this lane's values in its row `i`.
  template <class Visit>
  QUERN_INLINE void for_each_in_row(int i, const Visit& visit) {
    QUERN_UNROLL
    for (int j = 0; j < lane_cols; ++j) visit((*this)(i, j), j);
  }

  /// Adds `other`, and leaves zeros in it.
  QUERN_INLINE void take(RegisterTile& other) {
    QUERN_UNROLL
    for (int i = 0; i < lane_rows; ++i) {
      other.for_each_in_row(i, [&](Real& value, int j) {
        (*this)(i, j) += value;
        value = 0;
      });
    }
  }

  /// Combines `value` over the lanes that share a row.
  template <class Combine>
  QUERN_INLINE static Real across_row(Real value, Combine combine) {
    return reduce_lanes<Backend>(value, combine, Atom::lanes_per_row, Atom::lane_step);
  }

  /// Adds the product of two `OperandTile`s, from the given outer indices on.
  template <class Left, class Right>
  QUERN_INLINE void add_product(const Left& a, int first_row, const Right& b, int first_col) {
    QUERN_UNROLL_BY(8)
    for (int deep = 0; deep < Left::depth; deep += Atom::depth) {
      add_step([&](int r) { return Atom::load_a(a, first_row + r * Atom::rows, deep, lane_); },
               [&](int c) { return Atom::load_b(b, first_col + c * Atom::cols, deep, lane_); });
    }
  }

  /// Adds the product of another tile in registers, rounded to `T` if the atom needs that, and an
  /// `OperandTile`.
  template <int Depth, class Right>
  QUERN_INLINE void add_product(const RegisterTile<Backend, T, Rows, Depth>& a, const Right& b) {
    QUERN_UNROLL
    for (int deep = 0; deep < Depth; deep += Atom::depth) {
      const int step = deep % Atom::cols / Atom::depth;
      add_step([&](int r) { return Atom::to_a(a.sums_[r][deep / Atom::cols], step, lane_); },
               [&](int c) { return Atom::load_b(b, c * Atom::cols, deep, lane_); });
    }
  }

  /// Replaces what the tile covers of `target` by `result(i, value, old)`. Unless `reads_old`, the
  /// old values are not read, and pass as zeros.
  template <class Result>
  QUERN_INLINE void store(const Matrix<T>& target, bool reads_old, const Result& result) {
    constexpr int run = Atom::run;
    QUERN_UNROLL
    for (int i = 0; i < lane_rows; ++i) {
      if (row(i) >= target.rows) continue;
      const auto line = row_of<Backend, run>(target, row(i));
      QUERN_UNROLL
      for (int j = 0; j < lane_cols; j += run) {
        const auto old = reads_old ? line.load(col(j)) : Pack<T, run>{};
        line.store(col(j), narrow<Backend, T, run>([&](int n) {
                     return result(i, (*this)(i, j + n), Backend::widen(old[n]));
                   }));
      }
    }
  }

 private:
  template <class, class, int, int>
  friend class RegisterTile;

  /// One atom's depth: each left and each right operand is fetched once.
  template <class LoadA, class LoadB>
  QUERN_INLINE void add_step(const LoadA& load_a, const LoadB& load_b) {
    typename Atom::A a[row_atoms];
    QUERN_UNROLL
    for (int r = 0; r < row_atoms; ++r) a[r] = load_a(r);
    QUERN_UNROLL
    for (int c = 0; c < col_atoms; ++c) {
      const typename Atom::B b = load_b(c);
      QUERN_UNROLL
      for (int r = 0; r < row_atoms; ++r) Atom::multiply_add(sums_[r][c], a[r], b);
    }
  }

  typename Atom::Sum sums_[row_atoms][col_atoms] = {};
  int lane_;
};

}  // namespace quern::detail
