// How tasks go to threads. Each thread starts on a stretch of its own, which it may still have in
// its cache from the last call, and then takes shares from the stretches of those that lag. Kokkos'
// dynamic schedule does the same, but only once every thread has woken.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>

#include "backends/openmp/work.hpp"

namespace quern::detail::openmp {

class Shares {
 public:
  /// `tasks` in `count` equal shares, for `threads` threads.
  Shares(Index tasks, int count, int threads)
      : tasks_(tasks),
        count_(count),
        threads_(threads),
        stretches_(std::min(threads, most_stretches)) {}

  /// Returns when no share is left to begin.
  void take(int thread, Work work, Scratch& scratch) {
    for (int turn = 0; turn < stretches_; ++turn) {
      const int stretch = (thread * stretches_ / threads_ + turn) % stretches_;
      const int first = count_ * stretch / stretches_;
      const int end = count_ * (stretch + 1) / stretches_;
      std::atomic<int>& taken = taken_[stretch].shares;
      while (first + taken.load(std::memory_order_relaxed) < end) {
        const int share = first + taken.fetch_add(1, std::memory_order_relaxed);
        if (share < end) work(start_of(share), start_of(share + 1), scratch);
      }
    }
  }

  bool are_untouched() const { return taken_[0].shares.load(std::memory_order_relaxed) == 0; }

 private:
  static constexpr int most_stretches = 64;

  struct alignas(cache_line) Taken {
    std::atomic<int> shares = 0;
  };

  Index start_of(int share) const {
    return tasks_ / count_ * share + tasks_ % count_ * share / count_;
  }

  Index tasks_;
  int count_;
  int threads_;
  int stretches_;
  std::array<Taken, most_stretches> taken_;
};

}  // namespace quern::detail::openmp
