// The file is the length of its header, that header in JSON, and then the tensors' bytes.
#include "safetensors.hpp"

#include <array>
#include <bit>
#include <cstdint>
#include <fstream>
#include <stdexcept>
#include <utility>

#include <nlohmann/json.hpp>

namespace gpt2 {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::uint64_t longest_header = 100'000'000;

bool read_bytes(std::istream& file, void* to, std::size_t count) {
  return file.read(static_cast<char*>(to), static_cast<std::streamsize>(count)).good();
}

/// By division, as the product of the extents may overflow.
bool is_size_of(std::size_t bytes, const Shape& shape) {
  for (const std::size_t extent : shape) {
    if (extent == 0) return bytes == 0;
    if (bytes % extent != 0) return false;
    bytes /= extent;
  }
  return bytes == sizeof(float);
}

}  // namespace

Safetensors::Safetensors(std::filesystem::path path) : path_(std::move(path)) {
  std::ifstream file(path_, std::ios::binary);
  if (!file || !is_regular_file(path_)) fail("cannot be opened");
  const std::size_t size = file_size(path_);
  std::uint64_t length = 0;
  if (!read_bytes(file, &length, sizeof(length))) fail("is truncated: it has no header");
  if (length > longest_header) fail("is not a safetensors file");
  std::string text(length, ' ');
  if (!read_bytes(file, text.data(), length)) fail("is truncated within its header");

  const std::size_t data = sizeof(length) + length;
  try {
    const auto header = nlohmann::json::parse(text).get<nlohmann::json::object_t>();
    for (const auto& [name, entry] : header) {
      if (name == "__metadata__") continue;
      const auto [begin, end] = entry.at("data_offsets").get<std::array<std::size_t, 2>>();
      if (begin > end) fail("has wrong offsets for " + name);
      if (end > size - data) fail("is truncated: it ends before " + name + " does");
      entries_[name] = {entry.at("dtype").get<std::string>(), entry.at("shape").get<Shape>(),
                        data + begin, end - begin};
    }
  } catch (const nlohmann::json::exception& error) {
    fail(std::string("is not a safetensors file: ") + error.what());
  }
}

std::vector<float> Safetensors::read(const std::string& name, const Shape& shape) const {
  if (!has(name)) fail("has no tensor " + name);
  const Entry& entry = entries_.at(name);
  if (entry.type != "F32") fail("has " + name + " as " + entry.type + ", not F32");
  if (entry.shape != shape) {
    fail("has " + name + " with the shape " + nlohmann::json(entry.shape).dump() + ", not " +
         nlohmann::json(shape).dump());
  }
  if (!is_size_of(entry.bytes, shape)) fail("has wrong offsets for " + name);

  std::vector<float> elements(entry.bytes / sizeof(float));
  std::ifstream file(path_, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(entry.start));
  if (!read_bytes(file, elements.data(), entry.bytes)) fail("cannot be read at " + name);
  return elements;
}

void Safetensors::fail(const std::string& problem) const {
  throw std::runtime_error(path_.string() + " " + problem);
}

}  // namespace gpt2
