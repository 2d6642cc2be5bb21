#include "tests/emulator/team.hpp"

#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "tests/emulator/fiber.hpp"

namespace quern::emulator {
namespace {

enum class Stop : std::uint8_t { collective, barrier, cluster_barrier, done };

struct Copy {
  void* target;
  const void* source;
  std::size_t bytes;
  std::size_t target_bytes;
  int batch;
};

/// Runs one body after another, and between two turns says why it stopped.
struct Thread {
  explicit Thread(int number);

  void stop_at(Stop where);

  Fiber fiber;
  Thread* next = nullptr;  ///< in its subgroup's order; after the last, the machine takes over
  Stop stop = Stop::done;
  Collective collective = nullptr;
  void* arguments = nullptr;
  std::vector<Copy> copies;
  int batches = 0;
};

std::mt19937 seeded_generator() {
  const char* seed = std::getenv("QUERN_EMULATOR_SEED");
  return std::mt19937(seed == nullptr ? 1 : std::stoul(seed));
}

struct Machine {
  Fiber fiber;
  std::deque<Thread> threads;
  const std::function<void(int)>* body = nullptr;
  int team = 0;
  const char* failure = nullptr;
  std::mt19937 generator = seeded_generator();
};

Machine& machine() {
  thread_local Machine own;
  return own;
}

constinit thread_local Thread* running = nullptr;

void Thread::stop_at(Stop where) {
  stop = where;
  running = next;
  fiber.yield_to(next != nullptr ? next->fiber : machine().fiber);
}

Thread::Thread(int number)
    : fiber([this, number] {
        for (;;) {
          (*machine().body)(number);
          if (!copies.empty()) fail("a thread ended with copies under way");
          stop_at(Stop::done);
        }
      }) {}

[[noreturn]] void abandon(const char* reason) {
  machine().threads.clear();  // they are stuck in the middle of the body
  throw std::logic_error(std::string("emulator: ") + reason);
}

/// Calls `visit` with each number below `count`, in a random order.
template <class Visit>
void in_random_order(int count, const Visit& visit) {
  const auto draw = static_cast<unsigned>(machine().generator());
  const unsigned odd_step = draw >> 16 | 1;
  const unsigned range = std::bit_ceil<unsigned>(count);
  for (unsigned i = 0; i < range; ++i) {
    const auto number = static_cast<int>((draw + i * odd_step) % range);
    if (number < count) visit(number);
  }
}

/// Runs a subgroup to its next barrier, or to its end.
Stop run_subgroup(int first, int width) {
  Machine& state = machine();
  Thread* lanes[64];
  Thread* leader = nullptr;
  in_random_order(width, [&](int lane) {
    lanes[lane] = &state.threads[first + lane];
    lanes[lane]->next = std::exchange(leader, lanes[lane]);
  });
  for (void* arguments[64];;) {
    running = leader;
    state.fiber.yield_to(leader->fiber);
    if (state.failure != nullptr) abandon(std::exchange(state.failure, nullptr));
    const Stop stop = leader->stop;
    const Collective collective = leader->collective;
    for (int lane = 0; lane < width; ++lane) {
      Thread& thread = *lanes[lane];
      if (thread.stop != stop || std::exchange(thread.collective, nullptr) != collective) {
        abandon("the lanes of a subgroup wait for different things");
      }
      arguments[lane] = thread.arguments;
    }
    if (stop != Stop::collective) return stop;
    collective(std::span(arguments, width));
  }
}

/// Runs each of `count` parts in turn, round after round, for as long as they all stop at
/// `barrier`.
template <class RunPart>
Stop run_in_step(int count, Stop barrier, const RunPart& run_part) {
  for (;;) {
    std::optional<Stop> common;
    in_random_order(count, [&](int part) {
      const Stop stop = run_part(part);
      if (stop != common.value_or(stop)) abandon("some threads wait at a barrier that others miss");
      common = stop;
    });
    if (common != barrier) return *common;
  }
}

}  // namespace

void run_team(int threads, int subgroup_width, const std::function<void(int)>& body) {
  run_cluster(1, threads, subgroup_width, body, [](int /*team*/) {});
}

void run_cluster(int teams, int threads, int subgroup_width, const std::function<void(int)>& body,
                 const std::function<void(int)>& ended) {
  Machine& state = machine();
  while (std::ssize(state.threads) < teams * threads) {
    state.threads.emplace_back(static_cast<int>(state.threads.size()));
  }
  state.body = &body;
  run_in_step(teams, Stop::cluster_barrier, [&](int team) {
    state.team = team;
    const Stop stop = run_in_step(threads / subgroup_width, Stop::barrier, [&](int subgroup) {
      return run_subgroup(team * threads + subgroup * subgroup_width, subgroup_width);
    });
    if (stop == Stop::done) ended(team);
    return stop;
  });
}

void barrier() { running->stop_at(Stop::barrier); }

void cluster_barrier() { running->stop_at(Stop::cluster_barrier); }

int running_team() { return machine().team; }

void fail(const char* reason) {
  machine().failure = reason;
  for (;;) running->fiber.yield_to(machine().fiber);
}

void join(Collective collective, void* arguments) {
  Thread& thread = *running;
  thread.collective = collective;
  thread.arguments = arguments;
  thread.stop_at(Stop::collective);
}

void start_copy(void* target, const void* source, std::size_t bytes, std::size_t target_bytes) {
  Thread& thread = *running;
  std::memset(target, 0xff, target_bytes);
  thread.copies.push_back({target, source, bytes, target_bytes, thread.batches});
}

void commit_copies() { ++running->batches; }

void await_copies(int pending_batches) {
  Thread& thread = *running;
  std::erase_if(thread.copies, [&](const Copy& copy) {
    if (copy.batch >= thread.batches - pending_batches) return false;
    std::memset(copy.target, 0, copy.target_bytes);
    if (copy.bytes > 0) std::memcpy(copy.target, copy.source, copy.bytes);
    return true;
  });
}

}  // namespace quern::emulator
