// What Kokkos Tools see of a call.
#include "core/runtime/schedule.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/harness/samples.hpp"
#include "tests/harness/trace.hpp"

namespace quern::test {
namespace {

using Labels = std::vector<std::string>;

using Tools = SampleTest;
QUERN_TEST_SAMPLES(Tools);

TEST_P(Tools, SeeAWarmCallAsLabelledKernelsOnTheCallersInstance) {
  const Problem problem = GetParam().problem();
  const Trial trial(problem, GetParam().layouts());
  const detail::ForcedSchedule force(GetParam().schedule);
  for (const Instance& caller : {instance(), instance().sibling()}) {
    trial.run(caller);
    trial.output().restore();
    const Trace trace = trace_of([&] { trial.run(caller); });
    EXPECT_TRUE(shows(trace, GetParam().operation, GetParam().schedule))
        << testing::PrintToString(trace.kernels);
    EXPECT_EQ(trace.instances, std::vector(trace.kernels.size(), caller.tools_id()));
    EXPECT_EQ(trace.fences, Labels());
    EXPECT_EQ(trace.allocations, Labels());
    EXPECT_TRUE(trial.verdict());
  }
}

TEST_P(Tools, SeeNoFenceOrAllocationForAnyOption) {
  const Problem problem = GetParam().problem(true);
  const Trial trial(problem, GetParam().layouts());
  const detail::ForcedSchedule force(GetParam().schedule);
  trial.run();
  const Trace trace = trace_of([&] { trial.run(); });
  EXPECT_TRUE(shows(trace, GetParam().operation, any_schedule));
  EXPECT_EQ(trace.fences, Labels());
  EXPECT_EQ(trace.allocations, Labels());
}

TEST(ToolCallbacks, SeeAFence) {
  EXPECT_FALSE(trace_of([] { instance().fence(); }).fences.empty());
}

TEST(ToolCallbacks, SeeAnAllocation) {
  EXPECT_FALSE(trace_of([] { allocate(Memory::device, 64); }).allocations.empty());
}

TEST(ToolCallbacks, TellTheQueuesOfAGpuApart) {
  if (!on_gpu()) GTEST_SKIP() << "Kokkos gives all instances of a host space one number";
  EXPECT_NE(instance().sibling().tools_id(), instance().tools_id());
}

TEST(ToolCallbacks, SeeAnEmptySumOnTheCallersInstance) {
  const Problem problem = matmul_problem(ElementType::float32, filled({1, 0}, 0), filled({0, 1}, 0),
                                         filled({1, 1}, 1), {.beta = 2});
  const Trial trial(problem, {right});
  const Instance caller = instance().sibling();
  EXPECT_EQ(trace_of([&] { trial.run(caller); }).instances,
            std::vector<std::uint32_t>{caller.tools_id()});
  EXPECT_EQ(trial.output().values().elements, std::vector<double>{2});
}

}  // namespace
}  // namespace quern::test
