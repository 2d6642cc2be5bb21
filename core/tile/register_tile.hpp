// A matrix spread over the registers of one subgroup, as a grid of the back end's atoms.
#pragma once

#include <type_traits>

#include "core/base/tuning.hpp"
#include "core/tile/line.hpp"
#include "core/tile/reduce.hpp"

namespace quern::detail {

template <class Atom, class Tile>
concept ReordersSums = requires(const Tile& tile) {
  Atom::load_b_of_sum(tile, 0, 0, 0);
};

/// A lane holds `lane_rows` x `lane_cols` of the values, which start at zero.
template <class Backend, class T, AtomKind Kind, int Rows, int Cols>
class RegisterTile {
  using Atom = typename Backend::template Atom<T, Kind>;
  using Real = RealOf<T>;
  static constexpr int row_atoms = Rows / Atom::rows;
  static constexpr int col_atoms = Cols / Atom::cols;
  static_assert(Rows % Atom::rows == 0 && Cols % Atom::cols == 0);

 public:
  static constexpr int rows = Rows;
  static constexpr int cols = Cols;
  static constexpr int run = Atom::run;
  static constexpr int lanes_per_row = Atom::lanes_per_row;
  static constexpr int lane_rows = row_atoms * Atom::lane_rows;
  static constexpr int lane_cols = col_atoms * Atom::lane_cols;

  QUERN_INLINE explicit RegisterTile(int lane) : lane_(lane) {}

  QUERN_INLINE int lane() const { return lane_; }

  /// Which of the lanes that share a row this is.
  QUERN_INLINE int member() const { return member_of(lane_); }
  QUERN_INLINE static int member_of(int lane) { return lane / Atom::lane_step % lanes_per_row; }

  QUERN_INLINE Real& operator()(int i, int j) {
    return sums_[i / Atom::lane_rows][j / Atom::lane_cols]
        .values[i % Atom::lane_rows][j % Atom::lane_cols];
  }

  /// Where this lane's value `(i, j)` lies in the tile.
  QUERN_INLINE int row(int i) const { return row_of(lane_, i); }
  QUERN_INLINE static int row_of(int lane, int i) {
    return i / Atom::lane_rows * Atom::rows + Atom::row(lane, i % Atom::lane_rows);
  }
  QUERN_INLINE int col(int j) const { return Atom::col(lane_, 0) + col_step(j); }

  /// How far that is from the lane's first column, which is the same for all lanes.
  QUERN_INLINE static int col_step(int j) {
    return j / Atom::lane_cols * Atom::cols + Atom::col(0, j % Atom::lane_cols);
  }

  /// Replaces each of this lane's values by `change(value, i, j)`.
  template <class Change>
  QUERN_INLINE void update(const Change& change) {
    QUERN_UNROLL
    for (int i = 0; i < lane_rows; ++i) {
      QUERN_UNROLL
      for (int j = 0; j < lane_cols; ++j) (*this)(i, j) = change((*this)(i, j), i, j);
    }
  }

  /// Calls `visit(row, col, pack)` for each of this lane's runs of adjacent values.
  template <class Visit>
  QUERN_INLINE void for_each_run(const Visit& visit) {
    QUERN_UNROLL
    for (int i = 0; i < lane_rows; ++i) {
      QUERN_UNROLL
      for (int j = 0; j < lane_cols; j += run) {
        visit(row(i), col(j), Pack<Real, run>::generate([&](int n) { return (*this)(i, j + n); }));
      }
    }
  }

  /// Combines `start` and this lane's values in its row `i`, in two chains that need not wait for
  /// each other.
  template <class Combine>
  QUERN_INLINE Real fold_row(int i, Real start, Combine combine) {
    Real chains[2] = {Combine::template identity<Real>(), Combine::template identity<Real>()};
    QUERN_UNROLL
    for (int j = 0; j < lane_cols; ++j) chains[j % 2] = combine(chains[j % 2], (*this)(i, j));
    return combine(start, combine(chains[0], chains[1]));
  }

  /// Whether all of this lane's values are.
  QUERN_INLINE bool are_finite() {
    Real zeros[2] = {};
    update([&](Real value, int /*i*/, int j) {
      zeros[j % 2] += value * 0;
      return value;
    });
    return zeros[0] == zeros[1];
  }

  /// Adds `other`, and leaves zeros in it.
  QUERN_INLINE void take(RegisterTile& other) {
    update([&](Real value, int i, int j) { return value + other(i, j); });
    other = RegisterTile(lane_);
  }

