// Calls on the host in a process that was forked, or that is short of address space.
#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <stdexcept>
#include <string_view>
#include <thread>
#include <vector>

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/runtime/schedule.hpp"
#include "tests/harness/kokkos_space.hpp"

namespace quern::test {
namespace {

/// A product of ones, large enough for many threads if its side is.
class Product {
 public:
  explicit Product(Index side) : side_(side), c_(side * side) {}

  void run() {
    const float one = 1;
    detail::matmul(executor(), TensorRef(&one, Memory::host, {side_, depth}, {0, 0}),
                   TensorRef(&one, Memory::host, {depth, side_}, {0, 0}),
                   MutableTensorRef(c_.data(), Memory::host, {side_, side_}), {});
  }

  bool is_untouched() const { return std::ranges::count(c_, 0) == std::ssize(c_); }
  bool is_right() const { return std::ranges::count(c_, depth) == std::ssize(c_); }

  bool succeeds() {
    run();
    return is_right();
  }

 private:
  static constexpr Index depth = 64;

  Index side_;
  std::vector<float> c_;
};

/// While one lives, the process can map only 3 MB more.
class LittleRoom {
 public:
  LittleRoom() {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    getrlimit(RLIMIT_AS, &before_);
    const rlimit tight{pages * getpagesize() + 3'000'000, before_.rlim_max};
    setrlimit(RLIMIT_AS, &tight);
  }
  ~LittleRoom() { setrlimit(RLIMIT_AS, &before_); }
  LittleRoom(const LittleRoom&) = delete;
  LittleRoom& operator=(const LittleRoom&) = delete;

 private:
  rlimit before_{};
};

bool fails_and_recovers(Index side) {
  Product product(side);
  try {
    const LittleRoom limit;
    product.run();
  } catch (const std::runtime_error&) {
    return product.is_untouched() && product.succeeds();
  }
  return false;
}

/// Each test starts the program anew, with nothing allocated yet.
class AddressSpace : public testing::Test {
 protected:
  AddressSpace() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  [[noreturn]] static void report(bool success) { std::_Exit(success ? 0 : 1); }
};

TEST_F(AddressSpace, ThatLacksRoomForScratchFailsOneCall) {
  for (const Index side : {4, 512}) {
    EXPECT_EXIT(report(fails_and_recovers(side)), testing::ExitedWithCode(0), "") << side;
  }
}

TEST_F(AddressSpace, ThatLacksRoomForPartialSumsFailsOneCall) {
  const detail::ForcedSchedule force("split");
  EXPECT_EXIT(report(Product(256).succeeds() && fails_and_recovers(1024)),
              testing::ExitedWithCode(0), "");
}

class ForkedChild : public testing::Test {
 protected:
  void SetUp() override {
    with_space([](const auto& space) {
      const std::string_view name = space.name();
      if (name != "OpenMP" && name != "Serial") GTEST_SKIP() << "its threads do not survive";
    });
  }

  static bool passes(const std::function<bool()>& check) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);  // ends a child that hangs
      std::_Exit(check() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
  }

  static bool multiplies() { return Product(4).succeeds() && Product(512).succeeds(); }
};

TEST_F(ForkedChild, DoesNotWaitForItsParentsTeam) {
  ASSERT_TRUE(multiplies());
  EXPECT_TRUE(passes([] { return multiplies() && passes(multiplies); }));
}

/// Keeps its instance busy until it is told to stop.
struct Occupant {
  void operator()(int /*only*/) const {
    *is_running = true;
    while (*is_running) std::this_thread::yield();
  }

  std::atomic<bool>* is_running;
};

TEST_F(ForkedChild, DoesNotWaitForAKernelOfAnotherThread) {
  std::atomic<bool> is_running = false;
  std::thread other([&] {
    with_space([&]<class Space>(const Space& space) {
      if constexpr (Kokkos::SpaceAccessibility<Space, Kokkos::HostSpace>::accessible) {
        Kokkos::parallel_for(Kokkos::RangePolicy<Space>(space, 0, 1), Occupant{&is_running});
      }
    });
  });
  while (!is_running) std::this_thread::yield();
  EXPECT_TRUE(passes(multiplies));
  is_running = false;
  other.join();
}

}  // namespace
}  // namespace quern::test
