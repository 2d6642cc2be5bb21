// The gradients of attention as their definitions, in long double: one query at a time, with the
// weights worked out again. They read neither `out` nor `lse`.
#include "backends/serial/attention.hpp"

#include "backends/serial/backward/dual.hpp"
#include "backends/serial/backward/sums.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {
namespace {

using namespace serial;

/// The tensors are indexed as those of `serial::Attention` are.
struct Call {
  bool takes_tangents;  ///< the results are those of the second order
  Upstream upstream;
  TensorRef q;
  TensorRef k;
  TensorRef v;
  AttentionTangents tangents;
  AttentionSecondGradients gradients;
  AttentionOptions options;
};

class Backward {
  using Line = std::vector<Dual>;

 public:
  explicit Backward(const Call& call)
      : call_(call),
        options_(call.options),
        scale_(options_.scale ? *options_.scale : 1 / std::sqrt(Wide(call.q.extent(-1)))),
        of_q_(call.gradients.q),
        of_k_(call.gradients.k),
        of_v_(call.gradients.v),
        of_bias_(call.gradients.bias),
        of_grad_out_(call.gradients.grad_out),
        of_grad_lse_(call.gradients.grad_lse) {}

  void add_sequence(Index sequence, Index batch, Tokens queries, Tokens keys) {
    if (call_.upstream.result.size() == 0 || call_.k.size() == 0) return;
    const Index length =
        options_.kv_lengths ? integer_at(*options_.kv_lengths, {sequence}) : keys.count;
    const Index heads = heads_of(call_.q);
    for (Index head = 0; head < heads; ++head) {
      const Dims first_query{batch, head, queries.first, 0};
      const Dims first_key{batch, head / (heads / heads_of(call_.k)), keys.first, 0};
      if (length < 0 || length > keys.count) {
        spoil(of_q_, call_.q, first_query, queries.count);
        spoil(of_grad_out_, call_.v, first_query, queries.count);
        spoil(of_k_, call_.k, first_key, keys.count);
        spoil(of_v_, call_.v, first_key, keys.count);
        continue;
      }
      std::vector<Key> seen;
      for (Dims row = first_key; row[2] < keys.first + length; ++row[2])
        seen.push_back({row, line_of(call_.k, call_.tangents.k, row),
                        line_of(call_.v, call_.tangents.v, row)});
      const Index origin = options_.causal == Causal::top_left ? 0 : length - queries.count;
      for (Dims row = first_query; row[2] < queries.first + queries.count; ++row[2])
        add_query(row, keys.first + origin + row[2] - queries.first, seen);
    }
  }

  void store() const { serial::store(of_q_, of_k_, of_v_, of_bias_, of_grad_out_, of_grad_lse_); }

 private:
  struct Key {
    Dims row;
    Line vector;
    Line value;
  };

  struct Pair {
    const Key* key;
    Dual weight;  ///< at first, the score
    Dual slope;   ///< of the cap
    Wide gain;
    Dual grad_weight;
  };

  static void spoil(Sums& sums, const TensorRef& like, Dims row, Index count) {
    const Row nans(like.extent(-1), std::numeric_limits<Wide>::quiet_NaN());
    for (; count > 0; --count, ++row[2]) sums.add_line(row, -1, nans);
  }

  static Line line_of(const TensorRef& tensor, const std::optional<TensorRef>& tangent,
                      const Dims& row) {
    const Row values = read_line(tensor, row, -1);
    const Row slopes = tangent ? read_line(*tangent, row, -1) : Row(values.size());
    Line line;
    for (std::size_t i = 0; i < values.size(); ++i) line.emplace_back(values[i], slopes[i]);
    return line;
  }

