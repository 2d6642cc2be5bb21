// Turns token ids back into text.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <unordered_map>

namespace examples {

/// The bytes of each token that has any.
using Vocabulary = std::unordered_map<std::size_t, std::string>;

/// From `tokenizer.json`, or else `vocab.json`, for a model of `size` tokens. It is empty if the
/// folder has neither.
Vocabulary read_vocabulary(const std::filesystem::path& folder, std::size_t size);

}  // namespace examples
