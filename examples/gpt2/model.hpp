// GPT-2's forward pass: seven of quern's calls a layer, and no copies between them.
#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include <Kokkos_Core.hpp>

#include <quern/quern.hpp>

#include "config.hpp"
#include "weights.hpp"

namespace gpt2 {

/// The tokens from `first` up to `second`.
using Range = std::pair<std::size_t, std::size_t>;

/// Kernels of your own mix freely with quern's.
inline void embed(const Weights& weights, const Array<int*>& ids, Range range,
                  const Array<float**>& x) {
  const auto tokens = weights.tokens;
  const auto positions = weights.positions;
  const std::size_t width = x.extent(1);
  Kokkos::parallel_for(
      "gpt2::embed", Kokkos::RangePolicy<Space>(range.first * width, range.second * width),
      KOKKOS_LAMBDA(std::size_t element) {
        const std::size_t i = element / width;
        const std::size_t j = element % width;
        x(i, j) = tokens(ids(i), j) + positions(i, j);
      });
}

class Model {
 public:
  /// With room for `length` tokens.
  Model(const Config& config, Weights weights, std::size_t length)
      : weights_(std::move(weights)),
        eps_(config.eps),
        ids_("ids", length),
        stream_("stream", length, config.width),
        narrow_("narrow", length, config.width),
        wide_("wide", length, 4 * config.width),
        cache_("cache", config.layers, length, 3, config.heads, config.width / config.heads),
        logits_("logits", config.vocabulary.size()) {}

  /// The logits of the token that follows `ids`. The first `known` are in the cache already.
  Array<float*> predict(std::span<const int> ids, std::size_t known) const {
    using Kokkos::ALL;
    const Range fresh{known, ids.size()};
    const Kokkos::View<const int*, Kokkos::HostSpace> on_host(ids.data(), ids.size());
    Kokkos::deep_copy(subview(ids_, fresh), subview(on_host, fresh));
    embed(weights_, ids_, fresh, stream_);

    const auto x = subview(stream_, fresh, ALL);
    const auto y = subview(narrow_, fresh, ALL);
    const auto hidden = subview(wide_, fresh, ALL);
    for (std::size_t i = 0; i < weights_.layers.size(); ++i) {
      const Layer& layer = weights_.layers[i];
      normalise(layer.attention_norm, x, y);
      attend(i, fresh, y);
      apply(layer.from_heads, y, x, {.beta = 1});  // adds to x
      normalise(layer.mlp_norm, x, y);
      apply(layer.up, y, hidden, {.activation = quern::Activation::gelu_tanh});
      apply(layer.down, hidden, x, {.beta = 1});
    }

    const auto last = subview(stream_, ids.size() - 1, ALL);
    normalise(weights_.last_norm, last, last);
    quern::matmul(weights_.tokens, last, logits_);
    return logits_;
  }

 private:
  using Input = const quern::TensorRef&;
  using Output = const quern::MutableTensorRef&;

  void normalise(const Norm& norm, Input x, Output y) const {
    quern::layer_norm(Space(), x, y, {.weight = norm.weight, .bias = norm.bias, .eps = eps_});
  }

  static void apply(const Linear& linear, Input x, Output y, quern::MatmulOptions options = {}) {
    options.bias = linear.bias;
    quern::matmul(Space(), x, quern::transposed(linear.weight), y, options);
  }

  /// Adds the `fresh` tokens `x` to a layer's cache, and replaces them by their attention over it.
  void attend(std::size_t layer, Range fresh, Output x) const {
    using Kokkos::ALL;
    const auto entries = subview(cache_, layer, fresh, ALL, ALL, ALL);
    apply(weights_.layers[layer].to_heads, x, quern::reshaped(entries, {x.extent(0), -1}));

    // Attention takes `[heads, tokens, dim]`, which is only a matter of strides.
    const auto by_head = [&](Range tokens, int which) {
      return quern::permuted(subview(cache_, layer, tokens, which, ALL, ALL), {1, 0, 2});
    };
    const Range all{0, fresh.second};
    const auto out = quern::reshaped(x, {x.extent(0), cache_.extent(3), -1});
    quern::attention(Space(), by_head(fresh, 0), by_head(all, 1), by_head(all, 2),
                     quern::permuted(out, {1, 0, 2}), {.causal = quern::Causal::bottom_right});
  }

  Weights weights_;
  double eps_;
  Array<int*> ids_;
  Array<float**> stream_;  ///< the residual one
  Array<float**> narrow_;
  Array<float**> wide_;
  Array<float*****> cache_;  ///< `[layer, token, query or key or value, head, dim]`
  Array<float*> logits_;
};

}  // namespace gpt2
