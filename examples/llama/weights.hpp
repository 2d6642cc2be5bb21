// Llama's weights, and their names in a checkpoint. Matrices are `[outputs, inputs]`, and those
// that multiply the same input are stacked, so that one product serves for them all.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "common/loader.hpp"
#include "llama/config.hpp"

namespace examples::llama {

struct Layer {
  Input attention_norm;
  Input to_heads;  ///< gives the queries, keys and values side by side
  Input from_heads;
  Input mlp_norm;
  Input gate_and_up;
  Input down;
};

struct Weights {
  Input tokens;
  std::vector<Layer> layers;
  Input last_norm;
  Input to_logits;
};

inline Layer read_layer(const Loader& load, const Config& config, std::size_t index) {
  const auto name = [&](const std::string& part) {
    return "model.layers." + std::to_string(index) + "." + part + ".weight";
  };
  const std::size_t width = config.width;
  const std::size_t queries = config.heads * config.dim;
  const std::size_t keys = config.key_heads * config.dim;
  return {.attention_norm = load.tensor(name("input_layernorm"), {width}),
          .to_heads = load.stack({{name("self_attn.q_proj"), queries},
                                  {name("self_attn.k_proj"), keys},
                                  {name("self_attn.v_proj"), keys}},
                                 width),
          .from_heads = load.tensor(name("self_attn.o_proj"), {width, queries}),
          .mlp_norm = load.tensor(name("post_attention_layernorm"), {width}),
          .gate_and_up = load.stack(
              {{name("mlp.gate_proj"), config.mlp_width}, {name("mlp.up_proj"), config.mlp_width}},
              width),
          .down = load.tensor(name("mlp.down_proj"), {width, config.mlp_width})};
}

inline Weights read_weights(const Loader& load, const Config& config) {
  const Shape table{config.vocabulary, config.width};
  const Input tokens = load.tensor("model.embed_tokens.weight", table);
  std::vector<Layer> layers;
  while (layers.size() < config.layers) layers.push_back(read_layer(load, config, layers.size()));
  return {.tokens = tokens,
          .layers = layers,
          .last_norm = load.tensor("model.norm.weight", {config.width}),
          .to_logits = config.tied ? tokens : load.tensor("lm_head.weight", table)};
}

}  // namespace examples::llama
