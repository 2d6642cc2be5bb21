// Attention as its definition, in long double: one query at a time, over the keys that it sees.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <quern/options.hpp>

#include "backends/serial/dropout.hpp"
#include "backends/serial/elements.hpp"
#include "core/ops/attention/offsets.hpp"
#include "core/runtime/canonical.hpp"

namespace quern::detail::serial {

/// Some rows of `q`, or of `k` and `v`.
struct Tokens {
  Index first;
  Index count;
};

inline Index heads_of(const TensorRef& tensor) { return tensor.rank() > 2 ? tensor.extent(-3) : 1; }

/// Whether causality and the window show a query the key that is `ahead` of its position.
inline bool in_window(const AttentionOptions& options, Index ahead) {
  const Window& window = options.window;
  return (options.causal == Causal::none || ahead <= 0) &&
         (!window.left || -ahead <= *window.left) && (!window.right || ahead <= *window.right);
}

/// The tensors are `[batch, heads, tokens, dim]`, or broadcast to it; `lse`, the bias and the mask
/// are indexed likewise.
class Attention {
 public:
  Attention(const TensorRef& q, const TensorRef& k, const TensorRef& v, const MutableTensorRef& out,
            const AttentionOptions& options)
      : q_(q), k_(k), v_(v), out_(out), options_(options) {}

  /// All heads of the sequence numbered `sequence`, which lies in `batch`.
  void run(Index sequence, Index batch, Tokens queries, Tokens keys) const {
    const Index length =
        options_.kv_lengths ? integer_at(*options_.kv_lengths, {sequence}) : keys.count;
    const bool bad_length = length < 0 || length > keys.count;
    keys.count = bad_length ? 0 : length;
    for (Index head = 0; head < heads_of(q_); ++head) {
      const Dims first_key{batch, head / (heads_of(q_) / heads_of(k_)), keys.first, 0};
      const Head data{.keys = {k_,
                               offset_of(k_, first_key),
                               {keys.count, k_.stride(-2)},
                               {k_.extent(-1), k_.stride(-1)}},
                      .value_columns = {v_,
                                        offset_of(v_, first_key),
                                        {v_.extent(-1), v_.stride(-1)},
                                        {keys.count, v_.stride(-2)}}};
      for (Index query = 0; query < queries.count; ++query) {
        const Dims row{batch, head, queries.first + query, 0};
        const Index position =
            options_.causal == Causal::top_left ? query : query + keys.count - queries.count;
        store(row, bad_length ? Result{std::vector<Wide>(v_.extent(-1), nan), nan}
                              : attend(row, position, keys, data));
      }
    }
  }

 private:
  static constexpr Wide nan = std::numeric_limits<Wide>::quiet_NaN();

  struct Head {
    LineCopies keys;
    LineCopies value_columns;
  };

  struct Result {
    std::vector<Wide> out;
    Wide lse;
  };

  struct Score {
    Index key;
    Wide value;
  };

  std::vector<Score> visible_scores(Dims index, Index position, Tokens keys,
                                    const Head& data) const {
    const LineCopies query(q_, offset_of(q_, index), {1, 0}, {q_.extent(-1), q_.stride(-1)});
    const Wide scale = options_.scale ? *options_.scale : 1 / std::sqrt(Wide(q_.extent(-1)));
    const auto option_at = [&](const TensorRef& option) {
      return read(option, offset_of(option, index));
    };
    std::vector<Score> scores;
    for (Index key = 0; key < keys.count; ++key) {
      index[3] = keys.first + key;
      if (!in_window(options_, key - position) || (options_.mask && option_at(*options_.mask) == 0))
        continue;
      Wide score = scale * dot(query[0], data.keys[key]);
      if (options_.softcap != 0) score = options_.softcap * std::tanh(score / options_.softcap);
      if (options_.bias) score += option_at(*options_.bias);
      scores.push_back({key, score});
    }
    return scores;
  }

