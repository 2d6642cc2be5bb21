// Dense copies, in the workspace, of tensors that the matrix kernels cannot move in whole packs.
#pragma once

#include <string_view>

#include <quern/detail/entry_points.hpp>

#include "core/base/layout.hpp"

namespace quern::detail {

/// Matrices of one shape. The input of a kernel is never written through it.
struct Stack {
  /// Whether each row is contiguous and starts on a pack boundary, and no stride runs backwards.
  bool has_packed_rows() const;

  Stack transposed() const { return {type, first.transposed(), batches}; }

  ElementType type;
  Matrix<const void> first;
  IndexMap<1> batches;
};

/// A place for one copy. A call first reserves all its places, and then takes the workspace.
class Repacked {
 public:
  /// It begins `bytes` into the workspace, and adds its own size to them.
  Repacked(const Stack& original, Index& bytes);

  /// The copy, with packed rows.
  Stack in(void* workspace) const;

  // These enqueue a kernel with the label `quern::<operation>::repack`.

  void fill(const Executor& executor, std::string_view operation, void* workspace) const;
  void write_back(const Executor& executor, std::string_view operation, void* workspace) const;

 private:
  Stack original_;
  Stack dense_;
  Index offset_;
};

}  // namespace quern::detail
