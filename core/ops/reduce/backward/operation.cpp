#include "core/ops/reduce/backward/formula.hpp"
#include "core/ops/reduce/description.hpp"
#include "core/runtime/broadcast_gradients.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

/// A reduction's gradient as rows, which tensors with an element for each row broadcast to.
struct ReducedRows {
  ReducedRows(const MutableTensorRef& gradient, const ReduceOptions& options)
      : grad_x(at_least_1d(gradient)),
        dim(options.dim < 0 ? options.dim : options.dim - grad_x.rank()) {}

  TensorRef kept(const TensorRef& reduced) const {
    return reduced.rank() == grad_x.rank() ? reduced : with_unit_dimension(reduced, -1 - dim);
  }

  /// Calls `use(slab, room)`, with room in the workspace for a number for each row of the slab.
  template <class Use>
  void for_each_slab(const Executor& executor, const Use& use) const {
    const ElementType real = real_type_of(grad_x.type());
    const Dims grid = grid_of(grad_x.extents(), dim);
    const auto bytes_in = [&](const Slab& some) { return Staging::bytes_for(real, some.of(grid)); };
    for_each_staged_slab(executor, grid, bytes_in, [&](const Slab& slab, Staging& staging) {
      use(slab, staging.take(real, slab.of(grid), grad_x));
    });
  }

  MutableTensorRef grad_x;
  int dim;  ///< counted from the last as -1
};

template <bool Mean>
struct SumBackward {
  static constexpr const char* name = Mean ? "mean_backward" : "sum_backward";

  Arguments arguments() {
    return {{"grad_y", &grad_y},
            {"dim", &options.dim},
            {"grad_x", &gradients.x, Holds::data_or_16_bits}};
  }

  Dims result_extents(const Checks& /*checks*/) const {
    return gradients.x ? gradients.x->extents() : Dims();
  }

  void check(const Checks& checks, const Dims& extents) const {
    if (!gradients.x) return;
    const Named output{"grad_x", *gradients.x};
    const Reduce<Reduction::sum> forward{
        .x = output.tensor, .options = options, .keepdim = grad_y.rank() == extents.size()};
    checks.dimension(options.dim, output, true);
    checks.extents({"grad_y", grad_y}, forward.result_extents(checks), {&output, 1});
  }

  void enqueue(const Executor& executor) const {
    const ReducedRows rows(*gradients.x, options);
    const TensorRef upstream = rows.kept(grad_y);
    if (!Mean) return copy(executor, upstream, rows.grad_x);
    const double share = 1 / static_cast<double>(rows.grad_x.extent(rows.dim));
    if (upstream.type() == rows.grad_x.type())
      return axpby(executor, share, upstream, 0, rows.grad_x);
    rows.for_each_slab(executor, [&](const Slab& slab, const MutableTensorRef& shares) {
      axpby(executor, share, slab.of(upstream), 0, shares);
      copy(executor, shares, slab.of(rows.grad_x));
    });
  }

  TensorRef grad_y = unset();
  Gradients gradients = {};
  ReduceOptions options = {};
};

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): `run` takes the derived type
struct MaxBackward : Reduce<Reduction::max> {
  static constexpr const char* name = "max_backward";

  Arguments arguments() {
    return {{"x", &x},
            like_result("y", &maxima, Holds::data_or_float),
            like_result("grad_y", &grad_y, Holds::data_or_float),
            {"dim", &options.dim},
            {"keepdim", &keepdim},
            like_input("grad_x", &gradients.x, "x")};
  }

  void enqueue(const Executor& executor) const {
    const ReducedRows rows(*gradients.x, options);
    rows.for_each_slab(executor, [&](const Slab& slab, const MutableTensorRef& ties) {
      const TensorRef values = slab.of(at_least_1d(x));
      const TensorRef largest = slab.of(rows.kept(maxima));
      const MutableTensorRef grad_x = slab.of(rows.grad_x);
      const auto map = [&](const TensorRef& upstream, const TensorRef& count, bool only_marks) {
        detail::enqueue(
            executor,
            ReduceBackwardProblem{map_of<4, 1>({name}, {values, largest, upstream, count, grad_x}),
                                  only_marks});
      };
      map(values, values, true);
      reduce(executor, Reduction::sum, grad_x, ties, {rows.dim});
      map(slab.of(rows.kept(grad_y)), ties, false);
    });
  }

  TensorRef maxima = unset();
  TensorRef grad_y = unset();
  Gradients gradients = {};
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace

void sum_backward(const Executor& executor, const TensorRef& grad_y, const Gradients& gradients,
                  const ReduceOptions& options) {
  run(executor, SumBackward<false>{grad_y, gradients, options});
}

void mean_backward(const Executor& executor, const TensorRef& grad_y, const Gradients& gradients,
                   const ReduceOptions& options) {
  run(executor, SumBackward<true>{grad_y, gradients, options});
}

void max_backward(const Executor& executor, const TensorRef& grad_y, const TensorRef& x,
                  const TensorRef& y, const Gradients& gradients, const ReduceOptions& options) {
  run(executor, MaxBackward{{x, unset(), options, y.rank() == x.rank()}, y, grad_y, gradients});
}

Descriptions describe_reduce_backward() {
  return describe<SumBackward<false>, SumBackward<true>, MaxBackward>();
}

}  // namespace quern::detail
