// Finds the tensors in a file of the safetensors format.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace examples {

using Shape = std::vector<std::size_t>;

struct StoredTensor {
  std::filesystem::path path;
  std::string type;  ///< as the file spells it, such as `BF16`
  Shape shape;
  std::size_t start;  ///< in the file, at any alignment
  std::size_t bytes;

  /// Of `F32`, `F16` and `BF16`, and otherwise 0.
  std::size_t element_size() const {
    return type == "F32" ? 4 : type == "F16" || type == "BF16" ? 2 : 0;
  }
};

using StoredTensors = std::map<std::string, StoredTensor>;

/// Each tensor's bytes are within the file and are its own. If it has an `element_size`, they are
/// as many as its shape needs. Otherwise this throws `std::runtime_error`, which names both.
StoredTensors list_tensors(const std::filesystem::path& path);

}  // namespace examples
