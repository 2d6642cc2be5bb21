// A back end may have a second tier of matrix kernels, which takes only operands with packed rows.
// The tier plans its own schedules, and the operations repack, split and cut its problems as their
// own.
#pragma once

namespace quern::detail {

/// A back end with a tier specialises this. The tier has
///
///   multiplies<T>, attends<T>      whether it has kernels for the type
///   runs_on(exec)                  whether the instance's device can run them
///   plan_matmul, plan_attention    as the operations' offers describe them
///   takes_gradients(problem)       whether it takes that backward pass of attention
///   enqueue<T>(exec, ...)          for each of those problems
template <class Backend>
struct TierOf {};

template <class Backend, class T>
concept HasAttentionTier = TierOf<Backend>::template attends<T>;

}  // namespace quern::detail
