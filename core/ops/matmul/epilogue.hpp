// What becomes of a matrix product's sums in a thread's registers, in every schedule.
#pragma once

#include "core/ops/matmul/formula.hpp"
#include "core/tile/line.hpp"
#include "core/tile/sectors.hpp"

namespace quern::detail {

/// A few sums of one row, `step` columns apart, with what an epilogue needs of a `RegisterTile`.
template <class Backend, class Real, int Width>
struct SumRun {
  template <class Change>
  QUERN_INLINE void update(const Change& change) {
    sums = Pack<Real, Width>::generate([&](int j) { return change(sums[j], 0, j); });
  }

  template <class Element, class With>
  QUERN_INLINE void combine(const Matrix<const Element>& source, const With& with) {
    const auto elements = line_in(source).load(0);
    update([&](Real sum, int /*i*/, int j) { return with(sum, elements[j]); });
  }

  template <class Element>
  QUERN_INLINE void store(const Matrix<Element>& target) const {
    const auto results = narrow<Backend, Element, Width>([&](int j) { return sums[j]; });
    if (step.value() == 1 || target.col_stride != 1) return line_in(target).store(0, results);
    store_interleaved(target.data, clamp_to(target.cols, Width * step.value()),
                      {lane, step.value()}, results);
  }

  template <class Element>
  QUERN_INLINE Line<Backend, Element, Width> line_in(const Matrix<Element>& matrix) const {
    const int cols = clamp_to(matrix.cols, Width * step.value());
    return {matrix.data, matrix.col_stride * step.value(), (cols + step.value() - 1) / step};
  }

  Pack<Real, Width> sums;
  PowerOfTwo step{1, 1};
  int lane = 0;  ///< among the `step` that share the row, where that helps them to fill sectors
};

template <class Backend, class T>
class Epilogue {
  using Real = RealOf<T>;

  /// A division's branch keeps the sums' activations apart, which together would spill.
  struct Math : Backend {
    using Backend::reciprocal;
    QUERN_INLINE static double reciprocal(double x) { return 1 / x; }
  };

 public:
  /// For the batch that lies at `offsets`, and one part of its depth.
  QUERN_INLINE Epilogue(const MatmulProblem& problem, const Offsets<4>& offsets, Index part = 0)
      : problem_(problem), bias_(offsets[2]), c_(offsets[3] + part * problem.parts.stride) {}

  template <class Element>
  QUERN_INLINE Matrix<Element> output(Index row, Index col) const {
    return problem_.c.as<Element>(c_).from(row, col);
  }

  /// Of a problem that has one.
  template <class Element>
  QUERN_INLINE Matrix<const Element> bias(Index row, Index col) const {
    return problem_.bias.as<const Element>(bias_).from(row, col);
  }

  /// Null if there is none.
  QUERN_INLINE const void* bias_at(Index row, Index col) const {
    const void* element = nullptr;
    if (problem_.bias.data == nullptr || row >= problem_.c.rows || col >= problem_.c.cols)
      return element;
    with_type(problem_.bias_type,
              [&]<class Element>(Element /*tag*/) { element = bias<Element>(row, col).data; });
    return element;
  }

  /// Finishes and stores the sums whose corner is `(row, col)`, as far as the output goes.
  template <class Sums>
  QUERN_INLINE void finish(Sums& sums, Index row, Index col) const {
    if (row >= problem_.c.rows || col >= problem_.c.cols) return;
    const auto combine = [&](const auto& terms, const auto& with) {
      sums.combine(terms, [&](Real sum, auto term) { return with(sum, Backend::widen(term)); });
    };
    apply_epilogue<Math, Real>(
        problem_,
        [&](const auto& function) {
          sums.update([&](Real sum, int /*i*/, int /*j*/) { return function(sum); });
        },
        [&](const auto& with) {
          with_type(problem_.bias_type, [&]<class Element>(Element /*tag*/) {
            combine(bias<Element>(row, col), with);
          });
        },
        [&](const auto& with) {
          with_type(problem_.c_type, [&]<class Element>(Element /*tag*/) {
            combine(output<const Element>(row, col), with);
          });
        },
        [&](Index distance) {
          with_type(problem_.c_type, [&]<class Element>(Element /*tag*/) {
            sums.store(problem_.c.as<Element>(c_ + distance).from(row, col));
          });
        });
  }

 private:
  template <class Visit>
  QUERN_INLINE static void with_type(ElementType type, const Visit& visit) {
    if constexpr (sizeof(T) == 2) {
      if (type == ElementType::float32) return visit(float{});
    }
    visit(T{});
  }

  const MatmulProblem& problem_;
  Index bias_;
  Index c_;
};

}  // namespace quern::detail
