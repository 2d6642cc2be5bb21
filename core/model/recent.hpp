// What has been worked out for the last few sets of extents.
#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <quern/dims.hpp>

namespace quern::detail::model {

using Key = std::vector<Index>;

template <class Result>
class Recent {
 public:
  static constexpr std::size_t capacity = 16;

  /// Calls `make()` unless it has the key. Threads do not wait for each other's calls.
  template <class Make>
  std::shared_ptr<const Result> get(const Key& key, const Make& make) {
    std::shared_ptr<const Result> evicted;  // is freed after the lock
    std::unique_lock lock(mutex_);
    if (const auto found = std::ranges::find(entries_, key, &Entry::first);
        found != entries_.end()) {
      std::rotate(entries_.begin(), found, found + 1);
      return entries_.front().second;
    }
    lock.unlock();
    auto result = std::make_shared<const Result>(make());
    lock.lock();
    if (entries_.size() == capacity) {
      evicted = std::move(entries_.back().second);
      entries_.pop_back();
    }
    entries_.emplace(entries_.begin(), key, result);
    return result;
  }

 private:
  using Entry = std::pair<Key, std::shared_ptr<const Result>>;

  std::mutex mutex_;
  std::vector<Entry> entries_;  ///< the latest first
};

}  // namespace quern::detail::model
