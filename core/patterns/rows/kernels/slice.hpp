// The elements of a row reduction that one thread holds at a time, and how they move.
//
// Along a row, a slice is some of its packs. A row that does not begin and end on pack boundaries
// also has loose elements at its two ends, and its first threads take one of those each. Across
// rows, a pack holds one element of each of some neighbouring rows.
//
// On a GPU only loads and stores are guarded: arithmetic also runs over the places that a slice
// leaves empty, which hold a filler. A lone thread stops at the first of them.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/base/pack.hpp"
#include "core/patterns/rows/kernels/start.hpp"
#include "core/patterns/rows/problem.hpp"
#include "core/tile/cut.hpp"

namespace quern::detail {

struct SliceShape {
  Fit fit;
  Direction direction;
  int width;     ///< of a pack
  int packs;     ///< at most
  int sure = 0;  ///< packs that every slice of a real row has
};

/// A slice's elements of one tensor, as they were loaded.
template <class Element, int Packs, int Width>
struct Batch {
  QUERN_INLINE Element operator[](int i) const {
    return i < Packs * Width ? packs[i / Width][i % Width] : loose;
  }

  Pack<Element, Width> packs[Packs];
  Element loose;
};

template <class Backend, class T, class RowsProblem, SliceShape Shape>
class RowSlice {
  static constexpr int width = Shape.width;
  static constexpr bool across = Shape.direction == Direction::across;
  static constexpr bool general = Shape.fit == Fit::general;
  static constexpr bool has_loose = !across && width > 1 && Shape.fit != Fit::whole;
  static constexpr bool is_lone = Backend::subgroup_width == 1;
  using Start = std::conditional_t<general, AnyStart<RowsProblem>, SmallStart<RowsProblem>>;

 public:
  using Problem = RowsProblem;
  using Position = typename Start::Position;
  using RowCut = Cut<has_loose ? width : 1, Position>;

  template <class Element>
  using BatchOf = Batch<Element, Shape.packs, width>;

  static constexpr int rows = across ? width : 1;
  static constexpr int size = Shape.packs * width + (has_loose ? 1 : 0);
  static constexpr int reach = across ? 1 : width;  ///< of a pack, along a row

  QUERN_INLINE static constexpr int row_of(int i) { return i % rows; }

  /// How many rows, or packs of rows, there are for slices to take.
  static Index count(const Problem& problem) {
    const Index neighbours = problem.starts.axes[0].extent;
    return problem.starts.count / neighbours * divide_up(neighbours, rows);
  }

  /// A slice of one of those, or of nothing if it is not `real`. `select` then says which part.
  QUERN_INLINE RowSlice(const Problem& problem, Position number, bool real)
      : problem_(&problem), number_(number), real_(real) {
    Position row = number * rows;
    if constexpr (rows > 1 && general) {
      const Index neighbours = problem.starts.axes[0].extent;
      const Index first = divmod(number, divide_up(neighbours, rows)) * rows;
      row = number * neighbours + first;
      filled_ = clamp_to(neighbours - first, rows);
    }
    start_ = Start(problem, !general || real ? row : 0);
  }

  /// Packs follow the output's boundaries where they can, as narrow stores cost more than narrow
  /// loads, which the first cache gathers.
  QUERN_INLINE RowCut cut() const {
    int misaligned_by = 0;
    if constexpr (has_loose) {
      const auto of = [&](int tensor) {
        return along(tensor) == 1 ? misalignment<width>(address<T>(tensor, 0)) : 0;
      };
      const bool by_output = along(Problem::y) == 1 && !holds_floats(Problem::y);
      misaligned_by = by_output ? of(Problem::y) : of(Problem::x);
    }
    return {misaligned_by, real_ ? static_cast<Position>(problem_->along.extent) : 0};
  }

  /// Takes packs at `first`, `first + step` and so on, while `remaining` positions last.
  QUERN_INLINE void select(Position first, int step, int remaining) {
    first_ = first;
    step_ = step;
    remaining_ = remaining;
  }

  /// Makes this the first slice of its thread, or a later one. Of the threads of a row, `member` 0
  /// records its statistics.
  QUERN_INLINE void set_first(bool is_first, const RowCut& cut, int member) {
    loose_ = cut.loose(member);
    has_loose_ = has_loose && is_first && loose_ < cut.length;
    records_ = is_first && member == 0 && real_;
  }

  QUERN_INLINE const Problem& problem() const { return *problem_; }

  QUERN_INLINE Position number() const { return number_; }
  /// How many of a pack's elements belong to a row.
  QUERN_INLINE int filled() const { return filled_; }
  QUERN_INLINE bool is_real() const { return real_; }