  /// Combines `value` over the lanes that share a row.
  template <class Value, class Combine>
  QUERN_INLINE static Value across_row(Value value, Combine combine) {
    return reduce_lanes<Backend>(value, combine, Atom::lanes_per_row, Atom::lane_step);
  }

  /// Adds `Depth` terms of the product of two `OperandTile`s, or parts of them.
  template <int Depth, int Unroll, class Left, class Right>
  QUERN_INLINE void add_product_of(const Left& a, const Right& b) {
    QUERN_UNROLL_BY(Unroll)
    for (int deep = 0; deep < Depth; deep += Atom::depth) {
      add_step([&](int r) { return Atom::load_a(a, r * Atom::rows, deep, lane_); },
               [&](int c) { return Atom::load_b(b, c * Atom::cols, deep, lane_); });
    }
  }

  /// One atom's depth of both operands.
  struct Step {
    static constexpr int depth = Atom::depth;

    typename Atom::A a[row_atoms];
    typename Atom::B b[col_atoms];
  };

  template <class Left, class Right>
  QUERN_INLINE static Step load_step(const Left& a, const Right& b, int deep, int lane) {
    Step step;
    QUERN_UNROLL
    for (int r = 0; r < row_atoms; ++r) step.a[r] = Atom::load_a(a, r * Atom::rows, deep, lane);
    QUERN_UNROLL
    for (int c = 0; c < col_atoms; ++c) step.b[c] = Atom::load_b(b, c * Atom::cols, deep, lane);
    return step;
  }

  /// The same from a lane's packs of its rows of both, for atoms that can take them so.
  template <class Packed>
  QUERN_INLINE static Step step_of(const Packed* a, const Packed* b, int number) {
    Step step;
    QUERN_UNROLL
    for (int r = 0; r < row_atoms; ++r)
      step.a[r] = Atom::template a_of<typename Atom::A>(a + r * Atom::lane_rows, number);
    QUERN_UNROLL
    for (int c = 0; c < col_atoms; ++c)
      step.b[c] = Atom::template b_of<typename Atom::B>(b + c * Atom::lane_rows, number);
    return step;
  }

  QUERN_INLINE void add_product(const Step& step) {
    // The shorter side is the inner one, so that the least is held in the form that the atom needs.
    constexpr bool by_rows = row_atoms > col_atoms;
    QUERN_UNROLL
    for (int n = 0; n < row_atoms * col_atoms; ++n) {
      const int r = by_rows ? n / col_atoms : n % row_atoms;
      const int c = by_rows ? n % col_atoms : n / row_atoms;
      Atom::multiply_add(sums_[r][c], step.a[r], step.b[c]);
    }
  }

  /// Adds the product of another tile in registers, rounded to `T` if the atom needs that, and an
  /// `OperandTile`.
  template <int Depth, class Right>
  QUERN_INLINE void add_product(const RegisterTile<Backend, T, Kind, Rows, Depth>& a,
                                const Right& b) {
    QUERN_UNROLL
    for (int deep = 0; deep < Depth; deep += Atom::depth) {
      const auto load_b = [&](int c) {
        if constexpr (ReordersSums<Atom, Right>) {
          return Atom::load_b_of_sum(b, c * Atom::cols, deep, a.lane());
        } else {
          return Atom::load_b(b, c * Atom::cols, deep, a.lane());
        }
      };
      add_step([&](int r) { return a.as_operand(r, deep); }, load_b);
    }
  }

  /// Row `r` of the atoms as a left operand, from column `deep` on.
  QUERN_INLINE typename Atom::A as_operand(int r, int deep) const {
    return Atom::to_a(sums_[r][deep / Atom::cols], deep % Atom::cols / Atom::depth, lane_);
  }

  /// Replaces each value by `with(value, element)`, for the element in its place in `source`, which
  /// is not empty. Where that ends, any of its elements or a zero may stand in.
  template <class Source, class With>
  QUERN_INLINE void combine(const Source& source, const With& with) {
    const int last_row = clamp_to(source.rows, Rows) - 1;
    const int last_col = clamp_to(source.cols, Cols) - 1;
    const auto line = [&](int i) { return source.from(min(row(i), last_row), 0).data; };
    if (source.cols >= Cols && has_packed_rows<run>(source)) {
      update([&](Real value, int i, int j) {
        const auto* first = line(i) + col(0) + col_step(j / run * run);
        return with(value, Backend::template load<run>(first)[j % run]);
      });
    } else if (source.col_stride == 1) {
      const int own_cols = last_col + 1 - col(0);
      using Element = std::remove_cvref_t<decltype(*source.data)>;
      update([&](Real value, int i, int j) {
        return with(value, col_step(j) < own_cols ? (line(i) + col(0))[col_step(j)] : Element{});
      });
    } else {
      update([&](Real value, int i, int j) {
        return with(value, line(i)[min(col(j), last_col) * source.col_stride]);
      });
    }
  }

