#include "core/runtime/repack.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>

#include "core/base/pack.hpp"
#include "core/ops/permute/problem.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/checks.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

constexpr Index line_bytes = 128;

/// Without the axes on which it is broadcast.
MutableTensorRef tensor_of(const Stack& stack, Memory memory) {
  Dims extents{stack.first.rows, stack.first.cols};
  Dims strides{stack.first.row_stride, stack.first.col_stride};
  for (const Axis<1>& axis : std::span(stack.batches.axes, stack.batches.rank)) {
    if (axis.strides[0] == 0) continue;
    extents.push_back(axis.extent);
    strides.push_back(axis.strides[0]);
  }
  return {const_cast<void*>(stack.first.data), stack.type, memory, extents, strides};
}

void copy(const Executor& executor, std::string_view operation, const Stack& from,
          const Stack& to) {
  const MutableTensorRef target = tensor_of(to, executor.memory);
  if (target.size() == 0) return;
  const ForcedSchedule none("");
  enqueue(executor, PermuteProblem{lines_of(tensor_of(from, executor.memory), target),
                                   {operation, "repack"}});
}

}  // namespace

bool Stack::has_packed_rows() const {
  const auto keeps_step = [&](Index stride) {
    return stride >= 0 && stride * size_of(type) % pack_bytes == 0;
  };
  return first.col_stride == 1 && reinterpret_cast<std::uintptr_t>(first.data) % pack_bytes == 0 &&
         (first.rows == 1 || (first.row_stride != 0 && keeps_step(first.row_stride))) &&
         std::all_of(batches.axes, batches.axes + batches.rank,
                     [&](const Axis<1>& axis) { return keeps_step(axis.strides[0]); });
}

Repacked::Repacked(const Stack& original, Index& bytes)
    : original_(original), dense_(original), offset_(bytes) {
  const Index size = size_of(original.type);
  // Even with the rows' padding, an element takes at most a pack.
  if (!is_countable({tensor_of(original, Memory::host).size(), pack_bytes})) {
    throw std::runtime_error("quern: no memory can hold the workspace that this call needs");
  }
  const Index row_bytes = original.first.cols * size;
  const Index unit = row_bytes < 4 * line_bytes ? pack_bytes : line_bytes;
  dense_.first.col_stride = 1;
  dense_.first.row_stride = divide_up(row_bytes, unit) * unit / size;
  Index elements = dense_.first.rows * dense_.first.row_stride;
  for (Axis<1>& axis : std::span(dense_.batches.axes, dense_.batches.rank)) {
    if (axis.strides[0] == 0) continue;
    axis.strides[0] = elements;
    elements *= axis.extent;
  }
  bytes += divide_up(elements * size, line_bytes) * line_bytes;
}

Stack Repacked::in(void* workspace) const {
  Stack placed = dense_;
  placed.first.data = static_cast<std::byte*>(workspace) + offset_;
  return placed;
}

void Repacked::fill(const Executor& executor, std::string_view operation, void* workspace) const {
  copy(executor, operation, original_, in(workspace));
}

void Repacked::write_back(const Executor& executor, std::string_view operation,
                          void* workspace) const {
  copy(executor, operation, in(workspace), original_);
}

}  // namespace quern::detail
