#include "common/vocabulary.hpp"

#include <charconv>
#include <stdexcept>
#include <string_view>

#include "common/json.hpp"

namespace examples {
namespace {

using Decoder = std::string (*)(const std::string& spelling);

/// Byte-level BPE spells a byte that is visible in Latin-1 as that character, and the others, in
/// their order, as the characters from U+0100 on.
std::string from_byte_level(const std::string& spelling) {
  std::string bytes;
  for (std::size_t i = 0; i < spelling.size(); ++i) {
    int code = static_cast<unsigned char>(spelling[i]);
    if (code >= 0x80) code = (code & 0x3F) << 6 | (spelling[++i] & 0x3F);  // two bytes of UTF-8
    const int hidden = code - 0x100;
    if (hidden > 67) throw std::runtime_error(plain(spelling) + " is not a spelling of bytes");
    if (hidden >= 0) code = hidden <= ' ' ? hidden : hidden < 67 ? hidden - 33 + 0x7F : 0xAD;
    bytes += static_cast<char>(code);
  }
  return bytes;
}

/// SentencePiece spells a lone byte as in `<0x0A>`, and a space as U+2581.
std::string from_sentencepiece(const std::string& spelling) {
  if (spelling.size() == 6 && spelling.starts_with("<0x") && spelling.ends_with('>')) {
    unsigned char byte = 0;
    const char* const end = &spelling[5];
    if (std::from_chars(&spelling[3], end, byte, 16).ptr == end) return {static_cast<char>(byte)};
  }
  constexpr std::string_view space = "\xE2\x96\x81";
  std::string bytes = spelling;
  for (auto at = bytes.find(space); at != std::string::npos; at = bytes.find(space, at)) {
    bytes.replace(at, space.size(), 1, ' ');
  }
  return bytes;
}

Decoder decoder_of(const json& tokenizer) {
  const json decoder = setting(tokenizer, "decoder");
  for (const json& step : setting(decoder, "decoders", json::array({decoder}))) {
    const json type = setting(step, "type");
    if (type == "ByteLevel") return from_byte_level;
    if (type == "ByteFallback" || type == "Metaspace") return from_sentencepiece;
  }
  throw std::runtime_error("its decoder must be ByteLevel, ByteFallback or Metaspace");
}

/// Adds to `vocabulary` those of the `tokens` that it lacks.
Vocabulary with_tokens(Vocabulary vocabulary, const json& tokens, Decoder decode,
                       std::size_t size) {
  for (const auto& [spelling, number] : tokens.items()) {
    const std::size_t id = natural(number);
    if (id >= size) throw std::runtime_error("the id " + number.dump() + " is beyond vocab_size");
    if (!vocabulary.contains(id)) vocabulary[id] = decode(spelling);
  }
  return vocabulary;
}

Vocabulary vocabulary_of(const json& tokenizer, std::size_t size) {
  const json& model = tokenizer.at("model");
  require(model, {{"type", "BPE"}});
  Vocabulary added;
  for (const json& token : setting(tokenizer, "added_tokens")) {
    added[natural(token.at("id"))] = token.at("content").get<std::string>();
  }
  return with_tokens(added, model.at("vocab"), decoder_of(tokenizer), size);
}

}  // namespace

Vocabulary read_vocabulary(const std::filesystem::path& folder, std::size_t size) {
  if (const auto path = folder / "tokenizer.json"; exists(path)) {
    return from_json_file(path, [&](const json& all) { return vocabulary_of(all, size); });
  }
  if (const auto path = folder / "vocab.json"; exists(path)) {
    return from_json_file(
        path, [&](const json& tokens) { return with_tokens({}, tokens, from_byte_level, size); });
  }
  return {};
}

}  // namespace examples
