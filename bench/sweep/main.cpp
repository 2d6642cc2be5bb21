// Times candidate tiles on the memory-bound operations, having checked each, and prints the best
// for each piece of work beside the library's own choice. The argument is a regular expression that
// selects the work. Fails if any result is wrong.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <regex>

#include "bench/contests.hpp"
#include "bench/peers.hpp"
#include "bench/ring.hpp"
#include "bench/sweep/candidates.hpp"
#include "bench/timer.hpp"

namespace quern::bench {
namespace {

using Type = ElementType;

struct Work {
  Contest contest;  ///< its first contender is the library
  std::function<Candidates(const Tensors&)> candidates;
};

std::vector<Work> all_work() {
  std::vector<Work> all;
  const auto softmax = [&](Type type, const Shape& shape) {
    all.push_back({softmax_contest(type, shape, {}), softmax_candidates});
  };
  const auto permute = [&](const Contest& contest, const Dims& order) {
    all.push_back({contest, [=](const Tensors& t) { return permute_candidates(t, order); }});
  };
  for (const Type type : {Type::bfloat16, Type::float32, Type::float64}) {
    const auto rows_of = [&](Index length) { return Dims{slices_for(type, length), length}; };
    for (Index power = 8; power <= 1 << 18; power *= type == Type::float64 ? 8 : 2) {
      for (const Index length : {power, power + 1, power * 3 / 2 + 5})
        softmax(type, {rows_of(length)});
    }
    for (const Index edge : {256, 1024, 4096}) softmax(type, {{edge, edge}});
    softmax(type, {{8, 1 << 17}});
    for (const Index length : {21, 128, 1024, 4096}) {
      softmax(type, {{slices_for(type, 64 * length) * 64, length}, true});
    }

    for (const Index length : {64, 256, 768, 2048, 4096, 8192, 32'768}) {
      const Index rows = slices_for(type, length);
      all.push_back({layer_norm_contest(type, rows, length),
                     [](const Tensors& t) { return norm_candidates(t, true); }});
      all.push_back({rms_norm_contest(type, rows, length),
                     [](const Tensors& t) { return norm_candidates(t, false); }});
    }

    for (const Index cols : {2, 64, 8191, 8192}) {
      permute(transpose_contest(type, slices_for(type, cols) / 8 * 8 + cols % 2, cols), {1, 0});
    }
    permute(transpose_contest(type, 3, slices_for(type, 3)), {1, 0});
    permute(permute_contest(type, 96, 56, 56, {0, 2, 3, 1}), {0, 2, 3, 1});
    permute(permute_contest(type, 13, 27, 11, {0, 3, 2, 1}), {0, 3, 2, 1});
  }
  return all;
}

double microseconds(const Ring& ring, const Call& call) {
  const Timer timer(static_cast<int>(ring.sets().size()), [&](int set) { call(ring.sets()[set]); });
  std::array<double, 5> rounds{};
  for (double& round : rounds) round = timer.seconds();
  std::ranges::sort(rounds);
  return 1e6 * rounds[rounds.size() / 2] / timer.batch();
}

/// Returns whether every result was right.
bool sweep(const Work& work, const std::string& name) {
  const Ring ring(work.contest);
  const double copy = microseconds(ring, copies().front().call);
  bool all_right = true;
  const auto timed = [&](const Contender& contender) {
    const bool right = ring.is_right(work.contest, contender.call);
    if (!right) std::printf("%s: WRONG with %s\n", name.c_str(), contender.name.c_str());
    all_right = all_right && right;
    return std::pair(right ? microseconds(ring, contender.call) : HUGE_VAL, contender.name);
  };

  std::vector ranking{timed(work.contest.contenders.front())};
  for (const Contender& candidate : work.candidates(ring.sets().front())) {
    ranking.push_back(timed(candidate));
  }
  std::ranges::sort(ranking.begin() + 1, ranking.end());
  std::printf("%s\n", name.c_str());
  for (const auto& [time, entry] : ranking) {
    std::printf("  %8.1f us %4.0f%% of a copy  %s\n", time, 100 * copy / time, entry.c_str());
  }
  std::fflush(stdout);
  return all_right;
}

}  // namespace
}  // namespace quern::bench

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  if (argc > 2 || !quern::bench::on_gpu) {
    std::fputs("usage: quern_sweep [REGEX], in a build for a GPU\n", stderr);
    return EXIT_FAILURE;
  }
  bool all_right = true;
  try {
    const std::regex wanted(argc > 1 ? argv[1] : "");
    for (const auto& work : quern::bench::all_work()) {
      std::string name = work.contest.operation;
      name.append(" ").append(name_of(work.contest.type)).append(" ") += work.contest.description;
      if (std::regex_search(name, wanted)) all_right = sweep(work, name) && all_right;
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "quern_sweep: %s\n", error.what());
    return EXIT_FAILURE;
  }
  return all_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
