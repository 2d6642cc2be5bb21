#pragma once

#include <functional>
#include <memory>

namespace quern::bench {

/// Times calls on the default instance that go round a ring. On a GPU a whole lap is captured as a
/// graph and timed by events, so that the host's share of a launch does not count.
class Timer {
 public:
  using Call = std::function<void(int set)>;

  /// Warms the call up.
  Timer(int sets, const Call& call);
  ~Timer();
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  /// How many calls `seconds` makes.
  int batch() const;

  double seconds() const;

 private:
  struct Replay;
  std::unique_ptr<Replay> replay_;
};

}  // namespace quern::bench
