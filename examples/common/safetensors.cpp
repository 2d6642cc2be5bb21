// The file is the length of its header, that header in JSON, and then the tensors' bytes.
#include "common/safetensors.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <stdexcept>

#include "common/json.hpp"

namespace examples {
namespace {

static_assert(std::endian::native == std::endian::little);

std::string read_header(File& file) {
  std::uint64_t length = 0;
  if (file.size() < sizeof(length)) throw std::runtime_error("is truncated: it has no header");
  file.read(0, sizeof(length), &length);
  if (length > longest_json) throw std::runtime_error("is not a safetensors file");
  if (length > file.size() - sizeof(length)) {
    throw std::runtime_error("is truncated within its header");
  }
  return file.text(sizeof(length), length);
}

/// By division, as the product of the extents may overflow.
bool bytes_fit_shape(const StoredTensor& tensor) {
  if (std::ranges::count(tensor.shape, 0) > 0) return tensor.bytes == 0;
  std::size_t bytes = tensor.bytes;
  for (const std::size_t extent : tensor.shape) {
    if (bytes % extent != 0) return false;
    bytes /= extent;
  }
  return bytes == tensor.element_size();
}

/// The tensors' bytes are those of the file from `first` up to `last`.
StoredTensor tensor_of(const json& entry, const std::filesystem::path& path, std::size_t first,
                       std::size_t last) {
  const std::size_t begin = natural(entry.at("data_offsets").at(0));
  const std::size_t end = natural(entry.at("data_offsets").at(1));
  if (begin > end) throw std::runtime_error("it ends before it begins");
  if (end > last - first) throw std::runtime_error("the file is truncated before its end");

  StoredTensor tensor{path, entry.at("dtype").get<std::string>(), {}, first + begin, end - begin};
  for (const json& extent : entry.at("shape")) tensor.shape.push_back(natural(extent));
  if (tensor.element_size() != 0 && !bytes_fit_shape(tensor)) {
    throw std::runtime_error(std::to_string(tensor.bytes) + " bytes do not fit " + tensor.type +
                             " of the shape " + json(tensor.shape).dump());
  }
  return tensor;
}

void check_disjoint(const StoredTensors& tensors) {
  std::multimap<std::size_t, std::string> by_start;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.bytes > 0) by_start.emplace(tensor.start, name);
  }
  std::size_t end = 0;
  for (const auto& [start, name] : by_start) {
    if (start < end) throw std::runtime_error("tensor " + plain(name) + ": it overlaps another");
    end = start + tensors.at(name).bytes;
  }
}

}  // namespace

StoredTensors list_tensors(const std::filesystem::path& path) {
  return from_file(path, [&](File& file) {
    const std::string text = read_header(file);
    const json header = parse_object(text);
    StoredTensors tensors;
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") continue;
      try {
        tensors[name] = tensor_of(entry, path, sizeof(std::uint64_t) + text.size(), file.size());
      } catch (const std::exception& error) {
        throw std::runtime_error("tensor " + plain(name) + ": " + error.what());
      }
    }
    check_disjoint(tensors);
    return tensors;
  });
}

}  // namespace examples
