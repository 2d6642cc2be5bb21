// Reads the JSON of a model's folder, which may be damaged in any way.
#pragma once

#include <cstddef>
#include <filesystem>
#include <stdexcept>
#include <string>

#include <nlohmann/json.hpp>

#include "common/files.hpp"

namespace examples {

using nlohmann::json;

inline constexpr std::size_t longest_json = 100'000'000;

/// Refuses anything but an object, and one so deep that a copy of it could overflow the stack.
json parse_object(const std::string& text);

/// What `use` makes of the object in a file. Any error gets the file's name.
template <class Use>
auto from_json_file(const std::filesystem::path& path, const Use& use) {
  return from_file(path, [&](File& file) {
    if (file.size() > longest_json) throw std::runtime_error("is too long");
    return use(parse_object(file.text(0, file.size())));
  });
}

/// An integer that is not negative.
std::size_t natural(const json& value);

// In a model's settings, null counts as absent. Those that have no fallback must be there.

json setting(const json& settings, const std::string& name, const json& fallback = nullptr);

/// From 1 to 2^24, so that the product of two fits in any index.
std::size_t count(const json& settings, const std::string& name, const json& fallback = nullptr);

double positive(const json& settings, const std::string& name, const json& fallback = nullptr);

/// Each setting that `required` names must be absent, or have the value that it gives.
void require(const json& settings, const json::object_t& required);

}  // namespace examples
