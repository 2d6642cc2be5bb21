// ucontext starts a fiber. Later switches use the compiler's own setjmp, because swapcontext makes
// a system call each time, and a kernel switches at every shuffle.
#include "tests/emulator/fiber.hpp"

#include <new>
#include <utility>

#include <sys/mman.h>
#include <ucontext.h>

namespace quern::emulator {
namespace {

constexpr std::size_t stack_bytes = 256 << 10;
constexpr std::size_t guard_bytes = 64 << 10;

/// GCC's longjmp may not be in the function that has its setjmp.
[[gnu::noinline, gnu::no_sanitize_address]] void jump(void** registers) {
  __builtin_longjmp(registers, 1);
}

}  // namespace

Fiber::Fiber(std::function<void()> body) : has_started_(false), body_(std::move(body)) {
  void* memory =
      mmap(nullptr, guard_bytes + stack_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  mapping_ = static_cast<std::byte*>(memory);
  if (mprotect(mapping_ + guard_bytes, stack_bytes, PROT_READ | PROT_WRITE) != 0) {
    throw std::bad_alloc();
  }
}

Fiber::~Fiber() {
  if (mapping_ != nullptr) munmap(mapping_, guard_bytes + stack_bytes);
}

[[gnu::noinline, gnu::no_sanitize_address]] void Fiber::yield_to(Fiber& next) {
  if (__builtin_setjmp(registers_) != 0) return;
  if (!next.has_started_) next.start();
  jump(next.registers_);
}

[[gnu::noinline, gnu::no_sanitize_address]] void Fiber::start() {
  thread_local Fiber* starting = nullptr;
  thread_local std::size_t started = 0;
  thread_local ucontext_t context;
  has_started_ = true;
  starting = this;
  getcontext(&context);
  context.uc_stack.ss_sp = mapping_ + guard_bytes;
  // Stacks that all began at one place in a page would evict each other from the cache.
  context.uc_stack.ss_size = stack_bytes - ++started * 9 % 64 * 64;
  makecontext(
      &context, [] { starting->body_(); }, 0);
  setcontext(&context);
  __builtin_trap();
}

}  // namespace quern::emulator
