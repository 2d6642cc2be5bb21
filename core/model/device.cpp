#include "core/model/device.hpp"

#include "core/runtime/errands.hpp"

namespace quern::detail::model {

SharedBlock allocate(const Executor& executor, Index bytes) {
  const std::shared_ptr<Block> block(new Block, [](const Block* old) {
    if (old->data != nullptr) old->free(*old);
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
