// A call can be captured in a CUDA graph, and replayed.
#include <cstdint>
#include <thread>

#include <Kokkos_Core.hpp>

#include <quern/workspace.hpp>

#include "core/runtime/schedule.hpp"
#include "tests/cases/attention.hpp"
#include "tests/cases/rows.hpp"
#include "tests/harness/captured.hpp"
#include "tests/harness/samples.hpp"
#include "tests/harness/trace.hpp"

#ifdef KOKKOS_ENABLE_CUDA

namespace quern::test {
namespace {

/// Both trials have dense inputs of the same extents.
void copy_inputs(const Trial& from, const Trial& to) {
  for (std::size_t i = 0; i < from.inputs().size(); ++i) {
    const TensorRef input = from.inputs()[i];
    copy_bytes(const_cast<void*>(to.inputs()[i].data()), space_memory(), input.data(),
               space_memory(), input.size() * size_of(input.type()));
  }
}

using Graph = SampleTest;
QUERN_TEST_SAMPLES(Graph);

/// Makes the instance take a larger workspace than any sample needs, and use it.
void grow_workspace(const Instance& caller) {
  const Operand x(filled({2}, 1), ElementType::float32);
  const Allocation y = allocate(space_memory(), 8 << 20);
  const Dims rows{1 << 20, 2};
  const detail::ForcedSchedule force("split");
  const Trace growth = trace_of([&] {
    detail::softmax(caller.executor(), x.ref().with_layout(rows, {0, 1}),
                    {y.get(), ElementType::float32, space_memory(), rows, {2, 1}}, {});
  });
  EXPECT_FALSE(growth.allocations.empty());
  caller.fence();
}

TEST_P(Graph, ReplaysACapturedCallWhateverBecomesOfTheInstancesWorkspace) {
  if (!on_gpu()) GTEST_SKIP() << "only CUDA has graphs";
  const Instance caller = instance().sibling();
  const detail::ForcedSchedule force(GetParam().schedule);
  for (const bool has_options : {false, true}) {
    release_workspace();
    const Problem problem = GetParam().problem(has_options);
    const Trial warm_up(problem, GetParam().layouts());
    const Trace trace = trace_of([&] { warm_up.run(caller); });
    const Trial trial(problem, GetParam().layouts());

    const Captured graph(caller, [&] { trial.run(caller); });
    EXPECT_TRUE(trial.output().unchanged()) << "some work escaped the capture";
    EXPECT_EQ(graph.nodes(), trace.kernels.size());
    for (const bool grows : {false, true}) {
      if (grows) grow_workspace(caller);
      release_workspace();
      warm_up.run(caller);  // a replay must not depend on what the latest call left behind
      trial.restore();
      graph.replay();
      EXPECT_TRUE(trial.verdict());
    }
  }
}

class GraphOfSoftmax : public testing::Test {
 protected:
  void SetUp() override {
    if (!on_gpu()) GTEST_SKIP() << "only CUDA has graphs";
    release_workspace();
  }

  static Problem of_rows(Index rows) {
    return softmax_problem(ElementType::float32, uniform({rows, 19}, 4));
  }

