// The types and the elements of the tensors in a file.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/model/graph/graph.hpp"
#include "core/model/onnx/file.hpp"

namespace quern::detail::model::onnx {

/// From ONNX's numbers for types to those that the model computes in.
struct Types {
  /// Throws for one that is not supported.
  ElementType operator()(Index code) const;

  std::optional<ElementType> floating;  ///< in place of every floating type
};

/// Throws `std::filesystem::filesystem_error` if it cannot be read.
std::string contents_of(const std::filesystem::path& model);

/// A tensor whose data has been found to be all there. It refers to the file's.
class StoredTensor {
 public:
  StoredTensor(const Tensor& tensor, const Types& types, const std::filesystem::path& model);

  ElementType type() const { return type_; }
  const Dims& extents() const { return extents_; }
  Index size() const { return count_of(extents_); }

  /// Some of its elements, in `type()`. One that is finite stays so.
  std::vector<std::byte> read(Index first, Index count) const;

  /// All of them with the file's digits, if they are few enough for the host to compute with; or
  /// null.
  std::shared_ptr<const Words> words() const;

  /// Throws if so many name the same external bytes that they would take far more memory than
  /// those.
  friend void check_sharing(const std::vector<StoredTensor>& tensors);

 private:
  Word word_at(const std::vector<std::byte>& stored, Index position) const;
  void find_external(const std::filesystem::path& model);
  std::vector<std::byte> read_stored(Index first, Index count) const;

  const Tensor* tensor_;
  ElementType stored_type_;
  ElementType type_;
  Dims extents_;
  std::filesystem::path external_;
  Index offset_ = 0;
};

}  // namespace quern::detail::model::onnx
