#include "common/json.hpp"

namespace examples {
namespace {

constexpr int deepest_json = 32;

void check_depth(const std::string& text) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (c == '\\') ++i;
    } else if (c == '[' || c == '{') {
      if (++depth > deepest_json) throw std::runtime_error("its JSON is nested too deeply");
    } else if (c == ']' || c == '}') {
      --depth;
    }
  }
}

}  // namespace

json parse_object(const std::string& text) {
  check_depth(text);
  json object = json::parse(text);
  if (!object.is_object()) throw std::runtime_error("its JSON is not an object");
  return object;
}

std::size_t natural(const json& value) {
  if (!value.is_number_unsigned()) throw std::runtime_error(value.dump() + " is no natural number");
  return value.get<std::size_t>();
}

json setting(const json& settings, const std::string& name, const json& fallback) {
  return settings.contains(name) && !settings[name].is_null() ? settings[name] : fallback;
}

std::size_t count(const json& settings, const std::string& name, const json& fallback) {
  const json value = setting(settings, name, fallback);
  if (!value.is_number_integer() || value < 1 || value > 1 << 24) {
    throw std::runtime_error(name + " must be from 1 to 2^24");
  }
  return value.get<std::size_t>();
}

double positive(const json& settings, const std::string& name, const json& fallback) {
  const json value = setting(settings, name, fallback);
  if (!value.is_number() || value <= 0) throw std::runtime_error(name + " must be above 0");
  return value.get<double>();
}

void require(const json& settings, const json::object_t& required) {
  for (const auto& [name, value] : required) {
    const json found = setting(settings, name, value);
    if (found == value) continue;
    throw std::runtime_error(name + " must be " + value.dump() + ", not " + found.dump());
  }
}

}  // namespace examples
