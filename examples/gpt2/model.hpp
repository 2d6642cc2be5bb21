// GPT-2's forward pass: eight of quern's calls a layer.
#pragma once

#include <cstddef>
#include <utility>

#include <quern/quern.hpp>

#include "common/cache.hpp"
#include "gpt2/weights.hpp"

namespace examples::gpt2 {

class Model {
 public:
  /// For steps of up to `rows` tokens, and `length` in all.
  Model(const Config& config, Weights weights, Arena& arena, std::size_t rows, std::size_t length)
      : weights_(std::move(weights)),
        eps_(config.eps),
        cache_(arena, config.layers, length, config.heads, config.width / config.heads),
        stream_(arena.zeros({rows, config.width})),
        narrow_(arena.zeros({rows, config.width})),
        qkv_(arena.zeros({rows, 3 * config.width})),
        wide_(arena.zeros({rows, 4 * config.width})) {}

  const Cache& cache() const { return cache_; }

  /// Adds `tokens` to the cache, and gives the logits of the one that follows.
  void predict(const Tokens& tokens, const Output& logits) const {
    const Output x = tokens.rows_of(stream_);
    const Output y = tokens.rows_of(narrow_);
    const Output qkv = tokens.rows_of(qkv_);
    const Output hidden = tokens.rows_of(wide_);

    quern::gather(Space(), weights_.tokens, tokens.ids, x);
    quern::gather(Space(), weights_.positions, tokens.positions, y);
    quern::axpby(Space(), 1, y, 1, x);
    for (quern::Index i = 0; i < std::ssize(weights_.layers); ++i) {
      const Layer& layer = weights_.layers[i];
      normalise(layer.attention_norm, x, y);
      apply(layer.to_heads, y, qkv);
      cache_.attend(i, tokens, qkv, y);
      apply(layer.from_heads, y, x, {.beta = 1});  // adds to x
      normalise(layer.mlp_norm, x, y);
      apply(layer.up, y, hidden, {.activation = quern::Activation::gelu_tanh});
      apply(layer.down, hidden, x, {.beta = 1});
    }

    const Output last = quern::selected(x, 0, x.extent(0) - 1);
    normalise(weights_.last_norm, last, last);
    quern::matmul(Space(), weights_.tokens, last, logits);
  }

 private:
  void normalise(const Norm& norm, const Input& x, const Output& y) const {
    quern::layer_norm(Space(), x, y, {.weight = norm.weight, .bias = norm.bias, .eps = eps_});
  }

  static void apply(const Linear& linear, const Input& x, const Output& y,
                    quern::MatmulOptions options = {}) {
    options.bias = linear.bias;
    quern::matmul(Space(), x, quern::transposed(linear.weight), y, options);
  }

  Weights weights_;
  double eps_;
  Cache cache_;
  Output stream_;  ///< the residual one
  Output narrow_;
  Output qkv_;
  Output wide_;
};

}  // namespace examples::gpt2
