// ucontext starts a fiber. Later switches use the compiler's own setjmp, because swapcontext makes
// a system call each time, and a kernel switches at every shuffle.
#include "tests/emulator/fiber.hpp"

#include <new>
#include <utility>

#include <sys/mman.h>
#include <ucontext.h>

// AddressSanitizer must be told of each switch. These are null without it.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void**, const void*, std::size_t);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void*, const void**, std::size_t*);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void*, std::size_t);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace quern::emulator {
namespace {

constexpr std::size_t stack_bytes = 256 << 10;
constexpr std::size_t guard_bytes = 64 << 10;

thread_local Fiber* entering = nullptr;

/// GCC's longjmp may not be in the function that has its setjmp.
[[gnu::noinline, gnu::no_sanitize_address]] void jump(void** registers) {
  __builtin_longjmp(registers, 1);
}

[[gnu::noinline]] void start_on(const void* stack, void (*function)()) {
  thread_local ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = const_cast<void*>(stack);
  context.uc_stack.ss_size = stack_bytes;
  makecontext(&context, function, 0);
  setcontext(&context);
}

}  // namespace

Fiber::Fiber(std::function<void()> body) : body_(std::move(body)) {
  void* memory =
      mmap(nullptr, guard_bytes + stack_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  char* stack = static_cast<char*>(memory) + guard_bytes;
  if (mprotect(stack, stack_bytes, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  own_ = {.stack = stack, .stack_bytes = stack_bytes};
}

Fiber::~Fiber() {
  auto* stack = static_cast<char*>(const_cast<void*>(own_.stack));
  if (__asan_unpoison_memory_region != nullptr) __asan_unpoison_memory_region(stack, stack_bytes);
  munmap(stack - guard_bytes, guard_bytes + stack_bytes);
}

void Fiber::resume() {
  entering = this;
  transfer(caller_, own_, !std::exchange(started_, true));
}

void Fiber::pause() { transfer(own_, caller_, false); }

void Fiber::enter() {
  Context& caller = entering->caller_;
  if (__sanitizer_finish_switch_fiber != nullptr) {
    __sanitizer_finish_switch_fiber(nullptr, &caller.stack, &caller.stack_bytes);
  }
  entering->body_();
}

[[gnu::noinline, gnu::no_sanitize_address]] void Fiber::transfer(Context& from, Context& to,
                                                                 bool first_time) {
  void* fake_stack = nullptr;
  const bool sanitized = __sanitizer_start_switch_fiber != nullptr;
  if (sanitized) __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_bytes);
  if (__builtin_setjmp(from.registers) == 0) {
    if (first_time) start_on(to.stack, enter);
    jump(to.registers);
  }
  if (sanitized) __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}

}  // namespace quern::emulator
