// Copies, with each byte read and written once. Where input and output are contiguous on different
// axes, a task is a tile of their plane: it is transposed in registers on its way into scratch, and
// leaves from there in runs of whole cache lines. Otherwise a task is a piece of one line.
#pragma once

#include <cstdint>
#include <cstring>

#include "backends/openmp/simd/vector/blocks.hpp"
#include "backends/openmp/simd/vector/positions.hpp"
#include "core/ops/permute/problem.hpp"
#include "core/runtime/canonical.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class T>
HWY_INLINE void copy_line(const T* from, Index from_stride, T* to, Index to_stride, Index count) {
  for (Index i = 0; i < count; ++i) to[i * to_stride] = from[i * from_stride];
}

template <class T>
HWY_INLINE void copy_run(const T* from, T* to, Index count, bool non_temporal) {
  if (non_temporal) return copy_non_temporal(from, count, to);
  if (count < lanes<T>) return copy_line(from, 1, to, 1, count);
  for (Index i = 0; i < count - lanes<T>; i += lanes<T>) store(load(from + i), to + i);
  store(load(from + count - lanes<T>), to + count - lanes<T>);
}

template <class T>
void copy_lines(const Threads& threads, const Label& label, const Lines& lines, bool in_runs) {
  constexpr Index length = 4096;
  const Axis<2>& along = lines.along;
  const Index pieces = divide_up(along.extent, length);
  const bool non_temporal = outgrows_cache(lines.elements() * sizeof(T)) && along.extent >= 64;
  const auto work = [&](Index first, Index last, Scratch& /*scratch*/) {
    for_each_piece(lines.starts, pieces, first, last, [&](const Offsets<2>& start, Index piece) {
      const Index at = piece * length;
      const T* const from = static_cast<const T*>(lines.x) + start[0] + at * along.strides[0];
      T* const to = static_cast<T*>(lines.y) + start[1] + at * along.strides[1];
      const Index count = min(length, along.extent - at);
      if (in_runs) return copy_run(from, to, count, non_temporal);
      copy_line(from, along.strides[0], to, along.strides[1], count);
    });
    if (non_temporal) fence_non_temporal();
  };
  threads.share(label, lines.starts.count * pieces, lines.elements() / (in_runs ? 8 : 2), work);
}

template <class T>
class TileCopy {
  static constexpr Index edge = 512 / sizeof(T);
  static constexpr Index band = cache_line / sizeof(T);  ///< rows that are transposed together
  struct Tile {
    T elements[edge * pitch_for<T>(edge)];
  };

 public:
  TileCopy(const Planes& planes, bool in_vectors)
      : planes_(planes),
        in_vectors_(in_vectors),
        non_temporal_(outgrows_cache(planes.elements() * sizeof(T))),
        height_(side_beside(planes.across.extent)),
        width_(side_beside(planes.along.extent)),
        tiles_across_(divide_up(planes.across.extent, width_)),
        tiles_(tiles_across_ * divide_up(planes.along.extent, height_)) {}

  Index tasks() const { return planes_.starts.count * tiles_; }

  void operator()(Index first, Index last, Scratch& scratch) const {
    for_each_piece(planes_.starts, tiles_, first, last, [&](const Offsets<2>& start, Index tile) {
      const Index col = divmod(tile, tiles_across_) * width_;
      Matrix<const T> from = planes_.input<T>(start).from(tile * height_, col);
      from.rows = min(from.rows, height_);
      from.cols = min(from.cols, width_);
      copy(from, planes_.output<T>(start).from(tile * height_, col), scratch.as<Tile>());
    });
    if (non_temporal_) fence_non_temporal();
  }

 private:
  /// A thin plane gets long tiles.
  static Index side_beside(Index other) { return other < edge / 4 ? 4 * edge : edge; }

  void copy(const Matrix<const T>& from, const Matrix<T>& to, Tile& tile) const {
    if (!in_vectors_) {
      for (Index col = 0; col < from.cols; ++col) {
        copy_line(from.from(0, col).data, from.row_stride, to.from(0, col).data, to.row_stride,
                  from.rows);
      }
    } else if (min(to.cols, planes_.along.extent) < edge / 4 || height_ != width_) {
      transpose_block(from.data, from.row_stride, from.rows, from.cols, to.data, to.col_stride);
    } else {
      const Dense<T> transposed{tile.elements, pitch_for<T>(edge)};
      for (Index top = 0; top < from.rows; top += band) transpose_band(from, top, transposed);
      for (Index col = 0; col < from.cols; ++col) {
        copy_run(transposed[col], to.from(0, col).data, from.rows, non_temporal_);
      }
    }
  }

  /// From memory, it goes square by square, and fetches as many lines of the next band with each:
  /// all at once would stall the core.
  void transpose_band(const Matrix<const T>& from, Index top, Dense<T> transposed) const {
    const Index rows = min(band, from.rows - top);
    Index col = 0;
    for (; non_temporal_ && rows == band && col + band <= from.cols; col += band) {
      HWY_UNROLL(32)
      for (Index i = 0; i < band; ++i) fetch_line(from, top + band, col + i);
      transpose_lines(from.from(top, col).data, from.row_stride, transposed[col] + top,
                      transposed.pitch);
    }
    if (col == from.cols) return;
    transpose_block(from.from(top, col).data, from.row_stride, rows, from.cols - col,
                    transposed[col] + top, transposed.pitch);
  }

  /// One of the `edge` lines of the band at `top`, whose rows are too short for the processor to
  /// fetch ahead by itself. The band after the last is the first of the next tile.
  HWY_INLINE static void fetch_line(const Matrix<const T>& from, Index top, Index line) {
    const Index first = top < from.rows ? top * from.row_stride : edge;
    const Index col = divmod(line, edge / band) * band;
    prefetch(from.data, (first + line * from.row_stride + col) * Index{sizeof(T)});
  }

  const Planes& planes_;
  bool in_vectors_;
  bool non_temporal_;
  Index height_;  ///< of a tile of the input, whose rows run across
  Index width_;
  Index tiles_across_;
  Index tiles_;  ///< of a plane
};

template <class T>
void schedule_copy(const Threads& threads, const PermuteProblem& lines) {
  const Planes planes = planes_of(lines);
  const bool transposes = packed_across(planes);
  const bool in_vectors = planes.across.strides[0] == 1 && planes.along.strides[1] == 1 &&
                          take_schedule("packed_tiles", transposes);
  if (in_vectors || take_schedule("boxes", transposes)) {
    const TileCopy<T> copy(planes, in_vectors);
    return threads.share(lines.label.or_else(in_vectors ? "packed_tiles" : "boxes"), copy.tasks(),
                         planes.elements() / 3, copy);
  }
  const bool in_runs = has_contiguous_lines(lines) && take_schedule("packed");
  copy_lines<T>(threads, lines.label.or_else(in_runs ? "packed" : "scalar"), lines, in_runs);
}

template <class Real>
void schedule(const Threads& threads, const PermuteProblem& lines) {
  if (size_of(lines.type) == 2) return schedule_copy<std::uint16_t>(threads, lines);
  schedule_copy<Real>(threads, lines);
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
