#include "core/model/onnx/tensors.hpp"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstring>
#include <fstream>
#include <map>

#include "core/model/graph/known.hpp"
#include "core/runtime/dispatch.hpp"

namespace quern::detail::model::onnx {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "as ONNX's data is");

[[noreturn]] void cannot_read(const fs::path& path, std::error_code error) {
  throw fs::filesystem_error("quern::Model: cannot read", path, error);
}

void read_file(const fs::path& path, Index offset, Index bytes, void* to) {
  errno = EIO;
  std::ifstream stream(path, std::ios::binary);
  if (!stream.seekg(offset).read(static_cast<char*>(to), bytes))
    cannot_read(path, {errno, std::generic_category()});
}

Index count_in(std::string_view digits, const char* what) {
  Index count = 0;
  const auto [stop, error] = std::from_chars(digits.begin(), digits.end(), count);
  require(error == std::errc() && stop == digits.end() && count >= 0, "its ", what, ' ',
          Quoted{digits}, " is no number of bytes");
  return count;
}

bool is_inside(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

double largest_of(ElementType type) {
  return with_type(type, [&]<class T>() -> double { return std::numeric_limits<T>::max(); });
}

}  // namespace

ElementType Types::operator()(Index code) const {
  using enum ElementType;
  constexpr std::pair<Index, ElementType> known[] = {{1, float32},  {6, int32},    {7, int64},
                                                     {9, boolean},  {10, float16}, {11, float64},
                                                     {16, bfloat16}};
  for (const auto& [number, type] : known) {
    if (number == code) return is_floating(type) ? floating.value_or(type) : type;
  }
  constexpr const char* names[] = {"none or no tensor",
                                   "",
                                   "uint8",
                                   "int8",
                                   "uint16",
                                   "int16",
                                   "",
                                   "",
                                   "string",
                                   "",
                                   "",
                                   "",
                                   "uint32",
                                   "uint64",
                                   "complex64",
                                   "complex128"};
  fail("the type ", is_below(code, std::size(names)) ? names[code] : text("number ", code),
       " is not supported");
}

std::string contents_of(const fs::path& model) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(model, error);
  if (error) cannot_read(model, error);
  require(size < std::uintmax_t{1} << 31, "it has more than the 2 GiB of an ONNX file");
  std::string contents(size, '\0');
  read_file(model, 0, std::ssize(contents), contents.data());
  return contents;
}

StoredTensor::StoredTensor(const Tensor& tensor, const Types& types, const fs::path& model)
    : tensor_(&tensor),
      stored_type_(Types{}(tensor.type)),
      type_(types(tensor.type)),
      extents_(tensor.extents) {
  const Index bytes = size() * size_of(stored_type_);
  if (tensor.is_external) {
    find_external(model);
  } else if (tensor.raw) {
    require(std::ssize(*tensor.raw) == bytes, "its extents ", extents_, " take ", bytes,
            " bytes, but it has ", tensor.raw->size());
  } else {
    const bool has_reals = is_floating(stored_type_) && size_of(stored_type_) > 2;
    const Index listed = has_reals ? std::ssize(tensor.reals) : std::ssize(tensor.integers);
    require(listed == size(), "its extents ", extents_, " take ", size(), " elements, but it has ",
            listed);
  }
}

/// A model hub's cache links both files into one other folder, so that of the model's target
/// counts.
void StoredTensor::find_external(const fs::path& model) {
  const Quoted location{tensor_->location};
  const fs::path relative(tensor_->location);
  const fs::path folder = fs::canonical(fs::absolute(model).parent_path());
  require(relative.is_relative() && std::ranges::count(relative, "..") == 0 &&
              tensor_->location.find('\0') == std::string_view::npos,
          "its data ", location, " is outside the model's folder");
  std::error_code error;
  external_ = fs::canonical(folder / relative, error);
  require(!error && fs::is_regular_file(external_), "its data ", location,
          " was not found beside the model");
  require(is_inside(external_, folder) ||
              (fs::is_symlink(model) && is_inside(external_, fs::canonical(model).parent_path())),
          "its data ", location, " is outside the model's folder");

  const Index bytes = size() * size_of(stored_type_);
  if (!tensor_->offset.empty()) offset_ = count_in(tensor_->offset, "offset");
  require(tensor_->length.empty() || count_in(tensor_->length, "length") == bytes, "its extents ",
          extents_, " take ", bytes, " bytes, but it has ", Quoted{tensor_->length});
  require(offset_ <= static_cast<Index>(fs::file_size(external_)) - bytes, "its data ", location,
          " is truncated");
}

std::vector<std::byte> StoredTensor::read_stored(Index first, Index count) const {
  const Index size = size_of(stored_type_);
  std::vector<std::byte> bytes(count * size);
  if (count == 0) return bytes;
  if (tensor_->is_external) {
    read_file(external_, offset_ + first * size, count * size, bytes.data());
  } else if (tensor_->raw) {
    std::memcpy(bytes.data(), tensor_->raw->data() + first * size, bytes.size());
  } else if (is_floating(stored_type_) && size > 2) {
    for (Index i = 0; i < count; ++i)
      write_word(Word::of(tensor_->reals[first + i]), bytes.data(), stored_type_, i);
  } else {
    for (Index i = 0; i < count; ++i)
      std::memcpy(&bytes[i * size], &tensor_->integers[first + i], size);
  }
  return bytes;
}

Word StoredTensor::word_at(const std::vector<std::byte>& stored, Index position) const {
  const Word word = read_word(stored.data(), stored_type_, position);
  if (type_ == stored_type_ || !std::isfinite(word.as<double>())) return word;
  return Word::of(std::clamp(word.as<double>(), -largest_of(type_), largest_of(type_)));
}

std::vector<std::byte> StoredTensor::read(Index first, Index count) const {
  std::vector<std::byte> stored = read_stored(first, count);
  if (type_ == stored_type_) return stored;
  std::vector<std::byte> bytes(count * size_of(type_));
  for (Index i = 0; i < count; ++i) write_word(word_at(stored, i), bytes.data(), type_, i);
  return bytes;
}

std::shared_ptr<const Words> StoredTensor::words() const {
  if (size() > most_known) return nullptr;
  const std::vector<std::byte> stored = read_stored(0, size());
  auto words = std::make_shared<Words>(size());
  for (Index i = 0; i < size(); ++i) (*words)[i] = word_at(stored, i);
  return words;
}

void check_sharing(const std::vector<StoredTensor>& tensors) {
  constexpr Index most_uses = 16;
  std::map<fs::path, Index> room;
  for (const StoredTensor& tensor : tensors) {
    const fs::path& file = tensor.external_;
    if (file.empty()) continue;
    if (!room.contains(file)) room[file] = most_uses * static_cast<Index>(fs::file_size(file));
    room[file] -= tensor.size() * size_of(tensor.stored_type_);
    require(room[file] >= 0, "its tensors take the bytes of ", Quoted{tensor.tensor_->location},
            " more than ", most_uses, " times over");
  }
}

}  // namespace quern::detail::model::onnx
