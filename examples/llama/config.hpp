// What `config.json` says of a Llama.
#pragma once

#include <cstddef>
#include <filesystem>
#include <vector>

namespace examples::llama {

struct Config {
  std::size_t vocabulary;
  std::size_t positions;
  std::size_t layers;
  std::size_t width;
  std::size_t mlp_width;
  std::size_t heads;
  std::size_t key_heads;
  std::size_t dim;  ///< of a head
  double eps;
  bool tied;                        ///< whether the embeddings also give the logits
  std::vector<double> frequencies;  ///< RoPE's, in radians per position

  /// Throws `std::runtime_error` unless the file is that of a Llama that `Model` can run.
  static Config read(const std::filesystem::path& path);
};

}  // namespace examples::llama
