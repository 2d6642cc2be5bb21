#pragma once

#include <functional>
#include <memory>

namespace quern::bench {

/// Times a fixed sequence of calls on the default instance. On a GPU they are captured as a graph
/// and timed by events, so that the host's share of a launch does not count.
class Timer {
 public:
  /// Runs the calls once, to warm them up.
  explicit Timer(std::function<void()> calls);
  ~Timer();
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  /// Runs the calls again.
  double seconds() const;

 private:
  struct Replay;
  std::unique_ptr<Replay> replay_;
};

}  // namespace quern::bench
