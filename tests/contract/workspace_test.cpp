// The memory that the split schedules and the copies keep for each instance.
#include <algorithm>
#include <list>
#include <thread>
#include <utility>

#include <quern/workspace.hpp>

#include "core/runtime/schedule.hpp"
#include "tests/cases/attention.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/cases/rows.hpp"
#include "tests/harness/samples.hpp"
#include "tests/harness/trace.hpp"

namespace quern::test {
namespace {

using Labels = std::vector<std::string>;

/// The workspace grows with the number of rows.
Problem problem_of(std::string_view operation, Index rows) {
  return row_problem(operation, ElementType::float32, uniform({rows, 5}, 4));
}

class Workspace : public testing::TestWithParam<std::string_view> {
 protected:
  Workspace() { release_workspace(); }

  /// Runs `problem`, expects the right answer, and returns what the call did.
  static Trace traced(const Problem& problem, const Instance& caller = instance()) {
    const Trial trial(problem, {right});
    const detail::ForcedSchedule force(GetParam());
    Trace trace = trace_of([&] { trial.run(caller); });
    EXPECT_TRUE(trial.verdict());
    return trace;
  }

  /// Has a host thread for each of `instances` run problems of its own, larger and larger.
  static void expect_threads_solve(const std::vector<Instance>& instances) {
    std::vector<Problem> problems;
    for (Index rows = 1; rows < 20'000; rows *= 5) {
      for (std::size_t thread = 0; thread < instances.size(); ++thread) {
        problems.push_back(problem_of(row_operations[thread % 4], rows));
      }
    }
    std::vector<Trial> trials;
    trials.reserve(problems.size());
    for (const Problem& problem : problems) trials.emplace_back(problem, Layouts{right});

    const std::string_view schedule = GetParam();
    std::vector<std::thread> threads;
    threads.reserve(instances.size());
    for (std::size_t thread = 0; thread < instances.size(); ++thread) {
      threads.emplace_back([&, thread] {
        const detail::ForcedSchedule force(schedule);
        for (std::size_t i = thread; i < trials.size(); i += instances.size()) {
          for (int repeat = 0; repeat < 3; ++repeat) trials[i].run(instances[thread]);
        }
      });
    }
    for (std::thread& thread : threads) thread.join();
    for (const Trial& trial : trials) EXPECT_TRUE(trial.verdict());
  }
};
INSTANTIATE_TEST_SUITE_P(, Workspace, testing::Values("split", "strided_split"),
                         [](const auto& test) { return std::string(test.param); });

TEST_P(Workspace, ServesSmallerCallsWithoutAllocatingOrFencing) {
  EXPECT_NE(traced(problem_of("softmax", 500)).allocations, Labels());
  for (const std::string_view operation : row_operations) {
    const Trace trace = traced(problem_of(operation, 100));
    EXPECT_EQ(trace.allocations, Labels()) << operation;
    EXPECT_EQ(trace.fences, Labels()) << operation;
  }
}

TEST_P(Workspace, GrowsGeometricallyAndGivesItsOldBlocksBack) {
  // Twelve calls, the last of which needs under four times as much as the first.
  const Operand x(filled({80'000, 2}, 1), ElementType::float32);
  const detail::ForcedSchedule force(GetParam());
  const Trace trace = trace_of([&] {
    for (Index rows = 25'000; rows <= 80'000; rows += 5000) {
      const MutableTensorRef part = x.ref().with_layout({rows, 2}, {2, 1});
      detail::rms_norm(executor(), part, part, {});
    }
  });
  const auto blocks = std::ranges::count(trace.allocations, "quern::workspace");
  EXPECT_LE(blocks, 3);
  EXPECT_GE(blocks, 2);
  EXPECT_EQ(trace.deallocations, Labels(blocks - 1, "quern::workspace"));
}

TEST_P(Workspace, IsFreedOnRequestAndComesBack) {
  const Problem problem = problem_of("layer_norm", 100);
  const Instance other = instance().sibling();
  // A new instance may also allocate Kokkos' own scratch.
  Labels blocks = traced(problem).allocations;
  const Labels more = traced(problem, other).allocations;
  blocks.insert(blocks.end(), more.begin(), more.end());
  std::erase_if(blocks, [](const std::string& label) { return label != "quern::workspace"; });
  EXPECT_EQ(blocks.size(), 2U);
  EXPECT_EQ(trace_of(release_workspace).deallocations, blocks);
  EXPECT_EQ(trace_of(release_workspace).deallocations, Labels());
  EXPECT_NE(traced(problem).allocations, Labels());
}

TEST_P(Workspace, OutlivesTheWorkThatIsQueued) {
  const Problem small = problem_of("softmax", 50);
  const Problem large = problem_of("layer_norm", 20'000);
  const Trial trials[] = {{small, {right}}, {large, {right}}};
  const Instance caller = instance().sibling();
  const detail::ForcedSchedule force(GetParam());
  for (const Trial& trial : trials) trial.run(caller);
  release_workspace();
  for (const Trial& trial : trials) EXPECT_TRUE(trial.verdict());
}

TEST_P(Workspace, IsSharedSafelyByThreadsOnOneInstance) {
  expect_threads_solve(std::vector<Instance>(4, instance()));
}

TEST_P(Workspace, IsApartForEachInstance) {
  const Instance& first = instance();
  expect_threads_solve({first, first.sibling(), first.sibling(), first.sibling()});
}

Problem matrix_problem(std::string_view operation, Index size) {
  constexpr ElementType type = ElementType::float32;
  return operation == "matmul" ? random_product(type, size, 19, 600)
                               : random_head(type, size, 19, 40);
}

TEST(MatrixWorkspace, IsNeededByCopiesButNotByAlignedTiles) {
  for (const std::string_view operation : {"matmul", "attention"}) {
    const Problem problem = matrix_problem(operation, 300);
    const Trial trial(problem, {padded});
    const auto blocks_for = [&](std::string_view schedule) {
      release_workspace();
      const detail::ForcedSchedule force(schedule);
      return std::ranges::count(trace_of([&] { trial.run(); }).allocations, "quern::workspace");
    };
    EXPECT_EQ(blocks_for("tiles"), 0) << operation;
    EXPECT_EQ(blocks_for("repack"), has_schedule("repack") ? 1 : 0) << operation;
  }
}

TEST(MatrixWorkspace, IsSharedSafelyByThreadsWhileItGrows) {
  release_workspace();
  const std::pair<std::string_view, std::string_view> calls[] = {
      {"matmul", "split"}, {"matmul", "repack"}, {"attention", "repack"}};
  std::list<Problem> problems;
  std::vector<std::vector<Trial>> trials;
  for (const auto& [operation, schedule] : calls) {
    trials.emplace_back();
    for (const Index size : {5, 70, 500, 2000}) {
      trials.back().emplace_back(problems.emplace_back(matrix_problem(operation, size)),
                                 Layouts{left});
    }
  }
  std::vector<std::thread> threads;
  threads.reserve(trials.size());
  for (std::size_t thread = 0; thread < trials.size(); ++thread) {
    threads.emplace_back([&, thread] {
      const detail::ForcedSchedule force(calls[thread].second);
      for (int repeat = 0; repeat < 3; ++repeat) {
        for (const Trial& trial : trials[thread]) trial.run();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const std::vector<Trial>& own : trials) {
    for (const Trial& trial : own) EXPECT_TRUE(trial.verdict());
  }
}

}  // namespace
}  // namespace quern::test
