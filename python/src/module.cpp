// quern._core: each operation with all its arguments in place. quern/_operations.py gives them
// their defaults and their documentation.
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/src/attention/problem.hpp"
#include "core/src/matmul/problem.hpp"
#include "core/src/permute/problem.hpp"
#include "python/src/call.hpp"

namespace quern::python {
namespace {

using detail::Executor;

nb::object axpby(nb::handle alpha, nb::handle x, nb::handle beta, nb::handle y) {
  Call call("axpby");
  const double x_factor = call.factor("alpha", alpha);
  const double y_factor = call.factor("beta", beta);
  const TensorRef input = call.input("x", x);
  const MutableTensorRef output = call.updated("y", y);
  return call.run(
      [&](const Executor& exec) { detail::axpby(exec, x_factor, input, y_factor, output); });
}

/// `dropout` is None, or the fields of a `quern.Dropout`.
template <auto Operation>
nb::object either_softmax(const char* name, nb::handle x, int dim, nb::handle out, nb::handle scale,
                          nb::handle bias, nb::handle mask, nb::handle dropout) {
  Call call(name);
  const TensorRef input = call.input("x", x);
  SoftmaxOptions options{.dim = dim,
                         .scale = call.factor("scale", scale),
                         .bias = call.option("bias", bias, Holds::data_or_float),
                         .mask = call.option("mask", mask, Holds::booleans)};
  if (!dropout.is_none()) {
    const auto fields = nb::cast<nb::tuple>(dropout);
    options.dropout = {.p = call.factor("dropout.p", fields[0]),
                       .seed = nb::cast<std::uint64_t>(fields[1]),
                       .offset = call.option("dropout.offset", fields[2], Holds::integers)};
  }
  const MutableTensorRef output = call.output_like(out, input, Holds::data_or_float);
  return call.run([&](const Executor& exec) { Operation(exec, input, output, options); });
}

nb::object softmax(nb::handle x, int dim, nb::handle out, nb::handle scale, nb::handle bias,
                   nb::handle mask, nb::handle dropout) {
  return either_softmax<detail::softmax>("softmax", x, dim, out, scale, bias, mask, dropout);
}

nb::object log_softmax(nb::handle x, int dim, nb::handle out, nb::handle scale, nb::handle bias,
                       nb::handle mask) {
  return either_softmax<detail::log_softmax>("log_softmax", x, dim, out, scale, bias, mask,
                                             nb::none());
}

template <bool Centred>
nb::object either_norm(nb::handle x, nb::handle weight, nb::handle bias, nb::handle eps,
                       nb::handle residual, nb::handle sum, nb::handle mean, nb::handle rstd,
                       nb::handle out) {
  Call call(Centred ? "layer_norm" : "rms_norm");
  const TensorRef input = call.input("x", x);
  const NormOptions options{.weight = call.option("weight", weight, Holds::data_or_float),
                            .bias = call.option("bias", bias, Holds::data_or_float),
                            .eps = call.factor("eps", eps),
                            .residual = call.option("residual", residual, Holds::data),
                            .sum = call.written_option("sum", sum, Holds::data),
                            .mean = call.written_option("mean", mean, Holds::statistics),
                            .rstd = call.written_option("rstd", rstd, Holds::statistics)};
  const MutableTensorRef output = call.output_like(out, input);
  const auto operation = Centred ? detail::layer_norm : detail::rms_norm;
  return call.run([&](const Executor& exec) { operation(exec, input, output, options); });
}

nb::object transpose(nb::handle x, nb::handle out) {
  Call call("transpose");
  const TensorRef input = call.input("x", x);
  const MutableTensorRef output = call.output(out, detail::transpose_extents(input));
  return call.run([&](const Executor& exec) { detail::transpose(exec, input, output); });
}

Dims order_of(nb::handle order) {
  std::vector<Index> dims;
  if (!nb::try_cast(order, dims)) {
    throw nb::type_error(std::string("quern.permute: order must be a sequence of integers, not ")
                             .append(nb::repr(order).c_str())
                             .c_str());
  }
  if (dims.size() > max_rank) {
    throw std::invalid_argument("quern.permute: order names more than 8 dimensions");
  }
  return dims;
}

nb::object permute(nb::handle x, nb::handle order, nb::handle out) {
  Call call("permute");
  const Dims dims = order_of(order);
  const TensorRef input = call.input("x", x);
  const MutableTensorRef output = call.output(out, detail::permute_extents(input, dims));
  return call.run([&](const Executor& exec) { detail::permute(exec, input, output, dims); });
}

nb::object matmul(nb::handle a, nb::handle b, nb::handle out, nb::handle alpha, nb::handle beta) {
  Call call("matmul");
  const MatmulOptions options{.alpha = call.factor("alpha", alpha),
                              .beta = call.factor("beta", beta)};
  if (out.is_none() && options.beta != 0) {
    throw std::invalid_argument("quern.matmul: beta scales the old values of out, so it needs out");
  }
  const TensorRef left = call.input("a", a);
  const TensorRef right = call.input("b", b);
  const MutableTensorRef output = call.output(out, detail::matmul_extents(left, right));
  return call.run(
      [&](const Executor& exec) { detail::matmul(exec, left, right, output, options); });
}

Causal causal_of(nb::handle name) {
  if (name.is_none()) return Causal::none;
  if (name.equal(nb::str("top_left"))) return Causal::top_left;
  if (name.equal(nb::str("bottom_right"))) return Causal::bottom_right;
  throw std::invalid_argument(
      std::string("quern.attention: causal must be 'top_left', 'bottom_right' or None, not ") +
      nb::repr(name).c_str());
}

nb::object attention(nb::handle q, nb::handle k, nb::handle v, nb::handle scale, nb::handle causal,
                     nb::handle out) {
  Call call("attention");
  AttentionOptions options{.causal = causal_of(causal)};
  if (!scale.is_none()) options.scale = call.factor("scale", scale);
  const TensorRef queries = call.input("q", q);
  const TensorRef keys = call.input("k", k);
  const TensorRef values = call.input("v", v);
  const MutableTensorRef output =
      call.output(out, detail::attention_extents(queries, keys, values));
  return call.run([&](const Executor& exec) {
    detail::attention(exec, queries, keys, values, output, options);
  });
}

}  // namespace
}  // namespace quern::python

