// The fallbacks are those of Transformers, whose older releases write fewer settings.
#include "llama/config.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <stdexcept>

#include "common/json.hpp"

namespace examples::llama {
namespace {

/// Llama 3 slows the pairs that turn rarely within the context that it was first trained on, keeps
/// those that turn often, and interpolates between them.
double llama3_frequency(double frequency, const json& rope, std::size_t positions) {
  const double rarely = positive(rope, "low_freq_factor");
  const double often = positive(rope, "high_freq_factor");
  if (often <= rarely) throw std::runtime_error("high_freq_factor must exceed low_freq_factor");
  const double context = positive(rope, "original_max_position_embeddings", positions);
  const double turns = context * frequency / (2 * std::numbers::pi);
  const double kept = std::clamp((turns - rarely) / (often - rarely), 0.0, 1.0);
  return std::lerp(frequency / positive(rope, "factor"), frequency, kept);
}

/// Transformers 4 writes `rope_scaling` and `rope_theta`, and 5 joins them in `rope_parameters`.
std::vector<double> frequencies_of(const json& settings, const Config& config) {
  const json rope =
      setting(settings, "rope_scaling", setting(settings, "rope_parameters", json::object()));
  if (!rope.is_object()) throw std::runtime_error("the settings of RoPE must be an object");
  require(rope, {{"partial_rotary_factor", 1}});
  const json type = setting(rope, "rope_type", setting(rope, "type", "default"));
  if (type != "default" && type != "linear" && type != "llama3") {
    throw std::runtime_error("rope_type must be default, linear or llama3, not " + type.dump());
  }
  const double base = positive(rope, "rope_theta", setting(settings, "rope_theta", 10000));

  std::vector<double> frequencies;
  for (std::size_t i = 0; i < config.dim; i += 2) {
    double frequency = std::pow(base, -static_cast<double>(i) / static_cast<double>(config.dim));
    if (type == "linear") frequency /= positive(rope, "factor");
    if (type == "llama3") frequency = llama3_frequency(frequency, rope, config.positions);
    frequencies.push_back(frequency);
  }
  return frequencies;
}

Config config_of(const json& settings) {
  require(settings, {{"model_type", "llama"}});
  require(settings, {{"hidden_act", "silu"},
                     {"attention_bias", false},
                     {"mlp_bias", false},
                     {"partial_rotary_factor", 1},
                     {"quantization_config", nullptr}});
  const std::size_t width = count(settings, "hidden_size");
  const std::size_t heads = count(settings, "num_attention_heads");
  Config config{.vocabulary = count(settings, "vocab_size"),
                .positions = count(settings, "max_position_embeddings", 2048),
                .layers = count(settings, "num_hidden_layers"),
                .width = width,
                .mlp_width = count(settings, "intermediate_size"),
                .heads = heads,
                .key_heads = count(settings, "num_key_value_heads", heads),
                .dim = count(settings, "head_dim", width / heads),
                .eps = positive(settings, "rms_norm_eps", 1e-6),
                .tied = setting(settings, "tie_word_embeddings", false).get<bool>(),
                .frequencies = {}};
  if (heads % config.key_heads != 0) {
    throw std::runtime_error("num_key_value_heads must divide num_attention_heads");
  }
  if (config.dim % 2 != 0 || config.dim > 1024) {
    throw std::runtime_error("head_dim must be even, and at most 1024");
  }
  config.frequencies = frequencies_of(settings, config);
  return config;
}

}  // namespace

Config Config::read(const std::filesystem::path& path) { return from_json_file(path, config_of); }

}  // namespace examples::llama
