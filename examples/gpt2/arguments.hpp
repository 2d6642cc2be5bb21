// The command line.
#pragma once

#include <charconv>
#include <cstddef>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "config.hpp"

namespace gpt2 {

struct Arguments {
  std::filesystem::path folder;
  std::filesystem::path logits;  ///< where to write them, if anywhere
  std::size_t count = 32;        ///< of new tokens
  std::vector<int> prompt;
};

[[noreturn]] inline void misuse(const std::string& problem) {
  throw std::invalid_argument(problem +
                              "\nusage: quern_gpt2 FOLDER [--tokens COUNT] [--logits FILE] ID...");
}

inline int natural_number(std::string_view word) {
  int number = -1;
  const char* const end = word.data() + word.size();
  if (std::from_chars(word.data(), word.data() + word.size(), number).ptr != end || number < 0) {
    misuse("'" + std::string(word) + "' is no token id or count");
  }
  return number;
}

inline Arguments parse_arguments(int argc, char** argv) {
  Arguments arguments;
  for (int i = 2; i < argc; ++i) {
    const std::string_view word = argv[i];
    if (word == "--tokens" && i + 1 < argc) {
      arguments.count = natural_number(argv[++i]);
    } else if (word == "--logits" && i + 1 < argc) {
      arguments.logits = argv[++i];
    } else {
      arguments.prompt.push_back(natural_number(word));
    }
  }
  if (arguments.prompt.empty()) misuse("a folder and at least one token id are needed");
  if (arguments.count == 0) misuse("--tokens must be at least 1");
  arguments.folder = argv[1];
  return arguments;
}

inline void check_fit(const Arguments& arguments, const Config& config) {
  for (const int id : arguments.prompt) {
    if (id >= std::ssize(config.vocabulary)) misuse("there is no token " + std::to_string(id));
  }
  if (arguments.prompt.size() + arguments.count > config.positions) {
    misuse("the model has room for " + std::to_string(config.positions) + " tokens in all");
  }
}

}  // namespace gpt2
