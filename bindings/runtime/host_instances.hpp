// Kokkos instances for calls on the host. Calls on one instance run one after another, so each call
// borrows an instance that no other has. They are reused, as each keeps a workspace.
#pragma once

#include <algorithm>
#include <list>
#include <mutex>
#include <utility>

#include <quern/detail/execution.hpp>

namespace quern::bindings {

class HostInstances {
  struct Entry {
    int threads;
    detail::AnyInstance exec;
  };

 public:
  /// An instance, until the end of this object's life.
  class Loan {
   public:
    /// Calls `make(threads)` unless one with so many threads is idle.
    Loan(HostInstances& pool, int threads, detail::AnyInstance (*make)(int)) : pool_(pool) {
      {
        const std::scoped_lock lock(pool.mutex);
        const auto idle = std::ranges::find(pool.idle_, threads, &Entry::threads);
        if (idle != pool.idle_.end()) own_.splice(own_.end(), pool.idle_, idle);
      }
      if (own_.empty()) own_.push_back({threads, make(threads)});
    }

    ~Loan() {
      const std::scoped_lock lock(pool_.mutex);
      pool_.idle_.splice(pool_.idle_.begin(), own_);
    }

    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;

    const detail::AnyInstance& exec() const { return own_.front().exec; }

   private:
    HostInstances& pool_;
    std::list<Entry> own_;  ///< of one, so that giving it back allocates nothing
  };

  std::mutex mutex;  ///< never held for long

 private:
  std::list<Entry> idle_;
};

}  // namespace quern::bindings
