#include "bench/contest.hpp"

#include <exception>
#include <memory>
#include <optional>
#include <string>

#include <benchmark/benchmark.h>

#include "bench/peers.hpp"
#include "bench/ring.hpp"
#include "bench/summary.hpp"
#include "bench/timer.hpp"

namespace quern::bench {
namespace {

/// Google Benchmark calls a benchmark several times, and a contest's benchmarks follow each other.
/// So the latest ring and the latest timer are kept.
struct Latest {
  const Contest* contest = nullptr;
  std::optional<Ring> ring;
  std::string contender;
  std::string fault;           ///< empty if the contender's result was right
  std::optional<Timer> timer;  ///< only then
};

std::optional<Latest>& latest() {
  static std::optional<Latest> kept;
  return kept;
}

double bytes_of(const TensorRef& tensor) {
  return static_cast<double>(tensor.size()) * size_of(tensor.type());
}

/// The least that the work must move.
double bytes_moved(const Contest& contest, const Tensors& tensors) {
  double bytes = contest.reads_output ? bytes_of(tensors.back()) : 0;
  for (const TensorRef tensor : tensors) bytes += bytes_of(tensor);
  return bytes;
}

std::string fault_of(const Ring& ring, const Contest& contest, const Call& call) {
  try {
    return ring.is_right(contest, call) ? "" : "the result differs from the reference";
  } catch (const std::exception& error) {
    return error.what();
  }
}

const Latest& prepare(const Contest& contest, const Contender& contender, bool is_copy) {
  if (!latest() || latest()->contest != &contest) {
    latest().emplace().contest = &contest;
    latest()->ring.emplace(contest);
  }
  Latest& kept = *latest();
  if (kept.contender != contender.name) {
    kept.contender = contender.name;
    kept.timer.reset();
    kept.fault = is_copy ? std::string() : fault_of(*kept.ring, contest, contender.call);
    if (kept.fault.empty()) {
      const std::vector<Tensors>& sets = kept.ring->sets();
      kept.timer.emplace(std::ssize(sets),
                         [&sets, call = contender.call](int set) { call(sets[set]); });
    }
  }
  return kept;
}

void measure(benchmark::State& state, const Contest& contest, const Contender& contender,
             bool is_copy) {
  const Latest& kept = prepare(contest, contender, is_copy);
  Result result{.operation = contest.operation,
                .work = std::string(name_of(contest.type)) + " " + contest.description,
                .type = contest.type,
                .row_length = kept.ring->sets()[0].back().extent(-1),
                .contender = contender.name,
                .is_copy = is_copy,
                .right = kept.timer.has_value()};
  if (!result.right) {
    state.SkipWithError(kept.fault.c_str());
    return record(result);
  }

  const std::vector<Tensors>& sets = kept.ring->sets();
  double seconds = 0;
  while (state.KeepRunningBatch(kept.timer->batch())) {
    const double round = kept.timer->seconds();
    state.SetIterationTime(round);
    seconds += round;
  }
  result.seconds = seconds / static_cast<double>(state.iterations());
  result.bytes = is_copy ? 2 * bytes_of(sets[0].back()) : bytes_moved(contest, sets[0]);
  result.flops = is_copy ? 0 : contest.flops;
  state.counters["bytes_per_second"] = result.bytes / result.seconds;
  state.counters["flops_per_second"] = result.flops / result.seconds;
  record(result);
}

}  // namespace

void enter(const Contest& contest) {
  const auto shared = std::make_shared<const Contest>(contest);
  const auto add = [&](const Contender& contender, bool is_copy) {
    const std::string name = contest.operation + "/" + std::string(name_of(contest.type)) + " " +
                             contest.description + "/" + contender.name;
    benchmark::RegisterBenchmark(
        name.c_str(), [=](benchmark::State& state) { measure(state, *shared, contender, is_copy); })
        ->UseManualTime()
        ->Unit(benchmark::kMicrosecond);
  };
  for (const Contender& contender : contest.contenders) add(contender, false);
  if (!contest.with_copies) return;
  for (const Contender& copy : copies()) add(copy, true);
}

void release_tensors() { latest().reset(); }

}  // namespace quern::bench
