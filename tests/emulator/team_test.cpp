// The emulator must expose the mistakes that it is there to find.
#include "tests/emulator/team.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

#include <gtest/gtest.h>

namespace quern::emulator {
namespace {

constexpr int threads = 128;
constexpr int width = 32;

/// How many threads miss what the thread `distance` away wrote before them in the program.
int stale_reads(int distance, bool with_barrier) {
  std::array<bool, threads> written{};
  int stale = 0;
  run_team(threads, width, [&](int thread) {
    written[thread] = true;
    if (with_barrier) barrier();
    stale += written[thread ^ distance] ? 0 : 1;
  });
  return stale;
}

TEST(Emulator, ShowsAMissingBarrier) {
  for (const int distance : {1, width}) {
    EXPECT_EQ(stale_reads(distance, true), 0);
    EXPECT_EQ(stale_reads(distance, false), threads / 2);
  }
}

TEST(Emulator, VariesWhichThreadIsFirst) {
  std::array<bool, threads> was_first{};
  for (int run = 0; run < 4000; ++run) {
    bool first = true;
    run_team(threads, width, [&](int thread) { was_first[thread] |= std::exchange(first, false); });
  }
  EXPECT_EQ(std::ranges::count(was_first, true), threads);
}

TEST(Emulator, RefusesABarrierThatSomeThreadsSkipAndThenWorksAgain) {
  for (const int skipping : {1, width}) {
    const auto body = [&](int thread) {
      if (thread >= skipping) barrier();
    };
    EXPECT_THROW(run_team(threads, width, body), std::logic_error);
  }
  EXPECT_EQ(stale_reads(1, true), 0);
}

TEST(Emulator, CompletesACopyOnlyWhenItsBatchIsAwaited) {
  const std::array<int, 2> source{7, 8};
  std::array<int, 2> first{};
  std::array<int, 2> second{};
  std::array<int, 2> second_too_early{};
  run_team(width, width, [&](int thread) {
    if (thread != 0) return;
    start_copy(first.data(), source.data(), sizeof(int), sizeof first);
    commit_copies();
    start_copy(second.data(), source.data(), sizeof source, sizeof second);
    commit_copies();
    await_copies(1);
    second_too_early = second;
    await_copies(0);
  });
  EXPECT_EQ(first, (std::array{7, 0}));
  EXPECT_EQ(second_too_early, (std::array{-1, -1}));
  EXPECT_EQ(second, source);
}

}  // namespace
}  // namespace quern::emulator
