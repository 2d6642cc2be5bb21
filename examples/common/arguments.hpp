// The command line.
#pragma once

#include <charconv>
#include <cstddef>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <quern/element_type.hpp>

namespace examples {

inline constexpr std::string_view usage =
    "FOLDER [--tokens COUNT] [--type float|bfloat16|float16] [--logits FILE] ID...";

struct Arguments {
  std::filesystem::path folder;
  std::filesystem::path logits;  ///< where to write them, if anywhere
  std::size_t count = 32;        ///< of new tokens
  quern::ElementType type = quern::ElementType::float32;
  std::vector<int> prompt;
};

struct Misuse : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline int natural_number(std::string_view word) {
  int number = -1;
  const char* const end = word.data() + word.size();
  if (std::from_chars(word.data(), word.data() + word.size(), number).ptr != end || number < 0) {
    throw Misuse("'" + std::string(word) + "' is no token id or count");
  }
  return number;
}

inline quern::ElementType type_named(std::string_view word) {
  using quern::ElementType;
  for (const auto type : {ElementType::float32, ElementType::bfloat16, ElementType::float16}) {
    if (word == quern::name_of(type)) return type;
  }
  throw Misuse("'" + std::string(word) + "' is no type to compute in");
}

inline Arguments parse_arguments(int argc, char** argv) {
  Arguments arguments;
  for (int i = 2; i < argc; ++i) {
    const std::string_view word = argv[i];
    if (word == "--tokens" && i + 1 < argc) {
      arguments.count = natural_number(argv[++i]);
    } else if (word == "--type" && i + 1 < argc) {
      arguments.type = type_named(argv[++i]);
    } else if (word == "--logits" && i + 1 < argc) {
      arguments.logits = argv[++i];
    } else {
      arguments.prompt.push_back(natural_number(word));
    }
  }
  if (arguments.prompt.empty()) throw Misuse("a folder and at least one token id are needed");
  if (arguments.count == 0) throw Misuse("--tokens must be at least 1");
  arguments.folder = argv[1];
  return arguments;
}

inline void check_fit(const Arguments& arguments, std::size_t vocabulary, std::size_t positions) {
  for (const std::size_t id : arguments.prompt) {
    if (id >= vocabulary) throw Misuse("there is no token " + std::to_string(id));
  }
  if (arguments.prompt.size() + arguments.count > positions) {
    throw Misuse("the model has room for " + std::to_string(positions) + " tokens in all");
  }
}

}  // namespace examples
