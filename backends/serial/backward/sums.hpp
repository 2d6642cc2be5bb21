// A gradient, as the sum of the terms of every use of its input.
#pragma once

#include <vector>

#include <quern/gradients.hpp>

#include "backends/serial/rows.hpp"
#include "core/runtime/canonical.hpp"

namespace quern::detail::serial {

/// Nothing is written before `store`, so a gradient may be in place of an input.
class Sums {
 public:
  explicit Sums(const Gradient& gradient)
      : gradient_(gradient), values_(gradient ? gradient->size() : 0) {
    if (!values_.empty())
      dense_ = gradient->with_layout(gradient->extents(), row_major_strides(gradient->extents()));
  }

  /// `index` is broadcast to it.
  void add(const Dims& index, Wide term) {
    if (dense_) values_[offset_of(*dense_, index)] += term;
  }

  /// The same from `index` on along `dim`.
  void add_line(const Dims& index, int dim, const Row& terms, Wide factor = 1) {
    if (!dense_) return;
    const Index start = offset_of(*dense_, index);
    const Index stride = stride_from_end(*dense_, dim < 0 ? dim : dim - index.size());
    for (Index i = 0; i < std::ssize(terms); ++i) values_[start + i * stride] += factor * terms[i];
  }

  void store() const {
    if (dense_)
      tabulate(*gradient_, [&](const Dims& index) { return values_[offset_of(*dense_, index)]; });
  }

 private:
  Gradient gradient_;
  std::vector<Wide> values_;
  std::optional<TensorRef> dense_;
};

template <class... All>
void store(const All&... sums) {
  (sums.store(), ...);
}

inline Wide dot_of(const Row& a, const Row& b) {
  Row products;
  for (std::size_t i = 0; i < a.size(); ++i) products.push_back(a[i] == 0 ? 0 : a[i] * b[i]);
  return sum_of(products);
}

}  // namespace quern::detail::serial
