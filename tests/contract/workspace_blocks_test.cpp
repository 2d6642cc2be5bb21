// When the workspace takes and gives back its blocks, on queues that only keep accounts.
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <vector>

#include <gtest/gtest.h>

#include <quern/workspace.hpp>

#include "core/runtime/schedule.hpp"
#include "core/runtime/workspace.hpp"

namespace quern::test {
namespace {

constexpr Index mebibyte = 1 << 20;

/// The size of each block that is held.
std::map<void*, Index>& held() {
  static std::map<void*, Index> blocks;
  return blocks;
}

Index bytes_held() {
  Index total = 0;
  for (const auto& [data, bytes] : held()) total += bytes;
  return total;
}

struct Graph {
  std::uint64_t number;
  std::vector<std::shared_ptr<void>> tokens = {};
};

struct MockQueue final : detail::Allocator {
  explicit MockQueue(std::uintptr_t own) : number(own) {}

  void* take(Index bytes) const { return detail::Workspace(*this, bytes).data(); }

  void* take_for(Graph& captured, Index bytes) {
    graph = &captured;
    void* const data = take(bytes);
    graph = nullptr;
    return data;
  }

  Queue queue() const override { return {"mock", 0, number}; }

  detail::Block allocate(Index bytes) const override {
    if (bytes > largest) detail::throw_out_of_memory(bytes);
    void* const data = new char;
    held()[data] = bytes;
    return {.data = data, .bytes = bytes, .free = [](const detail::Block& block) {
              EXPECT_EQ(held().erase(block.data), 1U);
              delete static_cast<char*>(block.data);
            }};
  }

  void retire(const detail::Block& block) const override {
    EXPECT_EQ(graph, nullptr) << "it frees during a capture";
    block.free(block);
  }

  std::optional<std::uint64_t> capture() const override {
    return graph == nullptr ? std::nullopt : std::optional(graph->number);
  }

  void attach_to_graph(const std::shared_ptr<void>& token) const override {
    graph->tokens.push_back(token);
  }

  std::uintptr_t number;
  Index largest = Index{1} << 40;
  Graph* graph = nullptr;
};

class WorkspaceBlocks : public testing::Test {
 protected:
  void TearDown() override {
    release_workspace();
    EXPECT_EQ(bytes_held(), 0);
  }

  MockQueue queue{1};
};

TEST_F(WorkspaceBlocks, AreGivenBackWhenOutgrownAndStopAtTheLimit) {
  for (Index bytes = mebibyte; bytes <= detail::workspace_limit(); bytes += 3 * mebibyte) {
    queue.take(bytes);
    ASSERT_EQ(held().size(), 1U);
    ASSERT_GE(bytes_held(), bytes);
  }
  EXPECT_EQ(bytes_held(), 256 * mebibyte);
}

TEST_F(WorkspaceBlocks, GrowNoMoreThanACallNeedsWhereMemoryIsShort) {
  queue.largest = 3 * mebibyte;
  const void* const block = queue.take(queue.largest - 1);
  EXPECT_THROW(queue.take(queue.largest + 1), std::runtime_error);
  EXPECT_EQ(queue.take(queue.largest - 1), block);
  EXPECT_EQ(bytes_held(), queue.largest - 1);
}

TEST_F(WorkspaceBlocks, AreKeptOnlyForTheQueuesLastUsed) {
  const void* const busy = queue.take(mebibyte);
  for (std::uintptr_t number = 2; number < 1000; ++number) {
    MockQueue(number).take(mebibyte);
    ASSERT_EQ(queue.take(mebibyte), busy);
  }
  EXPECT_EQ(held().size(), 64U);
}

TEST_F(WorkspaceBlocks, OfAGraphAreSharedWithNoOtherGraphOrQueue) {
  Graph first{1};
  Graph second{2};
  MockQueue branch(2);
  const std::set<void*> blocks{queue.take(100), queue.take_for(first, 100),
                               branch.take_for(first, 100), queue.take_for(second, 100)};
  EXPECT_EQ(blocks.size(), 4U);
  EXPECT_EQ(queue.take_for(first, 200), queue.take_for(first, 100));
  EXPECT_EQ(held().size(), 4U);
}

TEST_F(WorkspaceBlocks, OfAGraphLiveExactlyAsLongAsItDoes) {
  std::optional<Graph> graph(Graph{1});
  queue.take_for(*graph, mebibyte);
  queue.take_for(*graph, 2 * mebibyte);
  release_workspace();
  queue.take(4 * mebibyte);
  EXPECT_EQ(bytes_held(), 7 * mebibyte);
  graph.reset();
  queue.take(1);
  EXPECT_EQ(bytes_held(), 4 * mebibyte);
}

TEST_F(WorkspaceBlocks, DoNotPileUpWhereGraphsAreOnlyCapturedAndDestroyed) {
  for (std::uint64_t number = 1; number <= 100; ++number) {
    Graph graph{number};
    queue.take_for(graph, mebibyte + static_cast<Index>(number));
  }
  EXPECT_EQ(held().size(), 1U);
}

}  // namespace
}  // namespace quern::test
