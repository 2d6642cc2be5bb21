// A tensor in memory, in the midst of bytes that give away any access to them.
#pragma once

#include <cstddef>
#include <vector>

#include "tests/harness/layout.hpp"
#include "tests/harness/space.hpp"
#include "tests/harness/values.hpp"

namespace quern::test {

using Bytes = std::vector<std::byte>;

/// The byte before, after and between the elements.
enum class Filler : unsigned char {
  nan = 0xFF,    ///< for inputs: NaN in every type, so that a stray read spoils the result
  guard = 0x5A,  ///< for outputs: a number, so that even a stray NaN changes it
};

class Operand {
 public:
  Operand(const Values& values, ElementType type, const Layout& layout = right,
          Filler filler = Filler::guard, Memory memory = space_memory());

  MutableTensorRef ref() const;

  /// What the elements hold once the queued work is done.
  Values values() const;

  /// The same for the whole allocation, filler included.
  Bytes bytes() const;

  bool unchanged() const { return bytes() == original_; }
  bool filler_unchanged() const;

  /// Puts the original contents back.
  void restore() const;

 private:
  Dims extents_;
  ElementType type_;
  Memory memory_;
  Placement placement_;
  Index origin_;                ///< in bytes from the allocation's start
  std::vector<Index> offsets_;  ///< of every element, likewise
  Bytes original_;
  Allocation allocation_;
};

}  // namespace quern::test
