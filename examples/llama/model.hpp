// Llama's forward pass: ten of quern's calls a layer.
#pragma once

#include <cstddef>
#include <utility>

#include <quern/quern.hpp>

#include "common/cache.hpp"
#include "llama/weights.hpp"

namespace examples::llama {

class Model {
 public:
  /// For steps of up to `rows` tokens, and `length` in all.
  Model(const Config& config, Weights weights, Arena& arena, std::size_t rows, std::size_t length)
      : config_(config),
        weights_(std::move(weights)),
        frequencies_("frequencies", config.frequencies.size()),
        cache_(arena, config.layers, length, config.key_heads, config.dim),
        stream_(arena.zeros({rows, config.width})),
        normalised_(arena.zeros({rows, config.width})),
        qkv_(arena.zeros({rows, (config.heads + 2 * config.key_heads) * config.dim})),
        attended_(arena.zeros({rows, config.heads * config.dim})),
        gate_and_up_(arena.zeros({rows, 2 * config.mlp_width})) {
    upload(config.frequencies, frequencies_);
  }

  const Cache& cache() const { return cache_; }

  /// Adds `tokens` to the cache, and gives the logits of the one that follows.
  void predict(const Tokens& tokens, const Output& logits) const {
    const Output x = tokens.rows_of(stream_);
    const Output y = tokens.rows_of(normalised_);
    const Output qkv = tokens.rows_of(qkv_);
    const Output attended = tokens.rows_of(attended_);
    const Output gate_and_up = tokens.rows_of(gate_and_up_);
    const quern::Index half = gate_and_up.extent(1) / 2;
    const Output gate = quern::sliced(gate_and_up, 1, 0, half);
    const Output up = quern::sliced(gate_and_up, 1, half, 2 * half);

    quern::gather(Space(), weights_.tokens, tokens.ids, x);
    for (quern::Index i = 0; i < std::ssize(weights_.layers); ++i) {
      const Layer& layer = weights_.layers[i];
      normalise(layer.attention_norm, x, y);
      apply(layer.to_heads, y, qkv);
      rotate(tokens, qkv);
      cache_.attend(i, tokens, qkv, attended);
      apply(layer.from_heads, attended, x, {.beta = 1});  // adds to x

      normalise(layer.mlp_norm, x, y);
      apply(layer.gate_and_up, y, gate_and_up);
      quern::gate(Space(), up, gate, up, quern::Activation::silu);
      apply(layer.down, up, x, {.beta = 1});
    }

    const Output last = quern::selected(x, 0, x.extent(0) - 1);
    normalise(weights_.last_norm, last, last);
    apply(weights_.to_logits, last, logits);
  }

 private:
  void normalise(const Input& weight, const Input& x, const Output& y) const {
    quern::rms_norm(Space(), x, y, {.weight = weight, .eps = config_.eps});
  }

  static void apply(const Input& weight, const Input& x, const Output& y,
                    const quern::MatmulOptions& options = {}) {
    quern::matmul(Space(), x, quern::transposed(weight), y, options);
  }

  /// The heads of the queries and the keys are neighbours, so one call rotates both.
  void rotate(const Tokens& tokens, const Output& qkv) const {
    const Output all = quern::reshaped(qkv, {qkv.extent(0), -1, config_.dim});
    const auto count = static_cast<quern::Index>(config_.heads + config_.key_heads);
    const Output heads = quern::sliced(all, 1, 0, count);
    quern::rope(Space(), heads, quern::reshaped(tokens.positions, {-1, 1}), heads,
                {.frequencies = frequencies_});
  }

  Config config_;
  Weights weights_;
  Vector<double> frequencies_;
  Cache cache_;
  Output stream_;  ///< the residual one
  Output normalised_;
  Output qkv_;
  Output attended_;
  Output gate_and_up_;
};

}  // namespace examples::llama
