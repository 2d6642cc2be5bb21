// What a model's folder says of it, apart from the weights.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

namespace gpt2 {

struct Config {
  std::size_t layers;
  std::size_t heads;
  std::size_t width;
  std::size_t positions;
  double eps;
  std::vector<std::string> vocabulary;  ///< the bytes of each token
};

/// From `config.json` and `vocab.json`. Throws `std::runtime_error` unless they are GPT-2's.
Config read_config(const std::filesystem::path& folder);

}  // namespace gpt2
