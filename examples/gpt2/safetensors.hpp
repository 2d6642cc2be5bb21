// Reads float tensors from a file in the safetensors format.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace gpt2 {

using Shape = std::vector<std::size_t>;

/// Whatever is wrong with the file throws `std::runtime_error`, which names it.
class Safetensors {
 public:
  explicit Safetensors(std::filesystem::path path);

  bool has(const std::string& name) const { return entries_.contains(name); }

  /// The elements in row-major order. The tensor must be `F32`, and have this shape.
  std::vector<float> read(const std::string& name, const Shape& shape) const;

 private:
  struct Entry {
    std::string type;
    Shape shape;
    std::size_t start;  ///< in the file
    std::size_t bytes;
  };

  [[noreturn]] void fail(const std::string& problem) const;

  std::filesystem::path path_;
  std::map<std::string, Entry> entries_;
};

}  // namespace gpt2
