// Where a row lies in each tensor of its problem.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/base/layout.hpp"

namespace quern::detail {

/// For any problem.
template <class Problem>
class AnyStart {
 public:
  using Position = Index;

  AnyStart() = default;
  QUERN_INLINE AnyStart(const Problem& problem, Index row) : offsets_(problem.starts[row]) {}

  QUERN_INLINE Index offset(const Problem& problem, int tensor, Index position) const {
    return offsets_[tensor] + position * problem.along.strides[tensor];
  }

  template <class Element>
  QUERN_INLINE Element* address(const Problem& problem, int tensor, Index position) const {
    return problem.template at<Element>(tensor, offset(problem, tensor, position));
  }

 private:
  Offsets<Problem::tensors> offsets_;
};

/// For a problem that has `SmallStrides`. An address is then a few instructions, and is worked out
/// anew where it is needed.
template <class Problem>
class SmallStart {
 public:
  using Position = int;

  SmallStart() = default;
  QUERN_INLINE SmallStart(const Problem& problem, int row)
      : outer_(row), inner_(problem.small.inner_rows.divmod(outer_)) {}

  template <class Element>
  QUERN_INLINE Element* address(const Problem& problem, int tensor, int position) const {
    const auto times = [](unsigned steps, unsigned bytes) { return std::uint64_t{steps} * bytes; };
    const auto& bytes = problem.small.bytes[tensor];
    return reinterpret_cast<Element*>(static_cast<std::byte*>(problem.data[tensor]) +
                                      times(inner_, bytes.inner) + times(outer_, bytes.outer) +
                                      times(position, bytes.along));
  }

 private:
  int outer_;
  int inner_;
};

}  // namespace quern::detail
