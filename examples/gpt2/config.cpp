#include "config.hpp"

#include <fstream>
#include <stdexcept>

#include <nlohmann/json.hpp>

namespace gpt2 {
namespace {

using nlohmann::json;

/// What `use` makes of a JSON file. Any error gets the file's name.
template <class Use>
auto from_file(const std::filesystem::path& path, const Use& use) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error(path.string() + " cannot be opened");
  try {
    return use(json::parse(file));
  } catch (const std::exception& error) {
    throw std::runtime_error(path.string() + " is not GPT-2's: " + error.what());
  }
}

Config config_of(const json& settings) {
  const json required = {{"model_type", "gpt2"},
                         {"activation_function", "gelu_new"},
                         {"scale_attn_weights", true},
                         {"scale_attn_by_inverse_layer_idx", false},
                         {"tie_word_embeddings", true}};
  for (const auto& [name, value] : required.get_ref<const json::object_t&>()) {
    if (settings.value(name, value) != value) {
      throw std::runtime_error(name + " must be " + value.dump());
    }
  }
  const auto count = [&](const std::string& name) {
    const json& value = settings.at(name);
    if (!value.is_number_unsigned() || value < 1 || value > 1 << 20) {
      throw std::runtime_error(name + " must be from 1 to 2^20");
    }
    return value.get<std::size_t>();
  };
  if (count("n_embd") % count("n_head") != 0) throw std::runtime_error("n_head must divide n_embd");
  return {count("n_layer"),
          count("n_head"),
          count("n_embd"),
          count("n_positions"),
          settings.at("layer_norm_epsilon").get<double>(),
          std::vector<std::string>(count("vocab_size"))};
}

/// The vocabulary spells a byte that is visible in Latin-1 as that character, and the others, in
/// their order, as the characters from U+0100 on.
std::string bytes_of(const std::string& spelling) {
  std::string bytes;
  for (std::size_t i = 0; i < spelling.size(); ++i) {
    int code = static_cast<unsigned char>(spelling[i]);
    if (code >= 0x80) code = (code & 0x3F) << 6 | (spelling[++i] & 0x3F);  // two bytes of UTF-8
    const int hidden = code - 0x100;
    if (hidden > 67) throw std::runtime_error(spelling + " is not a spelling of bytes");
    if (hidden >= 0) code = hidden <= ' ' ? hidden : hidden < 67 ? hidden - 33 + 0x7F : 0xAD;
    bytes += static_cast<char>(code);
  }
  return bytes;
}

}  // namespace

Config read_config(const std::filesystem::path& folder) {
  Config config = from_file(folder / "config.json", config_of);
  from_file(folder / "vocab.json", [&](const json& tokens) {
    for (const auto& [spelling, id] : tokens.get_ref<const json::object_t&>()) {
      if (id.get<std::size_t>() >= config.vocabulary.size()) {
        throw std::runtime_error("the id " + id.dump() + " is beyond vocab_size");
      }
      config.vocabulary[id.get<std::size_t>()] = bytes_of(spelling);
    }
  });
  return config;
}

}  // namespace gpt2
