#include "common/files.hpp"

#include <stdexcept>

namespace examples {

std::string plain(std::string_view text, std::size_t longest) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string shown;
  for (const unsigned char byte : text.substr(0, longest)) {
    if (byte >= ' ' && byte <= '~') {
      shown += static_cast<char>(byte);
    } else {
      shown += {'\\', 'x', digits[byte / 16], digits[byte % 16]};
    }
  }
  return text.size() > longest ? shown + "..." : shown;
}

void blame(const std::filesystem::path& path, std::string_view problem) {
  throw std::runtime_error(path.string() + ": " + plain(problem, 1000));
}

File::File(const std::filesystem::path& path) {
  if (is_regular_file(path)) stream_.open(path, std::ios::binary);  // a pipe would block
  if (!stream_.is_open()) throw std::runtime_error("cannot be opened");
  size_ = file_size(path);
}

void File::read(std::size_t start, std::size_t bytes, void* to) {
  stream_.seekg(static_cast<std::streamoff>(start));
  stream_.read(static_cast<char*>(to), static_cast<std::streamsize>(bytes));
  if (!stream_) throw std::runtime_error("cannot be read");
}

std::string File::text(std::size_t start, std::size_t bytes) {
  std::string text(bytes, ' ');
  read(start, bytes, text.data());
  return text;
}

}  // namespace examples
