// What `config.json` says of a GPT-2.
#pragma once

#include <cstddef>
#include <filesystem>

namespace examples::gpt2 {

struct Config {
  std::size_t vocabulary;
  std::size_t positions;
  std::size_t layers;
  std::size_t width;
  std::size_t heads;
  double eps;

  /// Throws `std::runtime_error` unless the file is a GPT-2's.
  static Config read(const std::filesystem::path& path);
};

}  // namespace examples::gpt2
