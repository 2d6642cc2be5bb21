#include "core/model/plan/plan.hpp"

#include <bit>

#include "core/base/layout.hpp"
#include "core/model/errors.hpp"
#include "core/runtime/errands.hpp"

namespace quern::detail::model {
namespace {

/// Up to a sixteenth more, so that extents which creep upwards seldom outgrow the block.
Index with_headroom(Index bytes) {
  const auto step = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(bytes))) / 16;
  return divide_up(bytes, step) * step;
}

}  // namespace

void Plan::run(const Executor& executor, std::span<void* const> addresses,
               const std::function<void(const Step&)>& after) const {
  std::optional<Workspace> arena;
  if (arena_bytes > 0) run_errand_on(executor, TakeWorkspace{&arena, with_headroom(arena_bytes)});
  const auto address_of = [&](const Buffer& buffer) -> void* {
    if (buffer.owner == Buffer::Owner::caller) return addresses[buffer.number];
    if (buffer.owner == Buffer::Owner::model) return const_cast<void*>(buffer.data);
    return arena ? static_cast<std::byte*>(arena->data()) + buffer.offset : nullptr;
  };
  Step::Tensors tensors;
  for (const Step& step : steps) {
    for (std::size_t i = 0; i < step.tensors.size(); ++i) {
      const Place& place = step.tensors[i];
      tensors[i].reset();
      if (!place) continue;
      void* data = address_of(buffers[place.buffer]);
      advance(data, place.type, place.offset);
      tensors[i].emplace(data, place.type, executor.memory, place.extents, place.strides);
    }
    const auto launch = [&] { step.launch(executor, tensors); };
    step.origin.empty() ? launch() : within(launch, "quern::Model: ", step.origin);
    if (after) after(step);
  }
}

}  // namespace quern::detail::model
