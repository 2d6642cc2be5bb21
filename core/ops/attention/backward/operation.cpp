#include <type_traits>

#include "core/ops/attention/backward/call.hpp"
#include "core/ops/attention/description.hpp"

namespace quern::detail {
namespace {

/// `Forward` is `Attention` or `PackedAttention`.
template <class Forward, int Order>
struct AttentionBackward : Forward {
  static constexpr bool is_packed = std::is_same_v<Forward, PackedAttention>;
  static constexpr const char* name =
      Order == 1 ? (is_packed ? "attention_varlen_backward" : "attention_backward")
                 : (is_packed ? "attention_varlen_double_backward" : "attention_double_backward");
  using Forward::q, Forward::k, Forward::v, Forward::options;

  Arguments arguments() {
    Arguments all{{"q", &q}, {"k", &k}, {"v", &v}};
    if constexpr (is_packed) {
      all.append({{"q_offsets", &this->q_offsets, Holds::integers},
                  {"kv_offsets", &this->kv_offsets, Holds::integers}});
    }
    if (Order == 1) all.push_back(like_result("out", &saved_out));
    all.push_back(like_result("grad_out", &upstream.result));
    all = this->options_after(all);
    if (Order == 1) all.push_back(like_result("lse", &saved_lse, Holds::statistics));
    all.push_back(like_result("grad_lse", &upstream.further, Holds::statistics));
    if (Order == 2) {
      all.append({like_input("grad_grad_q", &tangents.q, "q"),
                  like_input("grad_grad_k", &tangents.k, "k"),
                  like_input("grad_grad_v", &tangents.v, "v"),
                  like_input("grad_grad_bias", &tangents.bias, "bias")});
    }
    all.append({like_input("grad_q", &gradients.q, "q"), like_input("grad_k", &gradients.k, "k"),
                like_input("grad_v", &gradients.v, "v"),
                like_input("grad_bias", &gradients.bias, "bias", Holds::data_or_float)});
    if (Order == 2) {
      all.append({like_result("grad_grad_out", &gradients.grad_out),
                  like_result("grad_grad_lse", &gradients.grad_lse, Holds::statistics)});
    }
    return all;
  }

  void check(const Checks& checks, const Dims& extents) const {
    Forward::check(checks, extents);
    if (Order == 1) checks.saved("lse", saved_lse);
    if (Order == 2 && size_of(q.type()) == 2)
      checks.fail(Named{"q", q}, " must hold float or double");
  }

  void enqueue(const Executor& executor) const {
    AttentionBackwardCall call{.operation = name,
                               .order = Order,
                               .q = q,
                               .k = k,
                               .v = v,
                               .out = Order == 1 ? saved_out : upstream.result,
                               .lse = saved_lse,
                               .upstream = upstream,
                               .tangents = tangents,
                               .gradients = gradients,
                               .options = options};
    if constexpr (is_packed) {
      call.q_offsets = this->q_offsets;
      call.kv_offsets = this->kv_offsets;
    }
    differentiate(executor, call);
  }

  Upstream upstream = unset();
  AttentionSecondGradients gradients = {};
  AttentionTangents tangents = {};
  TensorRef saved_out = unset();
  std::optional<TensorRef> saved_lse = std::nullopt;
};

template <class Forward>
void first_order(const Executor& executor, const Forward& forward, const Upstream& upstream,
                 const TensorRef& out, const AttentionGradients& gradients) {
  const auto& [q, k, v, bias] = gradients;
  run(executor, AttentionBackward<Forward, 1>{
                    forward, upstream, {q, k, v, bias}, {}, out, forward.options.lse});
}

}  // namespace

void attention_backward(const Executor& executor, const Upstream& upstream, const TensorRef& q,
                        const TensorRef& k, const TensorRef& v, const TensorRef& out,
                        const AttentionGradients& gradients, const AttentionOptions& options) {
  first_order(executor, Attention{{q, k, v, unset(), options}}, upstream, out, gradients);
}

void attention_varlen_backward(const Executor& executor, const Upstream& upstream,
                               const TensorRef& q, const TensorRef& k, const TensorRef& v,
                               const TensorRef& q_offsets, const TensorRef& kv_offsets,
                               const TensorRef& out, const AttentionGradients& gradients,
                               const AttentionOptions& options) {
  first_order(executor, PackedAttention{{q, k, v, unset(), options}, q_offsets, kv_offsets},
              upstream, out, gradients);
}

void attention_double_backward(const Executor& executor, const AttentionTangents& tangents,
                               const Upstream& upstream, const TensorRef& q, const TensorRef& k,
                               const TensorRef& v, const AttentionSecondGradients& gradients,
                               const AttentionOptions& options) {
  run(executor, AttentionBackward<Attention, 2>{
                    {{q, k, v, unset(), options}}, upstream, gradients, tangents});
}

void attention_varlen_double_backward(const Executor& executor, const AttentionTangents& tangents,
                                      const Upstream& upstream, const TensorRef& q,
                                      const TensorRef& k, const TensorRef& v,
                                      const TensorRef& q_offsets, const TensorRef& kv_offsets,
                                      const AttentionSecondGradients& gradients,
                                      const AttentionOptions& options) {
  const PackedAttention forward{{q, k, v, unset(), options}, q_offsets, kv_offsets};
  run(executor, AttentionBackward<PackedAttention, 2>{forward, upstream, gradients, tangents});
}

Descriptions describe_attention_backward() {
  return describe<AttentionBackward<Attention, 1>, AttentionBackward<Attention, 2>,
                  AttentionBackward<PackedAttention, 1>, AttentionBackward<PackedAttention, 2>>();
}

}  // namespace quern::detail
