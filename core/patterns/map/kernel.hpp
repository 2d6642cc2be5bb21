// y = formula(x, y), line by line. A group of threads owns a piece of one line, so short lines
// share a team. Each thread has all its packs in flight before it uses the first. There is no
// scratch, and each byte moves once.
#pragma once

#include "core/base/layout.hpp"
#include "core/base/tuning.hpp"
#include "core/tile/line.hpp"

namespace quern::detail {

template <class Backend, class T>
struct Axpby {
  QUERN_INLINE bool reads_x() const { return alpha != 0; }
  QUERN_INLINE bool reads_y() const { return beta != 0; }

  template <int Width>
  QUERN_INLINE Pack<T, Width> operator()(const Pack<T, Width>& x, const Pack<T, Width>& y) const {
    return narrow<Backend, T, Width>(
        [&](int i) { return alpha * Backend::widen(x[i]) + beta * Backend::widen(y[i]); });
  }

  RealOf<T> alpha;
  RealOf<T> beta;
};

struct Copy {
  QUERN_INLINE static bool reads_x() { return true; }
  QUERN_INLINE static bool reads_y() { return false; }

  template <class Values>
  QUERN_INLINE Values operator()(const Values& x, const Values& /*y*/) const {
    return x;
  }
};

/// A `Width` above 1 needs contiguous lines.
template <class Backend, class T, int Width, LineTile Tile, class Formula>
class Elementwise {
 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  struct Scratch {};

  Elementwise(const Lines& lines, Formula formula)
      : lines_(lines),
        formula_(formula),
        group_(divide_up(lines.along.extent, Width * Tile.packs), threads),
        pieces_(divide_up(lines.along.extent, group_.value() * Width * Tile.packs)) {}

  Index teams() const { return pieces_ * divide_up(lines_.starts.count, threads / group_); }
  double work() const { return lines_.elements() / 2; }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& /*scratch*/) const {
    Index rank = team.rank();
    const Index piece = divmod(rank, pieces_);
    const Index line = rank * (threads / group_) + team.thread() / group_;
    if (line >= lines_.starts.count) return;

    const Index length = lines_.along.extent;
    const auto stride = [&](int tensor) { return Width > 1 ? 1 : lines_.along.strides[tensor]; };
    const auto start = lines_.starts[line];
    const Line<Backend, const T, Width> x(static_cast<const T*>(lines_.x) + start[0], stride(0),
                                          length);
    const Line<Backend, T, Width> y(static_cast<T*>(lines_.y) + start[1], stride(1), length);
    const int step = group_.value() * Width;
    const Index first = piece * Tile.packs * step + team.thread() % group_ * Width;

    Pack<T, Width> xs[Tile.packs];
    Pack<T, Width> ys[Tile.packs];
    QUERN_UNROLL
    for (int p = 0; p < Tile.packs; ++p) {
      if (first + p * step >= length) break;
      xs[p] = formula_.reads_x() ? x.load(first + p * step) : Pack<T, Width>{};
      ys[p] = formula_.reads_y() ? y.load(first + p * step) : Pack<T, Width>{};
    }
    QUERN_UNROLL
    for (int p = 0; p < Tile.packs; ++p) {
      if (first + p * step >= length) break;
      y.store(first + p * step, formula_(xs[p], ys[p]));
    }
  }

 private:
  Lines lines_;
  Formula formula_;
  PowerOfTwo group_;
  Index pieces_;  ///< of one line
};

}  // namespace quern::detail
