// Memory of a model's own, where an execution space can reach it.
#pragma once

#include <memory>

#include <quern/detail/entry_points.hpp>

#include "core/base/allocator.hpp"

namespace quern::detail::model {

using SharedBlock = std::shared_ptr<const Block>;

inline constexpr Index alignment = 256;

constexpr Index aligned(Index bytes) { return (bytes + alignment - 1) / alignment * alignment; }

SharedBlock allocate(const Executor& executor, Index bytes);

/// Both wait for all work on the instance.
void upload(const Executor& executor, void* to, const void* from, Index bytes);
void fence(const Executor& executor);

}  // namespace quern::detail::model
