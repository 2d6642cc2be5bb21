#include "core/model/device.hpp"

#include <stdexcept>

#include "core/runtime/errands.hpp"

namespace quern::detail::model {

SharedBlock allocate(const Executor& executor, Index bytes) {
  const std::shared_ptr<Block> block(new Block, [](const Block* old) {
    try {
      if (old->data != nullptr) old->free(*old);
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
      // A device that has failed frees nothing, and says so to every other call.
    }
    delete old;
  });
  run_errand_on(executor, [&](const Allocator& allocator) {
    *block = allocator.allocate(std::max(bytes, alignment));
  });
  return block;
}

void upload(const Executor& executor, void* to, const void* from, Index bytes) {
  run_errand_on(executor, Upload{to, from, bytes});
}

void fence(const Executor& executor) { run_errand_on(executor, Upload{}); }

}  // namespace quern::detail::model
