// GPT-2's weights, and their names in a checkpoint.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "common/loader.hpp"
#include "gpt2/config.hpp"

namespace examples::gpt2 {

struct Norm {
  Input weight;
  Input bias;
};

struct Linear {
  Input weight;  ///< `[outputs, inputs]`
  Input bias;
};

struct Layer {
  Norm attention_norm;
  Linear to_heads;  ///< gives the queries, keys and values side by side
  Linear from_heads;
  Norm mlp_norm;
  Linear up;
  Linear down;
};

struct Weights {
  Input tokens;
  Input positions;
  std::vector<Layer> layers;
  Norm last_norm;
};

inline Weights read_weights(const Loader& load, const Config& config) {
  const std::size_t width = config.width;
  const auto norm = [&](const std::string& name) {
    return Norm{load.tensor(name + ".weight", {width}), load.tensor(name + ".bias", {width})};
  };
  // The file has `[inputs, outputs]`. One token is multiplied fastest by the transpose of that.
  const auto linear = [&](const std::string& name, std::size_t inputs, std::size_t outputs) {
    return Linear{load.transpose(name + ".weight", inputs, outputs),
                  load.tensor(name + ".bias", {outputs})};
  };

  const std::string root = load.has("transformer.wte.weight") ? "transformer." : "";
  Weights weights{load.tensor(root + "wte.weight", {config.vocabulary, width}),
                  load.tensor(root + "wpe.weight", {config.positions, width}),
                  {},
                  norm(root + "ln_f")};
  for (std::size_t i = 0; i < config.layers; ++i) {
    const std::string layer = root + "h." + std::to_string(i);
    weights.layers.push_back({norm(layer + ".ln_1"),
                              linear(layer + ".attn.c_attn", width, 3 * width),
                              linear(layer + ".attn.c_proj", width, width), norm(layer + ".ln_2"),
                              linear(layer + ".mlp.c_fc", width, 4 * width),
                              linear(layer + ".mlp.c_proj", 4 * width, width)});
  }
  return weights;
}

}  // namespace examples::gpt2