  /// Whether element `i` is part of the row, and not a filler. Any answer will do if the row is not
  /// real.
  QUERN_INLINE bool has(int i) const {
    if (i >= Shape.packs * width) return has_loose_;
    return is_lone || i / width < Shape.sure || i / width * step_ < remaining_;
  }

  /// A pack's elements share the subtraction.
  QUERN_INLINE bool is_at(int i, Position position) const {
    if (i >= Shape.packs * width) return position == loose_;
    return position - (first_ + i / width * step_) == i % reach;
  }

  /// Whether any element is at `position`, as `is_at` has it.
  QUERN_INLINE bool covers(Position position) const {
    bool found = has_loose && position == loose_;
    QUERN_UNROLL
    for (int p = 0; p < Shape.packs; ++p) found |= is_below(position - (first_ + p * step_), reach);
    return found;
  }

  /// Calls `visit(i)` for each element, and perhaps for fillers.
  template <class Visit>
  QUERN_INLINE void for_each(const Visit& visit) const {
    for_each_place([&](int first, Position /*position*/, auto count) {
      QUERN_UNROLL
      for (int i = 0; i < count.value; ++i) visit(first + i);
    });
  }

  /// The same for those of one row.
  template <class Visit>
  QUERN_INLINE void for_each_in(int row, const Visit& visit) const {
    if constexpr (rows == 1) {
      for_each(visit);
    } else {
      for_each_place([&](int first, Position /*position*/, auto /*count*/) { visit(first + row); });
    }
  }

  /// Calls `visit(i, position, count)` for each pack and loose element that the slice has. Its
  /// elements are numbered from `i`, and `count` is a `std::integral_constant`.
  template <class Visit>
  QUERN_INLINE void for_each_piece(const Visit& visit) const {
    for_each_place([&](int first, Position position, auto count) {
      if (has(first)) visit(first, position, count);
    });
  }

  // Where the piece at `position` begins in `tensor`, and how far apart its elements are.

  QUERN_INLINE Index offset(int tensor, Position position) const {
    return start_.offset(*problem_, tensor, position);
  }

  QUERN_INLINE Index spacing(int tensor) const {
    return across ? problem_->starts.axes[0].strides[tensor] : along(tensor);
  }

  template <class Element>
  QUERN_INLINE Element* address(int tensor, Position position) const {
    if constexpr (!general && !across) {
      return start_.template address<Element>(*problem_, tensor, 0) + first_ + (position - first_);
    } else {
      return start_.template address<Element>(*problem_, tensor, position);
    }
  }

  template <class Element, int Count>
  QUERN_INLINE Pack<Element, Count> load_piece(int tensor, Position position) const {
    const Element* source = address<Element>(tensor, position);
    if (moves_whole<Count>(tensor, source)) return Backend::template load<Count>(source);
    return Pack<Element, Count>::generate(
        [&](int i) { return i < filled_ ? source[i * spacing(tensor)] : Element{}; });
  }

  template <class Element, int Count>
  QUERN_INLINE void store_piece(int tensor, Position position,
                                const Pack<Element, Count>& piece) const {
    Element* target = address<Element>(tensor, position);
    if (moves_whole<Count>(tensor, target)) return Backend::store(target, piece);
    QUERN_UNROLL
    for (int i = 0; i < Count; ++i) {
      if (i < filled_) target[i * spacing(tensor)] = piece[i];
    }
  }

  /// The batch of `piece(i, position, count)`.
  template <class Element, class Piece>
  QUERN_INLINE BatchOf<Element> gather(Element filler, const Piece& piece) const {
    BatchOf<Element> batch;
    batch.loose = filler;
    for_each_place([&](int i, Position position, auto count) {
      if constexpr (count.value == width) {
        batch.packs[i / width] = Pack<Element, width>::filled(filler);
        if (has(i)) batch.packs[i / width] = piece(i, position, count);
      } else {
        if (has(i)) batch.loose = piece(i, position, count)[0];
      }
    });
    // A copy: for AMD GPUs, Clang 21 garbles a lambda's reference to a result that is built in
    // place.
    return {batch};
  }

  /// The input's value in empty places.
  QUERN_INLINE static T filler() { return static_cast<T>(static_cast<RealOf<T>>(Problem::filler)); }