NB_MODULE(_core, core) {
  using namespace quern::python;
  const auto any = [](const char* name) { return nb::arg(name).none(); };

  core.def("axpby", axpby, any("alpha"), any("x"), any("beta"), any("y"));
  core.def("softmax", softmax, any("x"), nb::arg("dim"), any("out"), any("scale"), any("bias"),
           any("mask"), any("dropout"));
  core.def("log_softmax", log_softmax, any("x"), nb::arg("dim"), any("out"), any("scale"),
           any("bias"), any("mask"));
  const auto define_norm = [&](const char* name, auto function) {
    core.def(name, function, any("x"), any("weight"), any("bias"), any("eps"), any("residual"),
             any("sum"), any("mean"), any("rstd"), any("out"));
  };
  define_norm("layer_norm", &either_norm<true>);
  define_norm("rms_norm", &either_norm<false>);
  core.def("transpose", transpose, any("x"), any("out"));
  core.def("permute", permute, any("x"), any("order"), any("out"));
  core.def("matmul", matmul, any("a"), any("b"), any("out"), any("alpha"), any("beta"));
  core.def("attention", attention, any("q"), any("k"), any("v"), any("scale"), any("causal"),
           any("out"));
  core.def("release_workspace",
           [] { Call("release_workspace").perform(release_workspace_if_started); });
  core.attr("spaces") = nb::tuple(nb::cast(space_names()));
  core.attr("version") =
      nb::str("{}.{}.{}").format(QUERN_VERSION_MAJOR, QUERN_VERSION_MINOR, QUERN_VERSION_PATCH);

  Py_AtExit(stop_runtime);
}
