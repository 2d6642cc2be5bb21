#include "gpt2/config.hpp"

#include <stdexcept>

#include "common/json.hpp"

namespace examples::gpt2 {

Config Config::read(const std::filesystem::path& path) {
  return from_json_file(path, [](const json& settings) {
    require(settings, {{"model_type", "gpt2"}});
    require(settings, {{"activation_function", "gelu_new"},
                       {"scale_attn_weights", true},
                       {"scale_attn_by_inverse_layer_idx", false},
                       {"tie_word_embeddings", true}});
    const Config config{.vocabulary = count(settings, "vocab_size"),
                        .positions = count(settings, "n_positions"),
                        .layers = count(settings, "n_layer"),
                        .width = count(settings, "n_embd"),
                        .heads = count(settings, "n_head"),
                        .eps = positive(settings, "layer_norm_epsilon")};
    if (config.width % config.heads != 0) throw std::runtime_error("n_head must divide n_embd");
    return config;
  });
}

}  // namespace examples::gpt2