  template <class Element>
  QUERN_INLINE BatchOf<Element> load(int tensor, Element filler = {}) const {
    if constexpr (!general && !across && width == 1) {
      // Or each load that is guarded would work out the row's address again.
      const Element* const own =
          Backend::step(start_.template address<Element>(*problem_, tensor, 0), first_);
      return gather(filler, [&](int /*i*/, Position position, auto count) {
        if (!reaches_memory()) return Pack<Element, count.value>::filled(filler);
        return Backend::template load<count.value>(own + (position - first_));
      });
    } else {
      return gather(filler, [&](int /*i*/, Position position, auto count) {
        if (!reaches_memory()) return Pack<Element, count.value>::filled(filler);
        return load_piece<Element, count.value>(tensor, position);
      });
    }
  }

  /// Calls `use(i, value)` for each element of a tensor. Across rows, and unless the kernel is
  /// general, a parameter is the same for a whole pack.
  template <class Use>
  QUERN_INLINE void for_each_of(int tensor, const Use& use) const {
    const auto visit = [&](const auto& batch) {
      for_each([&](int i) { use(i, Backend::widen(batch[i])); });
    };
    if constexpr (!general && across) {
      if (Problem::Parameters::has(tensor)) {
        return visit(gather(T{}, [&](int /*i*/, Position position, auto /*count*/) {
          return Pack<T, width>::filled(*address<T>(tensor, position));
        }));
      }
    }
    with_type_of(tensor, [&](auto zero) { visit(load(tensor, zero)); });
  }

  /// Stores `value(i)` for each element, rounded.
  template <class Value>
  QUERN_INLINE void store(int tensor, const Value& value) const {
    with_type_of(tensor, [&]<class Element>(Element /*tag*/) {
      for_each_place([&](int first, Position position, auto count) {
        const auto piece =
            narrow<Backend, Element, count.value>([&](int i) { return value(first + i); });
        if (has(first) && reaches_memory()) store_piece(tensor, position, piece);
      });
    });
  }

  template <class Value>
  QUERN_INLINE void output(const Value& value) const {
    store(Problem::y, value);
  }

  /// What row `r` has of a tensor that has one element for each.
  template <class Element>
  QUERN_INLINE Element element_of_row(int tensor, int r) const {
    if (!problem_->has(tensor) || !real_ || r >= filled_) return {};
    return start_.template address<Element>(*problem_, tensor, 0)[r * spacing(tensor)];
  }

  QUERN_INLINE Index integer_of_row(int tensor, int r) const {
    return problem_->types[tensor] == ElementType::int32 ? element_of_row<std::int32_t>(tensor, r)
                                                         : element_of_row<std::int64_t>(tensor, r);
  }

  /// Stores `value(r)` for each row, in a tensor that has one element for each.
  template <class Value>
  QUERN_INLINE void record(int tensor, const Value& value) const {
    if (!problem_->has(tensor) || !records_) return;
    auto* target = start_.template address<RealOf<T>>(*problem_, tensor, 0);
    QUERN_UNROLL
    for (int r = 0; r < rows; ++r) {
      if (r < filled_) target[r * spacing(tensor)] = value(r);
    }
  }

  /// As `for_each_piece`, but on a GPU also for the places that the slice leaves empty.
  template <class Visit>
  QUERN_INLINE void for_each_place(const Visit& visit) const {
    QUERN_UNROLL
    for (int p = 0; p < Shape.packs; ++p) {
      if (is_lone && p * step_ >= remaining_) break;
      visit(p * width, first_ + p * step_, std::integral_constant<int, width>{});
    }
    if constexpr (has_loose) visit(size - 1, loose_, std::integral_constant<int, 1>{});
  }

 private:
  QUERN_INLINE bool reaches_memory() const { return Shape.sure == 0 || real_; }

  QUERN_INLINE Index along(int tensor) const {
    return !general && !across ? 1 : problem_->along.strides[tensor];
  }

  QUERN_INLINE bool holds_floats(int tensor) const {
    return general && sizeof(T) == 2 && Problem::MayBeFloat::has(tensor) &&
           problem_->types[tensor] == ElementType::float32;
  }

  template <class Visit>
  QUERN_INLINE void with_type_of(int tensor, const Visit& visit) const {
    if constexpr (general && sizeof(T) == 2) {
      if (holds_floats(tensor)) return visit(float{});
    }
    visit(T{});
  }

  template <int Count, class Element>
  QUERN_INLINE bool moves_whole(int tensor, const Element* first) const {
    return !general || Count == 1 ||
           (spacing(tensor) == 1 && filled_ == width && misalignment<Count>(first) == 0);
  }

  const Problem* problem_;
  Position number_;
  Start start_;
  int filled_ = width;  ///< elements of a pack that belong to a row
  Position first_ = 0;
  int step_;
  int remaining_;
  Position loose_;
  bool real_;
  bool has_loose_;
  bool records_;
};

}  // namespace quern::detail
