// quern._core: each operation with all its arguments in place. The package's Python files give
// them their defaults and their documentation.
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/ops/attention/checks.hpp"
#include "core/ops/attention/operation.hpp"
#include "core/ops/matmul/operation.hpp"
#include "core/ops/merge/operation.hpp"
#include "core/ops/permute/problem.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/schedule.hpp"
#include "python/src/call.hpp"
#include "python/src/options.hpp"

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

template <auto Operation>
nb::object either_softmax(const char* name, nb::handle x, int dim, nb::handle out, nb::handle scale,
                          nb::handle bias, nb::handle mask, nb::handle dropout) {
  Call call(name);
  const TensorRef input = call.input("x", x);
  const SoftmaxOptions options{.dim = dim,
                               .scale = call.factor("scale", scale),
                               .bias = call.option("bias", bias, Holds::data_or_float),
                               .mask = call.option("mask", mask, Holds::booleans),
                               .dropout = dropout_of(call, dropout)};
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
    throw std::invalid_argument("quern.permute: order names more than " + std::to_string(max_rank) +
                                " dimensions");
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

nb::object matmul(nb::handle a, nb::handle b, nb::handle out, nb::handle alpha, nb::handle beta,
                  nb::handle bias, nb::handle activation, nb::handle precision) {
  Call call("matmul");
  const TensorRef left = call.input("a", a);
  const TensorRef right = call.input("b", b);
  const MatmulOptions options{.alpha = call.factor("alpha", alpha),
                              .beta = call.factor("beta", beta),
                              .bias = call.option("bias", bias, Holds::data_or_float),
                              .activation = activation_of(call, activation),
                              .precision = precision_of(call, precision)};
  if (out.is_none() && options.beta != 0) {
    throw std::invalid_argument("quern.matmul: beta scales the old values of out, so it needs out");
  }
  const MutableTensorRef output =
      call.output(out, detail::matmul_extents(left, right), Holds::data_or_float);
  return call.run(
      [&](const Executor& exec) { detail::matmul(exec, left, right, output, options); });
}

/// The array to return as `lse`: that one, or a new one which `option` then refers to.
nb::object returned_lse(Call& call, nb::handle lse, const Dims& output,
                        std::optional<MutableTensorRef>& option) {
  if (!lse.is_none()) return nb::borrow(lse);
  nb::object fresh = call.new_statistics(detail::without_last(output));
  option = call.own_statistics("lse", fresh);
  return fresh;
}

enum class Keys : std::uint8_t { dense, packed, paged };

/// An attention's name, and those of its tensors after `q`. The last two hold integers.
struct AttentionNames {
  const char* operation;
  const char* k;
  const char* v;
  const char* first;
  const char* second;
};

constexpr AttentionNames names_of(Keys keys) {
  if (keys == Keys::paged) {
    return {"attention_paged", "k_pages", "v_pages", "page_table", "kv_lengths"};
  }
  return {keys == Keys::packed ? "attention_varlen" : "attention", "k", "v", "q_offsets",
          "kv_offsets"};
}

template <Keys Stored>
nb::object any_attention(nb::handle q, nb::handle k, nb::handle v, nb::handle first,
                         nb::handle second, nb::handle scale, nb::handle causal, nb::handle window,
                         nb::handle softcap, nb::handle bias, nb::handle mask,
                         nb::handle kv_lengths, nb::handle dropout, nb::handle lse, bool return_lse,
                         nb::handle precision, nb::handle out) {
  constexpr AttentionNames names = names_of(Stored);
  Call call(names.operation);
  const TensorRef queries = call.input("q", q);
  const TensorRef keys = call.input(names.k, k);
  const TensorRef values = call.input(names.v, v);
  std::optional<TensorRef> integers[2];
  if (Stored != Keys::dense) {
    integers[0] = call.input(names.first, first, Holds::integers);
    integers[1] = call.input(names.second, second, Holds::integers);
  }
  AttentionOptions options{.causal = causal_of(call, causal),
                           .window = window_of(call, window),
                           .softcap = call.factor("softcap", softcap),
                           .bias = call.option("bias", bias, Holds::data_or_float),
                           .mask = call.option("mask", mask, Holds::booleans),
                           .kv_lengths = call.option("kv_lengths", kv_lengths, Holds::integers),
                           .dropout = dropout_of(call, dropout),
                           .lse = call.written_option("lse", lse, Holds::statistics),
                           .precision = precision_of(call, precision)};
  if (!scale.is_none()) options.scale = call.factor("scale", scale);
  const Dims extents =
      Stored == Keys::paged ? detail::attention_paged_extents(queries, keys, values, *integers[0])
      : Stored == Keys::packed ? detail::attention_varlen_extents(queries, keys, values)
                               : detail::attention_extents(queries, keys, values);
  const MutableTensorRef output = call.output(out, extents);
  const nb::object statistics =
      return_lse ? returned_lse(call, lse, extents, options.lse) : nb::none();

  nb::object result = call.run([&](const Executor& exec) {
    if (Stored == Keys::dense)
      return detail::attention(exec, queries, keys, values, output, options);
    if (Stored == Keys::paged) {
      return detail::attention_paged(exec, queries, keys, values, *integers[0], *integers[1],
                                     output, options);
    }
    detail::attention_varlen(exec, queries, keys, values, *integers[0], *integers[1], output,
                             options, {.out = out.is_none(), .lse = return_lse && lse.is_none()});
  });
  if (return_lse) return nb::make_tuple(result, statistics);
  return result;
}

nb::object merge_attention(nb::handle partial_outs, nb::handle partial_lses, nb::handle lse,
                           bool return_lse, nb::handle out) {
  Call call("merge_attention");
  const TensorRef outs = call.input("partial_outs", partial_outs);
  const TensorRef lses = call.input("partial_lses", partial_lses, Holds::statistics);
  MergeOptions options{.lse = call.written_option("lse", lse, Holds::statistics)};
  const Dims extents = detail::merge_attention_extents(outs);
  const MutableTensorRef output = call.output(out, extents, Holds::data_or_16_bits);
  const nb::object statistics =
      return_lse ? returned_lse(call, lse, extents, options.lse) : nb::none();

  nb::object result = call.run(
      [&](const Executor& exec) { detail::merge_attention(exec, outs, lses, output, options); });
  if (return_lse) return nb::make_tuple(result, statistics);
  return result;
}

/// For this thread's calls, until the next name. An empty one leaves the choice to the library.
void force_schedule(const std::string& name) {
  thread_local std::string kept;
  thread_local std::optional<detail::ForcedSchedule> forced;
  forced.reset();
  kept = name;
  forced.emplace(kept);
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
  core.def("matmul", matmul, any("a"), any("b"), any("out"), any("alpha"), any("beta"), any("bias"),
           any("activation"), any("precision"));
  const auto define_attention = [&](const char* name, auto function) {
    core.def(name, function, any("q"), any("k"), any("v"), any("first"), any("second"),
             any("scale"), any("causal"), any("window"), any("softcap"), any("bias"), any("mask"),
             any("kv_lengths"), any("dropout"), any("lse"), nb::arg("return_lse"), any("precision"),
             any("out"));
  };
  define_attention("attention", &any_attention<Keys::dense>);
  define_attention("attention_varlen", &any_attention<Keys::packed>);
  define_attention("attention_paged", &any_attention<Keys::paged>);
  core.def("merge_attention", merge_attention, any("partial_outs"), any("partial_lses"), any("lse"),
           nb::arg("return_lse"), any("out"));
  core.def("force_schedule", force_schedule, nb::arg("name"));
  core.def("release_workspace",
           [] { Call("release_workspace").perform(release_workspace_if_started); });
  core.attr("spaces") = nb::tuple(nb::cast(space_names()));
  core.attr("version") =
      nb::str("{}.{}.{}").format(QUERN_VERSION_MAJOR, QUERN_VERSION_MINOR, QUERN_VERSION_PATCH);

  Py_AtExit(stop_runtime);
}
