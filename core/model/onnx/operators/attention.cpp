// Attention and RotaryEmbedding.
#include <cmath>

#include "core/model/onnx/operator.hpp"
#include "core/runtime/canonical.hpp"

namespace quern::detail::model::onnx {
namespace {

/// `[batch, heads, tokens, dim]`, which `x` is already unless its rank is 3.
Value split_heads(Value x, Index heads) {
  if (x.rank() == 4) return x;
  require(x.rank() == 3 && heads > 0 && x.extent(2) % heads == 0, x, " has no ", heads, " heads");
  return permute(reshape(x, {x.extent(0), x.extent(1), heads, x.extent(2) / heads}), {0, 2, 1, 3});
}

Value join_heads(Value x, int rank) {
  if (rank == 4) return x;
  return reshape(permute(x, {0, 2, 1, 3}), {x.extent(0), x.extent(2), x.extent(1) * x.extent(3)});
}

class Attention {
  enum Input : std::uint8_t { query, key, value, given_mask, past_key, past_value, lengths };

 public:
  explicit Attention(Attributes& attributes)
      : query_heads_(attributes.integer("q_num_heads", 0)),
        key_heads_(attributes.integer("kv_num_heads", 0)),
        left_(attributes.integer("left_window_size", -1)),
        right_(attributes.integer("right_window_size", -1)),
        stage_(attributes.integer("qk_matmul_output_mode", 0)),
        softcap_(max(attributes.real("softcap", 0), 0)),
        is_causal_(attributes.flag("is_causal")) {
    attributes.ignore({"softmax_precision"});  // it is float at least
    if (attributes.has("scale")) scale_ = attributes.real("scale", 0);
    require(is_below(stage_, 4), "qk_matmul_output_mode = ", stage_, " is not supported");
  }

  Values operator()(const Arguments& in) const {
    const auto cached = [&](Input past, Input now) {
      const Value heads = split_heads(in[now], key_heads_);
      return in[past] ? concat({in[past], heads}, 2) : heads;
    };
    const Value q = split_heads(in[query], query_heads_);
    const Value k = cached(past_key, key);
    const Value v = cached(past_value, value);
    Parameters with{.factor = scale_.value_or(1 / std::sqrt(q.extent(3))), .softcap = softcap_};

    Value bias;
    Value mask;
    if (const Value given = in[given_mask]) {
      const bool hides = given->type == ElementType::boolean;
      const Index missing = given.rank() > 0 ? max(k.extent(2) - given.extent(-1), 0) : 0;
      (hides ? mask : bias) =
          pad(given, -1, 0, missing, beside(given, hides ? 0 : -infinity<double>));
    }
    const Index past = in[past_key] ? in[past_key].extent(2) : 0;
    if (is_causal_ && !in[lengths] && in.outputs < 4) {
      if (past == 0) with.causal = Causal::top_left;
      if (past == k.extent(2) - q.extent(2)) with.causal = Causal::bottom_right;
    }
    mask = limited(mask, in, past, {q.extent(2), k.extent(2)},
                   is_causal_ && with.causal == Causal::none);

    Values outputs{join_heads(attention(q, k, v, bias, mask, with), in[query].rank()), k, v};
    if (in.outputs == 4) outputs.push_back(scores(q, k, bias, mask, with.factor));
    return outputs;
  }

 private:
  /// `mask`, which may be absent, with the limits on keys that the kernel is not told otherwise.
  Value limited(Value mask, const Arguments& in, Index past, const Dims& plane,
                bool is_causal) const {
    const auto restrict = [&](Value visible) { mask = mask ? both(mask, visible) : visible; };
    const Value keys = positions_along(in.graph, plane, 1);
    Value offset = beside(keys, past);
    if (in[lengths]) {
      const Value count = reshape(in[lengths], {in[lengths].size(), 1, 1, 1});
      restrict(keys < count);
      offset = count - plane[0];
    }
    const Value ahead = keys - (positions_along(in.graph, plane, 0) + offset);
    if (is_causal) restrict(ahead <= 0);
    if (left_ >= 0) restrict(-min(left_, most_elements) <= ahead);
    if (right_ >= 0) restrict(ahead <= min(right_, most_elements));
    return mask;
  }

  Value scores(Value q, Value k, Value bias, Value mask, double scale) const {
    const Value groups =
        reshape(q, {q.extent(0), k.extent(1), q.extent(1) / k.extent(1), q.extent(2), q.extent(3)});
    Value result = reshape(matmul(groups, transpose(unsqueeze(k, 2))) * scale,
                           with_extent(q->extents, 3, k.extent(2)));
    if (stage_ >= 1 && softcap_ > 0)
      result = activate(result / softcap_, Activation::tanh) * softcap_;
    if (stage_ >= 2 && bias) result = result + bias;
    if (stage_ >= 2 && mask) result = where(mask, result, -infinity<double>);
    if (stage_ < 3) return result;
    const Value sees_none = equal(fold(Op::maximum, result, {3}), -infinity<double>);
    return where(sees_none, 0, softmax(result, 3));
  }

  Index query_heads_;
  Index key_heads_;
  Index left_;
  Index right_;
  Index stage_;
  double softcap_;
  bool is_causal_;
  std::optional<double> scale_;
};

/// The angles come as tables, so it is two maps.
Lowering rotary_embedding(Attributes& attributes) {
  const Index heads = attributes.integer("num_heads", 0);
  const Index turning = attributes.integer("rotary_embedding_dim", 0);
  const bool is_interleaved = attributes.flag("interleaved");
  return [=](const Arguments& in) {
    const Value x = split_heads(in[0], heads);
    const Index dim = turning == 0 ? x.extent(3) : turning;
    require(dim >= 0 && dim <= x.extent(3) && dim % 2 == 0, x, " has no ", dim,
            " elements to turn");
    const auto table = [&](Value cache) {
      const Value rows =
          expand(in[3] ? gather(cache, in[3]) : cache, {x.extent(0), x.extent(2), dim / 2});
      return unsqueeze(unsqueeze(rows, 1), is_interleaved ? 4 : 3);
    };
    const Value cos = table(in[1]);
    const Value sin = table(in[2]);
    const int side = is_interleaved ? 4 : 3;
    const Dims tokens = leading(x->extents, 3);
    const Value pairs =
        reshape(slice(x, 3, 0, dim),
                concatenated(tokens, is_interleaved ? Dims{dim / 2, 2} : Dims{2, dim / 2}));
    const Value a = slice(pairs, side, 0, 1);
    const Value b = slice(pairs, side, 1, 1);
    const Value turned = concat({a * cos - b * sin, b * cos + a * sin}, side);
    return join_heads(
        concat({reshape(turned, concatenated(tokens, {dim})), slice(x, 3, dim, x.extent(3) - dim)},
               3),
        in[0].rank());
  };
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", "xxx?xxxx", [](Attributes& attributes) { return Attention(attributes); }, 4},
      {"RotaryEmbedding", "xxx?x", rotary_embedding},
  };
}

}  // namespace quern::detail::model::onnx
