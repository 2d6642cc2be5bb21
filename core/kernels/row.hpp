// One row of a reduction, as the group of threads that owns it sees it.
#pragma once

#include "core/kernels/layout.hpp"
#include "core/kernels/line.hpp"

namespace quern::detail {

/// The group's threads take the row's packs in turn. Packs follow the boundaries in the input's
/// memory, not the row's start, so a misaligned row has narrow accesses only at its two ends.
template <class Backend, class T>
class Row {
 public:
  static constexpr int width = pack_width<T>;

  /// A `row` past the last is empty.
  QUERN_INLINE Row(const Lines& rows, Index row, PowerOfTwo group, int thread)
      : Row(rows, rows.starts[min(row, rows.starts.count - 1)],
            row < rows.starts.count ? rows.along.extent : 0, group, thread) {}

  /// Whether this thread's pack number `pack`, or a later one, can hold part of the row.
  QUERN_INLINE bool reaches(Index pack) const { return position(pack) < length_; }

  QUERN_INLINE Pack<T, width> load(Index pack, T outside) const {
    return x_.load(position(pack), outside);
  }

  /// Stores `value(0)`, `value(1)`, ..., rounded.
  template <class Value>
  QUERN_INLINE void store(Index pack, const Value& value) const {
    y_.store(position(pack), narrow<Backend, T, width>(value));
  }

 private:
  QUERN_INLINE Row(const Lines& rows, Offsets<2> start, Index length, PowerOfTwo group, int thread)
      : lead_(rows.along.strides[0] == 1
                  ? misalignment<width>(static_cast<const T*>(rows.x) + start[0])
                  : 0),
        first_(thread % group * width - lead_),
        step_(group.value() * width),
        length_(length),
        x_(static_cast<const T*>(rows.x) + start[0], rows.along.strides[0], length, lead_),
        y_(static_cast<T*>(rows.y) + start[1], rows.along.strides[1], length, lead_) {}

  QUERN_INLINE Index position(Index pack) const { return first_ + pack * step_; }

  int lead_;
  int first_;
  int step_;
  Index length_;
  Line<Backend, const T, width> x_;
  Line<Backend, T, width> y_;
};

/// The same for rows that fit in registers and are made of whole, aligned packs on both sides. It
/// needs no guard but `reaches`, and so leaves a kernel a fraction of the instructions.
template <class Backend, class T>
class PackedRow {
 public:
  static constexpr int width = pack_width<T>;

  QUERN_INLINE PackedRow(const Lines& rows, Index row, PowerOfTwo group, int thread)
      : step_(group.value() * width) {
    const int first = thread % group * width;
    const auto start = rows.starts[min(row, rows.starts.count - 1)];
    x_ = static_cast<const T*>(rows.x) + start[0] + first;
    y_ = static_cast<T*>(rows.y) + start[1] + first;
    remaining_ = row < rows.starts.count ? static_cast<int>(rows.along.extent) - first : 0;
  }

  QUERN_INLINE bool reaches(int pack) const { return pack * step_ < remaining_; }

  QUERN_INLINE Pack<T, width> load(int pack, T /*outside*/) const {
    return Backend::template load<width>(x_ + pack * step_);
  }

  template <class Value>
  QUERN_INLINE void store(int pack, const Value& value) const {
    Backend::store(y_ + pack * step_, narrow<Backend, T, width>(value));
  }

 private:
  const T* x_;
  T* y_;
  int step_;
  int remaining_;
};

}  // namespace quern::detail
