// quern._core: each operation with all its arguments in place. quern/_operations.py gives them
// their defaults and their documentation.
#include <stdexcept>
#include <string>

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/src/attention/problem.hpp"
#include "core/src/matmul/problem.hpp"
#include "core/src/transpose/problem.hpp"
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

nb::object softmax(nb::handle x, int dim, nb::handle out) {
  Call call("softmax");
  const TensorRef input = call.input("x", x);
  const MutableTensorRef output = call.output_like(out, input);
  return call.run(
      [&](const Executor& exec) { detail::softmax(exec, input, output, {.dim = dim}); });
}

nb::object transpose(nb::handle x, nb::handle out) {
  Call call("transpose");
  const TensorRef input = call.input("x", x);
  const MutableTensorRef output = call.output(out, detail::transpose_extents(input));
  return call.run([&](const Executor& exec) { detail::transpose(exec, input, output); });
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
  core.def("softmax", softmax, any("x"), nb::arg("dim"), any("out"));
  core.def("transpose", transpose, any("x"), any("out"));
  core.def("matmul", matmul, any("a"), any("b"), any("out"), any("alpha"), any("beta"));
  core.def("attention", attention, any("q"), any("k"), any("v"), any("scale"), any("causal"),
           any("out"));
  core.attr("spaces") = nb::tuple(nb::cast(space_names()));
  core.attr("version") =
      nb::str("{}.{}.{}").format(QUERN_VERSION_MAJOR, QUERN_VERSION_MINOR, QUERN_VERSION_PATCH);

  Py_AtExit(stop_runtime);
}
