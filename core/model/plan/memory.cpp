// One sweep over the steps. A buffer takes the smallest gap that holds it at its first step, and
// gives that back after its last.
#include <algorithm>
#include <map>
#include <set>

#include "core/model/graph/graph.hpp"
#include "core/model/plan/plan.hpp"

namespace quern::detail::model {
namespace {

class Arena {
 public:
  Index take(Index bytes) {
    auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) {
      const bool ends_free =
          !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_;
      const Index more = bytes - (ends_free ? gaps_.rbegin()->second : 0);
      require(size_ < 16 * most_elements, "the model needs more than 2^52 bytes");
      give_back(std::exchange(size_, size_ + more), more);
      fit = by_size_.lower_bound({bytes, 0});
    }
    const auto [length, offset] = *fit;
    remove(gaps_.find(offset));
    give_back(offset + bytes, length - bytes);
    return offset;
  }

  void give_back(Index offset, Index bytes) {
    if (bytes == 0) return;
    if (const auto next = gaps_.find(offset + bytes); next != gaps_.end()) bytes += remove(next);
    if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
      --before;
      if (before->first + before->second == offset) {
        offset = before->first;
        bytes += remove(before);
      }
    }
    gaps_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  Index size() const { return size_; }

 private:
  using Gaps = std::map<Index, Index>;

  Index remove(Gaps::iterator gap) {
    const Index bytes = gap->second;
    by_size_.erase({bytes, gap->first});
    gaps_.erase(gap);
    return bytes;
  }

  Gaps gaps_;  ///< from offsets to lengths
  std::set<std::pair<Index, Index>> by_size_;
  Index size_ = 0;
};

bool lies_like(Place place, const Place& result) {
  place.buffer = result.buffer;
  return place == result;
}

class Sweep {
 public:
  explicit Sweep(Plan& plan) : plan_(plan), lives_(plan.buffers.size()) {
    for (const Step& step : plan.steps) {
      for_each_buffer(step, [&](int buffer) { lives_[buffer].last = &step; });
    }
  }

  /// Returns whether the step still has work.
  bool pass(const Step& step) {
    const bool is_in_place = step.kind != Step::Kind::call && hand_over(step);
    for_each_buffer(step, [&](int buffer) {
      if (std::exchange(lives_[buffer].is_placed, true)) return;
      plan_.buffers[buffer].offset = arena_.take(plan_.buffers[buffer].bytes);
    });
    for_each_buffer(step, [&](int buffer) {
      if (lives_[buffer].last != &step) return;
      lives_[buffer].last = nullptr;
      arena_.give_back(plan_.buffers[buffer].offset, plan_.buffers[buffer].bytes);
    });
    return !is_in_place || step.kind != Step::Kind::copy;
  }

  Index bytes() const { return arena_.size(); }

 private:
  struct Life {
    const Step* last = nullptr;
    bool is_placed = false;
  };

  bool is_in_arena(const Place& place) const {
    return place && plan_.buffers[place.buffer].bytes > 0;
  }

  template <class Visit>
  void for_each_buffer(const Step& step, const Visit& visit) const {
    for (const Place& place : step.tensors) {
      if (is_in_arena(place)) visit(place.buffer);
    }
  }

  /// Gives a new result the memory of an input that ends here, if the step reads all of that where
  /// it writes.
  bool hand_over(const Step& step) {
    const Place& result = step.tensors.back();
    if (!is_in_arena(result) || lives_[result.buffer].is_placed) return false;
    const std::span inputs(step.tensors.data(), step.inputs);
    for (const Place& input : inputs) {
      if (!is_in_arena(input) || lives_[input.buffer].last != &step) continue;
      const auto is_harmless = [&](const Place& read) {
        return read.buffer != input.buffer || lies_like(read, result);
      };
      const Buffer& old = plan_.buffers[input.buffer];
      if (old.bytes != plan_.buffers[result.buffer].bytes ||
          !std::ranges::all_of(inputs, is_harmless))
        continue;
      plan_.buffers[result.buffer].offset = old.offset;
      lives_[result.buffer].is_placed = true;
      lives_[input.buffer].last = nullptr;
      return true;
    }
    return false;
  }

  Plan& plan_;
  std::vector<Life> lives_;
  Arena arena_;
};

}  // namespace

void Plan::plan_memory() {
  Sweep sweep(*this);
  for (Step& step : steps) {
    if (!sweep.pass(step)) step.launch = nullptr;
  }
  std::erase_if(steps, [](const Step& step) { return !step.launch; });
  arena_bytes = sweep.bytes();
}

}  // namespace quern::detail::model
