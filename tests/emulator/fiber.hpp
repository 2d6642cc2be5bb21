#pragma once

#include <cstddef>
#include <functional>

namespace quern::emulator {

/// A function with a stack of its own, which runs in turns with others. AddressSanitizer is not
/// told of these stacks, so the code on them must be compiled without its checks of stacks.
class Fiber {
 public:
  /// Stands for the calling thread.
  Fiber() = default;

  /// `body` must neither return nor throw.
  explicit Fiber(std::function<void()> body);
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// For the running fiber. Returns when another yields to it.
  void yield_to(Fiber& next);

 private:
  [[noreturn]] void start();

  void* registers_[5] = {};
  bool has_started_ = true;
  std::byte* mapping_ = nullptr;
  std::function<void()> body_;
};

}  // namespace quern::emulator
