#pragma once

#include <cstddef>
#include <functional>

namespace quern::emulator {

/// A function with a stack of its own, which runs in turns with its caller.
class Fiber {
 public:
  /// `body` must neither return nor throw.
  explicit Fiber(std::function<void()> body);
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// Runs the body until it pauses.
  void resume();

  /// For the body: returns from `resume`.
  void pause();

 private:
  struct Context {
    void* registers[5] = {};
    const void* stack = nullptr;
    std::size_t stack_bytes = 0;
  };

  static void enter();
  static void transfer(Context& from, Context& to, bool first_time);

  std::function<void()> body_;
  Context own_;
  Context caller_;
  bool started_ = false;
};

}  // namespace quern::emulator
