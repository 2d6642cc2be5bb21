// The tensors in a model's folder: those of `model.safetensors`, or of the shards that an index
// names.
#pragma once

#include <filesystem>
#include <string>

#include "common/safetensors.hpp"

namespace examples {

/// Whatever is wrong with a file throws `std::runtime_error`, which names it.
class Checkpoint {
 public:
  explicit Checkpoint(const std::filesystem::path& folder);

  bool has(const std::string& name) const { return tensors_.contains(name); }

  /// The tensor must be `F32`, `F16` or `BF16`, and have this shape.
  const StoredTensor& find(const std::string& name, const Shape& shape) const;

 private:
  std::filesystem::path path_;  ///< of the one file, or of the index
  StoredTensors tensors_;
};

}  // namespace examples