  /// The same, and quicker where `source` is a transpose that covers the tile.
  template <class Source, class With>
  QUERN_INLINE void combine_across(const Source& source, const With& with) {
    if (source.row_stride != 1 || source.rows < Rows || source.cols < Cols)
      return combine(source, with);
    const auto* column = source.data + row(0) + col(0) * source.col_stride;
    QUERN_UNROLL
    for (int j = 0; j < lane_cols; ++j) {
      if (j > 0)
        column = Backend::step(column, (col_step(j) - col_step(j - 1)) * source.col_stride);
      QUERN_UNROLL
      for (int i = 0; i < lane_rows; ++i) (*this)(i, j) = with((*this)(i, j), column[row_of(0, i)]);
    }
  }

  /// Replaces each value of this lane's row `i` by `change(value, element)`, which changes the
  /// element in its place in `target` too. Where `target` ends, zeros stand in.
  ///
  /// It is for rare use, so it saves registers and code: a short loop changes the first few values,
  /// and rotates the row.
  template <class Target, class Change>
  QUERN_INLINE void exchange_row(int lane, int i, const Target& target, const Change& change) {
    constexpr int few = lane_cols % 8 == 0 && sizeof(Real) == 4 ? 8 : Atom::lane_cols;
    const int own_row = row_of(lane, i);
    if (own_row >= target.rows) return;
    const auto line = target.from(own_row, Atom::col(lane, 0));
    auto* first = line.data;
    int own_cols = clamp_to(line.cols, Cols);
    QUERN_UNROLL_BY(1)
    for (int done = 0; done < lane_cols; done += few) {
      std::remove_pointer_t<decltype(first)> elements[few] = {};
      Real changed[few];
      QUERN_UNROLL
      for (int j = 0; j < few; ++j) {
        if (col_step(j) < own_cols)
          elements[j] = first[Backend::afresh(col_step(j)) * line.col_stride];
      }
      QUERN_UNROLL
      for (int j = 0; j < few; ++j) {
        changed[j] = change((*this)(i, j), elements[j]);
        if (col_step(j) < own_cols)
          first[Backend::afresh(col_step(j)) * line.col_stride] = elements[j];
      }
      QUERN_UNROLL
      for (int j = 0; j < lane_cols; ++j) {
        (*this)(i, j) = j + few < lane_cols ? (*this)(i, j + few) : changed[j % few];
      }
      first += col_step(few) * line.col_stride;
      own_cols -= col_step(few);
    }
  }

  /// Rounds the values into what the tile covers of `target`.
  template <class Target>
  QUERN_INLINE void store(const Target& target) {
    using Element = std::remove_pointer_t<decltype(target.data)>;
    const int rows_present = clamp_to(target.rows, Rows);
    const int cols_present = clamp_to(target.cols, Cols);
    const int own_cols = cols_present - col(0);
    const auto for_each_row = [&](const auto& visit) {
      QUERN_UNROLL
      for (int i = 0; i < lane_rows; ++i) {
        if (row(i) < rows_present) visit(i, target.from(row(i), col(0)).data);
      }
    };
    if (cols_present % run == 0 && has_packed_rows<run>(target)) {
      return for_each_row([&](int i, Element* first) {
        QUERN_UNROLL
        for (int j = 0; j < lane_cols; j += run) {
          const auto pack = narrow<Backend, Element, run>([&](int n) { return (*this)(i, j + n); });
          if (col_step(j) < own_cols) Backend::store(first + col_step(j), pack);
        }
      });
    }
    for_each_row([&](int i, Element* place) {
      QUERN_UNROLL
      for (int j = 0; j < lane_cols; ++j) {
        const auto value = narrow<Backend, Element, 1>([&](int /*n*/) { return (*this)(i, j); });
        if (col_step(j) < own_cols) *place = value[0];
        place += (col_step(j + 1) - col_step(j)) * target.col_stride;
      }
    });
  }

 private:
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
