// Makes each backward call from a problem's tensors, by their names.
#include <type_traits>

#include "tests/cases/backward.hpp"
#include "tests/harness/solving.hpp"

namespace quern::test {
namespace {

class Call {
 public:
  Call(const Problem& names, const detail::Executor* executor, const Inputs& in, const Outputs& out)
      : names_(names), executor_(executor), in_(in), out_(out) {}

  std::optional<TensorRef> given(std::string_view name) const {
    return pick(in_, position_of(name, names_.inputs));
  }
  TensorRef operator[](std::string_view name) const { return given(name).value(); }

  /// A test of errors passes only the first.
  Gradient of(std::string_view name) const {
    const Slot slot = position_of(gradient_of(name), names_.outputs);
    return slot < out_.size() ? pick(out_, slot) : std::nullopt;
  }

  Gradient saved(std::string_view name) const {
    const std::optional<TensorRef> tensor = given(name);
    if (!tensor) return std::nullopt;
    return MutableTensorRef(const_cast<void*>(tensor->data()), tensor->type(), tensor->memory(),
                            tensor->extents(), tensor->strides());
  }

  template <class Options>
  Options options() const {
    auto all = std::get<Options>(names_.scalars);
    if constexpr (requires { all.bias; }) all.bias = given("bias");
    if constexpr (requires { all.mask; }) {
      all.mask = given("mask");
      all.dropout.offset = given("dropout.offset");
    }
    if constexpr (requires { all.frequencies; }) all.frequencies = given("frequencies");
    if constexpr (requires { all.preactivation; }) all.preactivation = saved("preactivation");
    if constexpr (requires { all.lse; }) {
      all.kv_lengths = given("kv_lengths");
      all.lse = saved("lse");
    }
    if constexpr (requires { all.rstd; }) {
      all.weight = given("weight");
      all.residual = given("residual");
      all.mean = saved("mean");
      all.rstd = saved("rstd");
    }
    return all;
  }

  /// Calls one of the two.
  template <class... Parameters>
  void operator()(void (*library)(const detail::Executor&, Parameters...),
                  void (*reference)(Parameters...),
                  std::type_identity_t<Parameters>... arguments) const {
    executor_ == nullptr ? reference(arguments...) : library(*executor_, arguments...);
  }

 private:
  const Problem& names_;
  const detail::Executor* executor_;
  const Inputs& in_;
  const Outputs& out_;
};

#define QUERN_BOTH(name) detail::name, detail::reference_##name

void call_attention(std::string_view name, const Call& call) {
  const Upstream upstream{call["grad_out"], call.given("grad_lse")};
  const auto options = call.options<AttentionOptions>();
  const AttentionGradients first{call.of("q"), call.of("k"), call.of("v"), call.of("bias")};
  const AttentionSecondGradients second{
      first.q, first.k, first.v, first.bias, call.of("grad_out"), call.of("grad_lse")};
  const AttentionTangents tangents{call.given("grad_grad_q"), call.given("grad_grad_k"),
                                   call.given("grad_grad_v"), call.given("grad_grad_bias")};
  if (name == "attention") {
    call(QUERN_BOTH(attention_backward), upstream, call["q"], call["k"], call["v"], call["out"],
         first, options);
  } else if (name == "attention_backward") {
    call(QUERN_BOTH(attention_double_backward), tangents, upstream, call["q"], call["k"], call["v"],
         second, options);
  } else if (name == "attention_varlen") {
    call(QUERN_BOTH(attention_varlen_backward), upstream, call["q"], call["k"], call["v"],
         call["q_offsets"], call["kv_offsets"], call["out"], first, options);
  } else {
    call(QUERN_BOTH(attention_varlen_double_backward), tangents, upstream, call["q"], call["k"],
         call["v"], call["q_offsets"], call["kv_offsets"], second, options);
  }
}

/// `name` is the forward call's.
void make(std::string_view name, const Call& call) {
  if (name.starts_with("attention")) return call_attention(name, call);
  if (name == "merge_attention") {
    return call(QUERN_BOTH(merge_attention_backward), {call["grad_out"], call.given("grad_lse")},
                call["partial_outs"], call["partial_lses"],
                {call.of("partial_outs"), call.of("partial_lses")});
  }
  if (name == "matmul") {
    return call(QUERN_BOTH(matmul_backward), call["grad_c"], call["a"], call["b"],
                {call.of("a"), call.of("b"), call.of("bias"), call.of("old_c")},
                call.options<MatmulOptions>());
  }
  if (name == "cross_entropy") {
    return call(QUERN_BOTH(cross_entropy_backward), call["grad_losses"], call["logits"],
                call["targets"], {call.of("logits")}, call.options<CrossEntropyOptions>());
  }
  const TensorRef grad_y = call["grad_y"];
  const Gradient x = call.of("x");
  const Upstream upstream{grad_y, call.given("grad_sum")};
  const NormGradients of_norm{x, call.of("weight"), call.of("bias")};
  const SoftmaxGradients of_softmax{x, call.of("bias")};
  if (name == "activate") {
    call(QUERN_BOTH(activate_backward), grad_y, call["x"], {x}, call.options<Activation>());
  } else if (name == "gate") {
    call(QUERN_BOTH(gate_backward), grad_y, call["x"], call["g"], {x, call.of("g")},
         call.options<Activation>());
  } else if (name == "rope") {
    call(QUERN_BOTH(rope_backward), grad_y, call["positions"], {x}, call.options<RopeOptions>());
  } else if (name == "gather") {
    call(QUERN_BOTH(gather_backward), grad_y, call["indices"], {x});
  } else if (name == "scatter_add") {
    call(QUERN_BOTH(scatter_add_backward), grad_y, call["indices"], {x});
  } else if (name == "sum") {
    call(QUERN_BOTH(sum_backward), grad_y, {x}, call.options<ReduceOptions>());
  } else if (name == "mean") {
    call(QUERN_BOTH(mean_backward), grad_y, {x}, call.options<ReduceOptions>());
  } else if (name == "max") {
    call(QUERN_BOTH(max_backward), grad_y, call["x"], call["y"], {x},
         call.options<ReduceOptions>());
  } else if (name == "softmax") {
    call(QUERN_BOTH(softmax_backward), grad_y, call["x"], of_softmax,
         call.options<SoftmaxOptions>());
  } else if (name == "log_softmax") {
    call(QUERN_BOTH(log_softmax_backward), grad_y, call["x"], of_softmax,
         call.options<SoftmaxOptions>());
  } else if (name == "layer_norm") {
    call(QUERN_BOTH(layer_norm_backward), upstream, call["x"], of_norm,
         call.options<NormOptions>());
  } else {
    call(QUERN_BOTH(rms_norm_backward), upstream, call["x"], of_norm, call.options<NormOptions>());
  }
}

}  // namespace

void set_backward_calls(Problem& problem) {
  Problem names;
  names.scalars = problem.scalars;
  for (const Input& input : problem.inputs) names.inputs.push_back({input.name, input.type, {}});
  for (const Output& output : problem.outputs)
    names.outputs.push_back({output.name, output.type, {}});
  const std::string_view name = forward_of(problem.operation);
  problem.call = [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
    make(name, Call(names, &executor, in, out));
  };
  problem.reference = [=](const Inputs& in, const Outputs& out) {
    make(name, Call(names, nullptr, in, out));
  };
}

}  // namespace quern::test
