// Reads files, and names them in what goes wrong.
#pragma once

#include <cstddef>
#include <exception>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

namespace examples {

/// The first `longest` bytes of `text`, with `\xNN` for each that is not printable ASCII.
std::string plain(std::string_view text, std::size_t longest = 150);

/// Throws `std::runtime_error`. `problem` may quote the file, as it is made plain.
[[noreturn]] void blame(const std::filesystem::path& path, std::string_view problem);

class File {
 public:
  explicit File(const std::filesystem::path& path);

  std::size_t size() const { return size_; }

  void read(std::size_t start, std::size_t bytes, void* to);
  std::string text(std::size_t start, std::size_t bytes);

 private:
  std::ifstream stream_;
  std::size_t size_ = 0;
};

/// What `use` makes of a `File`. Any error gets the file's name.
template <class Use>
auto from_file(const std::filesystem::path& path, const Use& use) {
  try {
    File file(path);
    return use(file);
  } catch (const std::exception& error) {
    blame(path, error.what());
  }
}

}  // namespace examples