  static Dual dot(const Line& a, const Line& b) {
    Dual sum;
    for (std::size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
    return sum;
  }

  Wide result_of(Dual number) const { return call_.takes_tangents ? number.tangent : number.value; }

  void add(Sums& sums, const Dims& row, Dual factor, const Line& line) const {
    Row terms(line.size());
    for (std::size_t i = 0; i < line.size(); ++i) terms[i] = result_of(factor * line[i]);
    sums.add_line(row, -1, terms);
  }

  /// `position` is the query's, as a row of the keys.
  std::vector<Pair> visible_pairs(Dims index, Index position, const Line& query,
                                  const Line& grad_out, const std::vector<Key>& keys) const {
    const std::uint64_t queries = call_.q.rank() > 1 ? call_.q.extent(-2) : 1;
    const std::uint64_t first_weight =
        ((index[0] * heads_of(call_.q) + index[1]) * queries + index[2]) * call_.k.extent(-2);
    const auto option_or = [&](const std::optional<TensorRef>& option, Wide neutral) {
      return option ? read_at(*option, index) : neutral;
    };
    std::vector<Pair> pairs;
    for (const Key& key : keys) {
      index[3] = key.row[2];
      const Dual bias(option_or(options_.bias, 0), option_or(call_.tangents.bias, 0));
      if (!in_window(options_, index[3] - position) || option_or(options_.mask, 1) == 0 ||
          bias.value == minus_infinity)
        continue;
      Dual score = scale_ * dot(query, key.vector);
      Dual slope = 1;
      if (const Wide cap = options_.softcap; cap != 0) {
        const Dual squashed = tanh(score / cap);
        score = cap * squashed;
        slope = 1 - squashed * squashed;
      }
      const Wide gain = dropout_factor(options_.dropout, first_weight + index[3]);
      pairs.push_back({&key, score + bias, slope, gain, gain * dot(grad_out, key.value)});
    }
    return pairs;
  }

  void add_query(const Dims& row, Index position, const std::vector<Key>& keys) {
    const Line query = line_of(call_.q, call_.tangents.q, row);
    const Line grad_out = line_of(call_.upstream.result, std::nullopt, row);
    std::vector<Pair> pairs = visible_pairs(row, position, query, grad_out, keys);
    if (pairs.empty()) return;
    Wide largest = minus_infinity;
    for (const Pair& pair : pairs) largest = std::max(largest, pair.weight.value);
    Dual sum;
    for (Pair& pair : pairs) sum += pair.weight = exp(pair.weight - largest);

    const Dims statistic = without_last(row);
    of_grad_lse_.add(statistic, sum.tangent / sum.value);
    Dual delta = call_.upstream.further ? -read_at(*call_.upstream.further, statistic) : 0;
    for (Pair& pair : pairs) {
      pair.weight = pair.weight / sum;
      delta += pair.weight * pair.grad_weight;
    }
    for (const auto& [key, weight, slope, gain, grad_weight] : pairs) {
      const Dual grad_score = weight * (grad_weight - delta);
      of_bias_.add({row[0], row[1], row[2], key->row[2]}, result_of(grad_score));
      add(of_q_, row, scale_ * slope * grad_score, key->vector);
      add(of_k_, key->row, scale_ * slope * grad_score, query);
      add(of_v_, key->row, gain * weight, grad_out);
      if (call_.takes_tangents) add(of_grad_out_, row, gain * weight, key->value);
    }
  }

  const Call& call_;
  const AttentionOptions& options_;
  Wide scale_;
  Sums of_q_;
  Sums of_k_;
  Sums of_v_;
  Sums of_bias_;
  Sums of_grad_out_;
  Sums of_grad_lse_;
};

void differentiate_batches(const Call& call) {
  Backward backward(call);
  const TensorRef& out = call.upstream.result;
  for (Index batch = 0; out.size() > 0 && batch < extent_from_end(out, -4); ++batch)
    backward.add_sequence(batch, batch, {0, extent_from_end(call.q, -2)}, {0, call.k.extent(-2)});
  backward.store();
}

void differentiate_packed(std::string_view operation, Call call, const TensorRef& q_offsets,
                          const TensorRef& kv_offsets) {
  check_packing(operation, call.q, call.k, q_offsets, kv_offsets);
  const auto turn = [](auto&... tensors) {
    ((tensors = tensors ? std::optional(heads_first(*tensors)) : tensors), ...);
  };
  AttentionSecondGradients& gradients = call.gradients;
  for (TensorRef* tensor : {&call.upstream.result, &call.q, &call.k, &call.v})
    *tensor = heads_first(*tensor);
  turn(call.upstream.further, call.tangents.q, call.tangents.k, call.tangents.v, gradients.q,
       gradients.k, gradients.v, gradients.grad_out, gradients.grad_lse);
  for (auto* option : {&call.options.bias, &call.options.mask, &call.tangents.bias})
    for_every_query(*option);
  for_every_query(gradients.bias);

  Backward backward(call);
  for (Index sequence = 0; sequence + 1 < q_offsets.size(); ++sequence) {
    backward.add_sequence(sequence, 0, tokens_of(q_offsets, sequence, call.q.extent(1)),
                          tokens_of(kv_offsets, sequence, call.k.extent(1)));
  }
  backward.store();
}

AttentionSecondGradients among_all(const AttentionGradients& gradients) {
  return {gradients.q, gradients.k, gradients.v, gradients.bias};
}

}  // namespace

void reference_attention_backward(const Upstream& upstream, const TensorRef& q, const TensorRef& k,
                                  const TensorRef& v, const TensorRef& out,
                                  const AttentionGradients& gradients,
                                  const AttentionOptions& options) {
  attention_backward(only_check, upstream, q, k, v, out, gradients, options);
  differentiate_batches({false, upstream, q, k, v, {}, among_all(gradients), options});
}

void reference_attention_double_backward(const AttentionTangents& tangents,
                                         const Upstream& upstream, const TensorRef& q,
                                         const TensorRef& k, const TensorRef& v,
                                         const AttentionSecondGradients& gradients,
                                         const AttentionOptions& options) {
  attention_double_backward(only_check, tangents, upstream, q, k, v, gradients, options);
  differentiate_batches({true, upstream, q, k, v, tangents, gradients, options});
}

void reference_attention_varlen_backward(const Upstream& upstream, const TensorRef& q,
                                         const TensorRef& k, const TensorRef& v,
                                         const TensorRef& q_offsets, const TensorRef& kv_offsets,
                                         const TensorRef& out, const AttentionGradients& gradients,
                                         const AttentionOptions& options) {
  attention_varlen_backward(only_check, upstream, q, k, v, q_offsets, kv_offsets, out, gradients,
                            options);
  differentiate_packed("attention_varlen_backward",
                       {false, upstream, q, k, v, {}, among_all(gradients), options}, q_offsets,
                       kv_offsets);
}

void reference_attention_varlen_double_backward(
    const AttentionTangents& tangents, const Upstream& upstream, const TensorRef& q,
    const TensorRef& k, const TensorRef& v, const TensorRef& q_offsets, const TensorRef& kv_offsets,
    const AttentionSecondGradients& gradients, const AttentionOptions& options) {
  attention_varlen_double_backward(only_check, tangents, upstream, q, k, v, q_offsets, kv_offsets,
                                   gradients, options);
  differentiate_packed("attention_varlen_double_backward",
                       {true, upstream, q, k, v, tangents, gradients, options}, q_offsets,
                       kv_offsets);
}

}  // namespace quern::detail
