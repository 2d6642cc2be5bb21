// A thread's elements of one of the rows that lie side by side.
#pragma once

#include "core/patterns/rows/kernels/slice.hpp"

namespace quern::detail {

/// Some consecutive elements of one row. It steps from each to the next, as their addresses would
/// otherwise take most of the instructions.
template <class Backend, class T, class Problem, int Size>
class StripSlice
    : public RowSlice<Backend, T, Problem, SliceShape{Fit::whole, Direction::across, 1, Size}> {
  using Base = RowSlice<Backend, T, Problem, SliceShape{Fit::whole, Direction::across, 1, Size}>;
  /// A second form of each walk, without guards, would only add to a short one's code.
  static constexpr bool is_long = Size > 8;

 public:
  QUERN_INLINE StripSlice(const Problem& problem, int row, int member)
      : Base(problem, row, row < static_cast<int>(problem.starts.count)), first_(member * Size) {
    const auto cut = this->cut();
    this->select(first_, 1, min(cut.end - first_, Size));
    this->set_first(true, cut, member);
  }

  QUERN_INLINE auto load(int tensor, T filler = {}) const {
    Batch<T, Size, 1> batch;
    walk(tensor, [&](int i, const T* element, bool is_there) {
      batch.packs[i] = {is_there ? *element : filler};
    });
    return decltype(batch){batch};
  }

  template <class Use>
  QUERN_INLINE void for_each_of(int tensor, const Use& use) const {
    walk(tensor, [&](int i, const T* element, bool is_there) {
      use(i, Backend::widen(is_there ? *element : T{}));
    });
  }

  template <class Value>
  QUERN_INLINE void store(int tensor, const Value& value) const {
    walk(tensor, [&](int i, T* element, bool is_there) {
      const T rounded = narrow<Backend, T, 1>([&](int /*n*/) { return value(i); })[0];
      if (is_there) *element = rounded;
    });
  }

  template <class Value>
  QUERN_INLINE void output(const Value& value) const {
    store(Problem::y, value);
  }

  /// Asks for the cache lines of the input's element `i`, and of those in the rows after this one.
  QUERN_INLINE void prefetch(int i, int count) const {
    if (i >= Size || !this->has(i)) return;
    const T* const element = this->template address<T>(Problem::x, first_ + i);
    QUERN_UNROLL_BY(1)
    for (int row = 0; row < count; row += 128 / sizeof(T)) Backend::prefetch(element + row);
  }

 private:
  /// Calls `visit(i, address, is_there)` for each place.
  template <class Visit>
  QUERN_INLINE void walk(int tensor, const Visit& visit) const {
    T* element = this->template address<T>(tensor, Backend::afresh(first_));
    const Index stride = this->problem().along.strides[tensor];
    const bool is_parameter = Problem::Parameters::has(tensor);
    if (is_long && this->has(Size - 1) && (!is_parameter || stride == 1)) {
      QUERN_UNROLL
      for (int i = 0; i < Size; ++i) {
        visit(i, element, true);
        element = is_parameter ? element + 1 : Backend::step(element, stride);
      }
    } else {
      QUERN_UNROLL
      for (int i = 0; i < Size; ++i, element = Backend::step(element, stride))
        visit(i, element, this->has(i));
    }
  }

  int first_;
};

}  // namespace quern::detail
