// Rows that come in runs of one length, with any gap between two runs: the queries of several
// heads, or the keys of several pages.
#pragma once

#include "core/tile/line.hpp"

namespace quern::detail {

/// A row, as the number of its run and its place in that.
template <class Position>
struct RunPlace {
  Position run;
  Position place;
};

class Runs {
 public:
  explicit Runs(Index length = 1) : length_(length), divisor_(length) {}

  QUERN_INLINE Index length() const { return length_; }

  QUERN_INLINE RunPlace<int> operator[](int row) const {
    const int place = divisor_.divmod(row);
    return {row, place};
  }

  /// The rare huge row takes a long division. A compiler's own is so much code that on RDNA a
  /// kernel with many would outgrow the reach of its branches.
  QUERN_INLINE RunPlace<Index> operator[](Index row) const {
    Index run = 0;
    QUERN_UNROLL_BY(1)
    for (int bit = 62; row >> 31 != 0 && bit >= 0; --bit) {
      if ((row >> bit) < length_) continue;
      row -= length_ << bit;
      run += Index{1} << bit;
    }
    if (row >> 31 != 0) return {run, row};
    const RunPlace<int> rest = (*this)[static_cast<int>(row)];
    return {run + rest.run, rest.place};
  }

  /// The row that is a few `steps` on from a place in the first run.
  QUERN_INLINE RunPlace<int> after(int place, int steps) const { return (*this)[place + steps]; }

  QUERN_INLINE RunPlace<Index> after(Index place, int steps) const {
    const int beyond = steps - clamp_to(length_ - place, 1 << 30);
    const RunPlace<int> further = (*this)[max(beyond, 0)];
    return {beyond < 0 ? 0 : 1 + further.run, beyond < 0 ? place + steps : further.place};
  }

 private:
  Index length_;
  Divisor divisor_;
};

/// A `Matrix` of such rows, in which the runs are evenly spaced.
template <class T, class Position>
struct RunMatrix : Matrix<T> {
  /// For a small `row`.
  QUERN_INLINE RunMatrix from(int row, Index col) const {
    const RunPlace<Position> to = runs.after(place, row);
    RunMatrix moved{Matrix<T>::from(to.place - place, col), run_stride, runs, to.place};
    moved.data += to.run * run_stride;
    moved.rows = this->rows - row;
    return moved;
  }

  Index run_stride;
  const Runs& runs;
  Position place;  ///< of the first row
};

template <int Width, class T, class Position>
QUERN_INLINE bool has_packed_rows(const RunMatrix<T, Position>& matrix) {
  return matrix.run_stride % Width == 0 &&
         has_packed_rows<Width>(static_cast<const Matrix<T>&>(matrix));
}

}  // namespace quern::detail