  Instance caller = instance().sibling();
  detail::ForcedSchedule force{"split"};
};

TEST_F(GraphOfSoftmax, NeedsNoWarmUp) {
  const Problem problem = of_rows(10);
  const Trial trial(problem, {right});
  const Captured graph(caller, [&] { trial.run(caller); });
  graph.replay();
  EXPECT_TRUE(trial.verdict());
}

TEST_F(GraphOfSoftmax, RunsAtTheSameTimeAsAnotherOfItsInstance) {
  const Problem problems[] = {softmax_problem(ElementType::float32, uniform({4, 1 << 18}, 1)),
                              softmax_problem(ElementType::float32, uniform({4, 1 << 18}, 9))};
  const Trial trials[] = {{problems[0], {right}}, {problems[1], {right}}};
  const auto repeat = [&](const Trial& trial) {
    return [&] {
      for (int call = 0; call < 20; ++call) trial.run(caller);
    };
  };
  const Captured first(caller, repeat(trials[0]));
  const Captured second(caller, repeat(trials[1]));
  const Instance other = caller.sibling();
  for (int round = 0; round < 10; ++round) {
    first.replay();
    second.replay_on(stream_of(other));
    ASSERT_TRUE(trials[0].verdict());
    ASSERT_TRUE(trials[1].verdict());
  }
}

TEST_F(GraphOfSoftmax, SurvivesAnotherThreadsGrowingWorkspace) {
  const Problem problem = of_rows(10);
  const Problem large = of_rows(100'000);
  const Trial captured(problem, {right});
  const Trial trials[] = {{problem, {right}}, {large, {right}}};
  const Instance other = caller.sibling();
  const Captured graph(caller, [&] {
    captured.run(caller);
    std::thread([&] {
      const detail::ForcedSchedule split("split");
      for (const Trial& trial : trials) EXPECT_NO_THROW(trial.run(other));
    }).join();
  });
  graph.replay();
  EXPECT_TRUE(captured.verdict());
  EXPECT_TRUE(trials[1].verdict());
}

TEST_F(GraphOfSoftmax, DrawsAnewWhenTheOffsetChanges) {
  const Values x = uniform({2, 45});
  const auto at = [&](double offset) {
    return softmax_problem(ElementType::float32, x, {.dropout = {.p = 0.5, .offset = offset}});
  };
  const Problem first = at(0);
  const Trial trial(first, {right});
  trial.run(caller);
  const Captured graph(caller, [&] { trial.run(caller); });
  for (const std::int64_t offset : {1, 2}) {
    copy_bytes(const_cast<void*>(trial.inputs()[1].data()), space_memory(), &offset, Memory::host,
               sizeof(offset));
    graph.replay();
    EXPECT_TRUE(answers(at(static_cast<double>(offset)), trial.output().values()));
  }
}

TEST(GraphOfAttention, ReadsOffsetsAndLengthsWhenItIsReplayed) {
  if (!on_gpu()) GTEST_SKIP() << "only CUDA has graphs";
  const Values x = uniform({300, 2, 16});
  const auto with = [&](double boundary, double length, double draw) {
    const Packing packing{{0, boundary, 300}, {0, boundary, 300}};
    return varlen_problem(
        ElementType::bfloat16, x, x, x, packing,
        {.kv_lengths = filled({2}, length), .dropout = {.p = 0.5, .offset = draw}});
  };
  const Problem before = with(10, 7, 0);
  const Problem after = with(170, 130, 1);
  const Instance caller = instance().sibling();
  for (const std::string_view schedule : attention_schedules) {
    const detail::ForcedSchedule force(schedule);
    const Trial trial(before, {right});
    const Trial changed(after, {right});
    trial.run(caller);
    const Captured graph(caller, [&] { trial.run(caller); });
    copy_inputs(changed, trial);
    graph.replay();
    EXPECT_TRUE(answers(after, trial.output().values())) << schedule;
  }
}

TEST(GraphOfAttention, ReplaysAsTheCacheGrows) {
  if (!on_gpu()) GTEST_SKIP() << "only CUDA has graphs";
  constexpr ElementType type = ElementType::bfloat16;
  constexpr double room = 3000;
  const Values q = uniform({3, 8, 2, 64}, 2);
  const Values k = uniform({3, 2, 3000, 64}, 2);
  const Values v = uniform(k.extents);
  PagedCache cache = paged(k, v, {room, room, room}, 16);
  const auto problem_at = [&](bool is_paged, const std::vector<double>& lengths) {
    cache.lengths.elements = lengths;
    const AttentionSetup setup{.causal = Causal::bottom_right, .kv_lengths = cache.lengths};
    return is_paged ? paged_problem(type, q, cache, setup)
                    : attention_problem(type, q, k, v, setup);
  };
  const Instance caller = instance().sibling();
  for (const bool is_paged : {false, true}) {
    for (const std::string_view schedule : {any_schedule, paged_schedules[0], paged_schedules[1]}) {
      const detail::ForcedSchedule force(schedule);
      const Problem empty = problem_at(is_paged, {0, 0, 0});
      const Trial trial(empty, {right});
      trial.run(caller);
      const Captured graph(caller, [&] { trial.run(caller); });
      for (const auto& lengths : std::vector<std::vector<double>>{
               {1, 0, 16}, {2, 1, 17}, {700, 2, 33}, {701, room, 34}, {room, room, room}}) {
        const Problem grown = problem_at(is_paged, lengths);
        copy_inputs(Trial(grown, {right}), trial);
        graph.replay();
        ASSERT_TRUE(answers(grown, trial.output().values())) << grown.operation << ' ' << schedule;
      }
    }
  }
}

}  // namespace
}  // namespace quern::test

#endif