  Result attend(const Dims& row, Index position, Tokens keys, const Head& data) const {
    std::vector<Score> scores = visible_scores(row, position, keys, data);
    Result result{std::vector<Wide>(v_.extent(-1)), minus_infinity};
    if (std::ranges::all_of(scores, [](Score score) { return score.value == minus_infinity; }))
      return result;

    Wide largest = minus_infinity;
    for (const Score& score : scores) largest = std::max(largest, score.value);
    Wide sum = 0;
    for (Score& score : scores) {
      score.value = std::exp(score.value - largest);
      sum += score.value;
    }
    result.lse = largest + std::log(sum);

    const std::uint64_t queries = q_.rank() > 1 ? q_.extent(-2) : 1;
    const std::uint64_t first_weight =
        ((row[0] * heads_of(q_) + row[1]) * queries + row[2]) * k_.extent(-2) + keys.first;
    for (Score& score : scores) {
      score.value *= dropout_factor(options_.dropout, first_weight + score.key) / sum;
    }
    for (Index col = 0; col < v_.extent(-1); ++col) {
      const std::span<const double> values = data.value_columns[col];
      Wide total = 0;
      for (const Score& score : scores) total += score.value * values[score.key];
      result.out[col] = total;
    }
    return result;
  }

  void store(const Dims& row, const Result& result) const {
    write_line(out_, row, -1, result.out);
    if (options_.lse)
      write(*options_.lse, offset_of(*options_.lse, {row[0], row[1], row[2]}), result.lse);
  }

  TensorRef q_;
  TensorRef k_;
  TensorRef v_;
  MutableTensorRef out_;
  AttentionOptions options_;
};

inline void attend_batches(const TensorRef& q, const TensorRef& k, const TensorRef& v,
                           const MutableTensorRef& out, const AttentionOptions& options) {
  if (out.size() == 0) return;
  const Attention attention(q, k, v, out, options);
  for (Index batch = 0; batch < (out.rank() > 3 ? out.extent(0) : 1); ++batch) {
    attention.run(batch, batch, {0, q.rank() > 1 ? q.extent(-2) : 1}, {0, k.extent(-2)});
  }
}

/// `[tokens, heads, ...]` as `[heads, tokens, ...]`.
template <class Void>
BasicTensorRef<Void> heads_first(const BasicTensorRef<Void>& tensor) {
  Dims extents = tensor.extents();
  Dims strides = tensor.strides();
  std::swap(extents[0], extents[1]);
  std::swap(strides[0], strides[1]);
  return tensor.with_layout(extents, strides);
}

/// Bad offsets are clamped to the tensor.
inline Tokens tokens_of(const TensorRef& offsets, Index sequence, Index tokens) {
  const Index first = std::clamp<Index>(integer_at(offsets, {sequence}), 0, tokens);
  return {first, std::clamp(integer_at(offsets, {sequence + 1}), first, tokens) - first};
}

/// `[heads, key tokens]`, or less, as `[heads, 1, key tokens]`.
template <class Ref>
void for_every_query(std::optional<Ref>& option) {
  if (option && option->rank() == 2) option = with_unit_dimension(*option, 1);
}

inline void check_packing(std::string_view operation, const TensorRef& q, const TensorRef& k,
                          const TensorRef& q_offsets, const TensorRef& kv_offsets) {
  const auto check = [&](const char* name, const TensorRef& offsets, const TensorRef& tokens) {
    check_offsets(operation, name, {offsets.data(), offsets.stride(0), offsets.type()},
                  offsets.size() - 1, tokens.extent(0));
  };
  check("q_offsets", q_offsets, q);
  check("kv_offsets", kv_offsets, k);
}

inline void attend_packed(const TensorRef& q, const TensorRef& k, const TensorRef& v,
                          const TensorRef& q_offsets, const TensorRef& kv_offsets,
                          const MutableTensorRef& out, AttentionOptions options) {
  if (out.size() == 0) return;
  for_every_query(options.bias);
  for_every_query(options.mask);
  if (options.lse) options.lse = heads_first(*options.lse);
  const Attention attention(heads_first(q), heads_first(k), heads_first(v), heads_first(out),
                            options);
  for (Index sequence = 0; sequence + 1 < q_offsets.size(); ++sequence) {
    attention.run(sequence, 0, tokens_of(q_offsets, sequence, q.extent(0)),
                  tokens_of(kv_offsets, sequence, k.extent(0)));
  }
}

}  // namespace quern::detail::serial
