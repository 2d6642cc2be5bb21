#include "common/checkpoint.hpp"

#include <map>
#include <stdexcept>
#include <vector>

#include "common/json.hpp"

namespace examples {
namespace {

/// For each shard's file, the names of its tensors.
auto shards_of(const json& index) {
  std::map<std::string, std::vector<std::string>> shards;
  for (const auto& [name, value] : index.at("weight_map").items()) {
    const auto file = value.get<std::string>();
    if (file != plain(file) || file != std::filesystem::path(file).filename()) {
      throw std::runtime_error(plain(file) + " is not the name of a file in the folder");
    }
    shards[file].push_back(name);
  }
  return shards;
}

const StoredTensor& look_up(const StoredTensors& tensors, const std::string& name,
                            const std::filesystem::path& path) {
  if (!tensors.contains(name)) blame(path, "has no tensor " + plain(name));
  return tensors.at(name);
}

}  // namespace

Checkpoint::Checkpoint(const std::filesystem::path& folder) : path_(folder / "model.safetensors") {
  const std::filesystem::path index = folder / "model.safetensors.index.json";
  if (exists(path_) || !exists(index)) {
    tensors_ = list_tensors(path_);
    return;
  }
  path_ = index;
  for (const auto& [file, names] : from_json_file(index, shards_of)) {
    const StoredTensors shard = list_tensors(folder / file);
    for (const std::string& name : names) tensors_[name] = look_up(shard, name, folder / file);
  }
}

const StoredTensor& Checkpoint::find(const std::string& name, const Shape& shape) const {
  const StoredTensor& tensor = look_up(tensors_, name, path_);
  if (tensor.element_size() == 0) {
    blame(tensor.path,
          "tensor " + name + ": it is " + plain(tensor.type) + ", not F32, F16 or BF16");
  }
  if (tensor.shape != shape) {
    blame(tensor.path, "tensor " + name + ": its shape is " + json(tensor.shape).dump() +
                           ", but config.json implies " + json(shape).dump());
  }
  return tensor;
}

}  // namespace examples
