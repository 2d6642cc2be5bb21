// Copies tensors whose heads the kernels would gather element by element, as those of a batch in
// LayoutLeft, through the workspace.
#pragma once

#include <array>
#include <cstdlib>

#include "core/ops/attention/backward/call.hpp"
#include "core/runtime/staging.hpp"

namespace quern::detail {

/// What a tensor in the workspace must be like, to lie in that order.
inline TensorRef row_major(const TensorRef& like) {
  return like.with_layout({2, 2, 2, 2}, {8, 4, 2, 1});
}

class Repacking {
 public:
  /// It is off for a small call, and where one cell of the slabs' `grid` would outgrow the
  /// workspace.
  Repacking(const Executor& executor, const AttentionBackwardCall& call, const Dims& grid)
      : executor_(executor), call_(call), is_on_(call.q.size() + call.k.size() >= 4096) {
    if (is_on_)
      is_on_ =
          bytes_in(Slab(grid, [](const Slab& /*some*/) { return false; })) <= workspace_limit() / 2;
  }

  Index bytes_in(const Slab& slab) const {
    Index bytes = 0;
    const auto add = [&](const TensorRef& tensor) {
      if (is_scattered(tensor))
        bytes += Staging::bytes_for(tensor.type(), slab.of(tensor.extents()));
    };
    for_each_operand(call_, add);
    for (const auto gradient : of_rows) {
      if (is_copied(gradient)) add(*(call_.gradients.*gradient));
    }
    return bytes;
  }

  /// Calls `solve(part)` with the copies in place of such tensors.
  template <class Solve>
  void run(AttentionBackwardCall part, Staging& staging, const Solve& solve) const {
    const auto room_for = [&](const TensorRef& tensor) {
      return staging.take(tensor.type(), tensor.extents(), row_major(tensor));
    };
    for_each_operand(part, [&](TensorRef& operand) {
      if (!is_scattered(operand)) return;
      const MutableTensorRef dense = room_for(operand);
      copy(executor_, operand, dense);
      operand = dense;
    });
    const AttentionSecondGradients places = part.gradients;
    for (const auto gradient : of_rows) {
      if (is_copied(gradient)) part.gradients.*gradient = room_for(*(places.*gradient));
    }
    solve(part);
    for (const auto gradient : of_rows) {
      if (is_copied(gradient)) copy(executor_, *(part.gradients.*gradient), *(places.*gradient));
    }
  }

 private:
  static constexpr std::array of_rows{&AttentionSecondGradients::q, &AttentionSecondGradients::k,
                                      &AttentionSecondGradients::v,
                                      &AttentionSecondGradients::grad_out};

  /// The host transposes a head's columns as fast as it reads its rows. A GPU copies no packs of a
  /// tensor that is broadcast along them, as the gradient of a sum is.
  bool is_scattered(const TensorRef& tensor) const {
    if (!is_on_) return false;
    if (executor_.memory != Memory::host) return tensor.extent(-1) > 1 && tensor.stride(-1) != 1;
    return std::abs(tensor.stride(-1)) > 1 && tensor.stride(-2) != 1;
  }

  /// The terms of a broadcast one are in the workspace already.
  bool is_copied(Gradient AttentionSecondGradients::*member) const {
    const Gradient& gradient = call_.gradients.*member;
    return gradient && is_scattered(*gradient) && gradient->extent(0) == call_.out.extent(0);
  }

  const Executor& executor_;
  const AttentionBackwardCall& call_;
  bool is_on_;
};

}  // namespace quern::detail
