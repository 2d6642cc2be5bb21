// The gradients of `c = activation(z)`, with `z = alpha a b + beta c + bias`, from the library's
// own operations. With `dz = grad_c * activation'(z)`,
//
//   grad_a = alpha dz b^T      grad_b = alpha a^T dz      grad_bias = dz      grad_c = beta dz
//
// each summed over the dimensions along which its input was broadcast.
#include "core/ops/activate/backward/formula.hpp"
#include "core/ops/matmul/description.hpp"
#include "core/runtime/broadcast_gradients.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

/// Makes a batch dimension, counted from the last as -1, a part of the depth of `left * right`, if
/// their strides allow that.
bool fold_into_depth(int dim, TensorRef& left, TensorRef& right) {
  const Index count = extent_from_end(left, dim);
  const Index depth = left.extent(-1);
  if (count == 1 || count != extent_from_end(right, dim)) return false;
  const auto continues = [&](int outer, int inner, int right_outer, int right_inner) {
    return left.stride(outer) == left.stride(inner) * left.extent(inner) &&
           right.stride(right_outer) == right.stride(right_inner) * right.extent(right_inner);
  };
  const bool batch_is_finer = depth == 1 || continues(-1, dim, -2, dim);
  if (!batch_is_finer && !continues(dim, -1, dim, -2)) return false;
  const auto fold = [&](TensorRef& factor, int deep) {
    Dims extents = factor.extents();
    Dims strides = factor.strides();
    const int rank = factor.rank();
    extents[rank + dim] = 1;
    extents[rank + deep] = count * depth;
    if (batch_is_finer) strides[rank + deep] = strides[rank + dim];
    factor = factor.with_layout(extents, strides);
  };
  fold(left, -1);
  fold(right, -2);
  return true;
}

/// `gradient = left * right`, summed over the batches that it lacks.
void sum_products(const Executor& executor, TensorRef left, TensorRef right,
                  const MutableTensorRef& gradient, const MatmulOptions& options) {
  const int rank = max(left.rank(), right.rank());
  for (bool has_folded = true; has_folded;) {
    has_folded = false;
    for (int dim = -rank; dim < -2; ++dim)
      has_folded |= extent_from_end(gradient, dim) == 1 && fold_into_depth(dim, left, right);
  }
  const Dims extents = Matmul{left, right}.result_extents(Checks(Matmul::name));
  sum_terms(executor, grid_of(extents, -1, -2), {gradient, extents, gradient},
            [&](const Slab& slab, const MutableTensorRef& terms) {
              matmul(executor, slab.of(left), slab.of(right), terms, options);
            });
}

/// A call whose vectors have become matrices, and whose result has elements.
struct Products {
  void enqueue(const Executor& executor) const {
    const bool is_linear = activation == Activation::none;
    if (is_linear && gradients.bias) sum_to(executor, grad_c, *gradients.bias);
    const MatmulGradients wanted{gradients.a, gradients.b, is_linear ? Gradient() : gradients.bias};
    if (is_linear && grad_c.type() == a.type()) {
      from_dz(executor, grad_c, a, b, wanted);
    } else if (dz_type() != a.type()) {
      if (wanted.a) in_float(executor, *wanted.a, /*is_of_a=*/true);
      if (wanted.b) in_float(executor, *wanted.b, /*is_of_a=*/false);
      if (wanted.bias) in_slabs(executor, wanted.bias->extents(), {.bias = wanted.bias});
    } else if (Staging::bytes_for(a.type(), grad_c.extents()) <= workspace_limit() / 2) {
      if (wanted.a || wanted.b || wanted.bias) in_slabs(executor, Dims(), wanted);
    } else {
      // Each gradient takes slabs that hold all of its sums.
      if (wanted.a) in_slabs(executor, grid_of(wanted.a->extents(), -1), {.a = wanted.a});
      if (wanted.b) in_slabs(executor, grid_of(wanted.b->extents(), -2), {.b = wanted.b});
      if (wanted.bias) in_slabs(executor, wanted.bias->extents(), {.bias = wanted.bias});
    }
    if (const Gradient& old = gradients.c) {
      if (beta != 0) write_dz(executor, z, grad_c, *old);
      if (beta != 1) axpby(executor, 0, *old, beta, *old);
    }
  }

  /// float16 lacks the range of a float `grad_c`, which bfloat16 has.
  ElementType dz_type() const {
    return a.type() == ElementType::float16 ? grad_c.type() : a.type();
  }

  /// The gradient of a float16 factor, from float copies of the other. TF32 holds those exactly.
  void in_float(const Executor& executor, const MutableTensorRef& gradient, bool is_of_a) const {
    const ElementType wide = dz_type();
    const TensorRef other = detail::transposed(is_of_a ? b : a);
    const int dz_depth = is_of_a ? -1 : -2;
    const int other_depth = is_of_a ? -2 : -1;
    const auto bytes_in = [&](const Slab& some) {
      return Staging::bytes_for(wide, some.whole_in(dz_depth).of(grad_c.extents())) +
             Staging::bytes_for(wide, some.whole_in(other_depth).of(other.extents())) +
             Staging::bytes_for(wide, some.of(gradient.extents()));
    };
    const auto multiply = [&](const Slab& slab, Staging& staging) {
      const Slab lines = slab.whole_in(dz_depth);
      const MutableTensorRef dz = staging.take(wide, lines.of(grad_c.extents()), grad_c);
      write_dz(executor, lines.of(z), lines.of(grad_c), dz);
      const MutableTensorRef factor = staging.converted(wide, slab.whole_in(other_depth).of(other));
      const MutableTensorRef sums = staging.take(wide, slab.of(gradient.extents()), gradient);
      sum_products(executor, is_of_a ? dz : factor, is_of_a ? factor : dz, sums,
                   {.alpha = scaled.alpha, .precision = Precision::tf32});
      copy(executor, sums, slab.of(gradient));
    };
    for_each_staged_slab(executor, gradient.extents(), bytes_in, multiply);
  }

