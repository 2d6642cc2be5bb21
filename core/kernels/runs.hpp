// Rows that come in runs of one length, with any gap between two runs: the queries of several
// heads, or the keys of several pages.
#pragma once

#include "core/kernels/line.hpp"

namespace quern::detail {

/// A row, as the number of its run and its place in that.
struct RunPlace {
  Index run;
  Index place;
};

class Runs {
 public:
  explicit Runs(Index length = 1) : length_(length), divisor_(length) {}

  QUERN_INLINE Index length() const { return length_; }

  QUERN_INLINE RunPlace operator[](Index row) const {
    const Index place = take_digit(row, length_);
    return {row, place};
  }

  /// The row that is a few `steps` on. This is far cheaper than starting anew.
  QUERN_INLINE RunPlace after(RunPlace start, int steps) const {
    int beyond = steps - clamp_to(length_ - start.place, 1 << 30);
    if (beyond < 0) return {start.run, start.place + steps};
    const int place = divisor_.take_digit(beyond);
    return {start.run + 1 + beyond, place};
  }

 private:
  Index length_;
  Divisor divisor_;
};

/// A `Matrix` of such rows, in which the runs are evenly spaced.
template <class T>
struct RunMatrix : Matrix<T> {
  /// For a small `row`.
  QUERN_INLINE RunMatrix from(int row, Index col) const {
    const RunPlace to = runs.after({0, place}, row);
    RunMatrix moved{Matrix<T>::from(to.place - place, col), run_stride, runs, to.place};
    moved.data += to.run * run_stride;
    moved.rows = this->rows - row;
    return moved;
  }

  Index run_stride;
  const Runs& runs;
  Index place;  ///< of the first row
};

template <int Width, class T>
QUERN_INLINE bool has_packed_rows(const RunMatrix<T>& matrix) {
  return matrix.run_stride % Width == 0 &&
         has_packed_rows<Width>(static_cast<const Matrix<T>&>(matrix));
}

}  // namespace quern::detail
