#include "core/runtime/broadcast_gradients.hpp"

#include <algorithm>
#include <span>

#include "core/runtime/canonical.hpp"

namespace quern::detail {

void set_to_zero(const Executor& executor, const Gradient& tensor) {
  if (tensor) axpby(executor, 0, *tensor, 0, *tensor);
}

// NOLINTNEXTLINE(misc-no-recursion): each level removes a dimension
void sum_to(const Executor& executor, const TensorRef& terms, const MutableTensorRef& gradient) {
  if (terms.size() == 0) return set_to_zero(executor, gradient);
  Dims extents;
  Dims term_strides;
  Dims gradient_strides;
  IndexMap<1> summed;
  for (int dim = -terms.rank(); dim < 0; ++dim) {
    if (extent_from_end(gradient, dim) == 1) {
      append(summed, {terms.extent(dim), {terms.stride(dim)}});
      continue;
    }
    extents.push_back(terms.extent(dim));
    term_strides.push_back(terms.stride(dim));
    gradient_strides.push_back(gradient.stride(dim));
  }
  const MutableTensorRef kept = gradient.with_layout(extents, gradient_strides);
  if (summed.rank == 0) return copy(executor, terms.with_layout(extents, term_strides), kept);

  // The longest axis comes last, and is summed first.
  summed = simplified(summed);
  const std::span axes(summed.axes, summed.rank);
  std::iter_swap(axes.end() - 1, std::ranges::max_element(axes, {}, &Axis<1>::extent));
  Dims ones = extents;
  for (const Axis<1>& axis : axes) {
    extents.push_back(axis.extent);
    term_strides.push_back(axis.strides[0]);
    ones.push_back(1);
    gradient_strides.push_back(0);
  }
  const TensorRef lines = terms.with_layout(extents, term_strides);
  const MutableTensorRef target = gradient.with_layout(ones, gradient_strides);
  if (axes.size() == 1 && size_of(gradient.type()) >= size_of(terms.type()))
    return reduce(executor, Reduction::sum, lines, target, {});

  const ElementType real = real_type_of(terms.type());
  Staging staging(executor, Staging::bytes_for(real, grid_of(extents, -1)));
  const MutableTensorRef sums = staging.take(real, grid_of(extents, -1), lines);
  reduce(executor, Reduction::sum, lines, sums, {});
  sum_to(executor, sums, target);
}

Index Terms::bytes_in(const Slab& slab) const {
  if (!are_summed()) return 0;
  return Staging::bytes_for(real_type(), slab.of(extents_)) +
         (slab.is_whole() ? 0 : Staging::bytes_for(real_type(), slab.of(gradient_->extents())));
}

Index Terms::bytes_of_total(const Slab& slab) const {
  if (!are_summed() || slab.is_whole()) return 0;
  return Staging::bytes_for(real_type(), gradient_->extents());
}

void Terms::start(const Executor& executor, const Slab& slab, Staging& staging) {
  if (!are_summed() || slab.is_whole()) return;
  total_ = staging.take(real_type(), gradient_->extents(), *gradient_);
  set_to_zero(executor, total_);
}

Gradient Terms::place_in(const Slab& slab, Staging& staging) const {
  if (!gradient_) return std::nullopt;
  if (are_summed()) return staging.take(real_type(), slab.of(extents_), like_);
  Dims strides;
  for (int dim = -extents_.size(); dim < 0; ++dim)
    strides.push_back(stride_from_end(*gradient_, dim));
  return slab.of(gradient_->with_layout(extents_, strides));
}

void Terms::add(const Executor& executor, const Slab& slab, Staging& staging,
                const Gradient& terms) const {
  if (!are_summed()) return;
  if (!total_) return sum_to(executor, *terms, *gradient_);
  const MutableTensorRef total = slab.of(*total_);
  const MutableTensorRef part = staging.take(real_type(), total.extents(), total);
  sum_to(executor, *terms, part);
  axpby(executor, 1, part, 1, total);
}

void Terms::finish(const Executor& executor) const {
  if (total_) copy(executor, *total_, *gradient_);
}

}  // namespace quern::detail