  void in_slabs(const Executor& executor, const Dims& grid, const MatmulGradients& wanted) const {
    const auto bytes_in = [&](const Slab& some) {
      return Staging::bytes_for(dz_type(), some.of(grad_c.extents()));
    };
    for_each_staged_slab(executor, grid, bytes_in, [&](const Slab& slab, Staging& staging) {
      const MutableTensorRef dz = staging.take(dz_type(), slab.of(grad_c.extents()), grad_c);
      write_dz(executor, slab.of(z), slab.of(grad_c), dz);
      from_dz(executor, dz, slab.batches_of(a), slab.batches_of(b),
              {slab.of(wanted.a), slab.of(wanted.b), slab.of(wanted.bias)});
    });
  }

  void write_dz(const Executor& executor, const TensorRef& of_z, const TensorRef& upstream,
                const MutableTensorRef& dz) const {
    detail::enqueue(executor, slope_map({"matmul_backward"}, activation, of_z, upstream, {}, dz));
  }

  void from_dz(const Executor& executor, const TensorRef& dz, const TensorRef& left,
               const TensorRef& right, const MatmulGradients& wanted) const {
    if (wanted.a) sum_products(executor, dz, detail::transposed(right), *wanted.a, scaled);
    if (wanted.b) sum_products(executor, detail::transposed(left), dz, *wanted.b, scaled);
    if (wanted.bias) sum_to(executor, dz, *wanted.bias);
  }

  TensorRef a;
  TensorRef b;
  TensorRef z;
  TensorRef grad_c;
  MatmulGradients gradients;
  Activation activation;
  double beta;
  MatmulOptions scaled;
};

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): `run` takes the derived type
struct MatmulBackward : Matmul {
  static constexpr const char* name = "matmul_backward";

  Arguments arguments() {
    return {{"a", &a},
            {"b", &b},
            like_result("grad_c", &grad_c, Holds::data_or_float),
            {"alpha", &options.alpha},
            {"beta", &options.beta},
            {"bias", &options.bias, Holds::data_or_float},
            {"activation", &options.activation},
            {"precision", &options.precision},
            like_result("preactivation", &preactivation, Holds::data_or_float),
            like_input("grad_a", &gradients.a, "a"),
            like_input("grad_b", &gradients.b, "b"),
            like_input("grad_bias", &gradients.bias, "bias", Holds::data_or_float),
            like_result("grad_old_c", &gradients.c, Holds::data_or_float)};
  }

  void check(const Checks& checks, const Dims& extents) const {
    Matmul::check(checks, extents);
    if (options.activation != Activation::none) checks.saved("preactivation", preactivation);
  }

  void enqueue(const Executor& executor) const {
    if (grad_c.size() == 0) {
      for (const Gradient& gradient : {gradients.a, gradients.b, gradients.bias})
        set_to_zero(executor, gradient);
      return;
    }
    const auto as_left = [](const auto& factor) {
      return factor.rank() == 1 ? with_unit_dimension(factor, 1) : factor;
    };
    const auto as_right = [](const auto& factor) {
      return factor.rank() == 1 ? with_unit_dimension(factor, 0) : factor;
    };
    const auto as_result = [&](auto tensor) {
      if (b.rank() == 1) tensor = with_unit_dimension(tensor, 0);
      return a.rank() == 1 && tensor.rank() > 0 ? with_unit_dimension(tensor, 1) : tensor;
    };
    const auto if_wanted = [](const Gradient& gradient, const auto& change) {
      return gradient && gradient->size() > 0 ? Gradient(change(*gradient)) : std::nullopt;
    };
    Products{.a = as_left(a),
             .b = as_right(b),
             .z = as_result(preactivation.value_or(grad_c)),
             .grad_c = as_result(grad_c),
             .gradients = {if_wanted(gradients.a, as_left), if_wanted(gradients.b, as_right),
                           if_wanted(gradients.bias, as_result), if_wanted(gradients.c, as_result)},
             .activation = options.activation,
             .beta = options.beta,
             .scaled = {.alpha = options.alpha, .precision = options.precision}}
        .enqueue(executor);
  }

  TensorRef grad_c = unset();
  std::optional<TensorRef> preactivation = std::nullopt;
  MatmulGradients gradients = {};
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace

void matmul_backward(const Executor& executor, const TensorRef& grad_c, const TensorRef& a,
                     const TensorRef& b, const MatmulGradients& gradients,
                     const MatmulOptions& options) {
  run(executor, MatmulBackward{{a, b, unset(), options}, grad_c, options.preactivation, gradients});
}

Descriptions describe_matmul_backward() { return describe<MatmulBackward>(); }

}  // namespace quern::detail
