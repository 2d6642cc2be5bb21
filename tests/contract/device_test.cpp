// What a call assumes of its thread and its GPU.
#include <thread>
#include <utility>

#include <Kokkos_Core.hpp>

#include "core/runtime/schedule.hpp"
#include "tests/harness/kokkos_space.hpp"
#include "tests/harness/samples.hpp"
#include "tests/harness/trace.hpp"

#ifdef KOKKOS_ENABLE_CUDA

namespace quern::test {
namespace {

using Device = SampleTest;
QUERN_TEST_SAMPLES(Device);

TEST_P(Device, ServesAThreadThatHasNeverUsedIt) {
  const Problem problem = GetParam().problem();
  const Trial trial(problem, GetParam().layouts());
  const auto run = [&] {
    const detail::ForcedSchedule force(GetParam().schedule);
    EXPECT_NO_THROW(trial.run());
  };
  run();  // so that the new thread has nothing to allocate first
  trial.restore();
  std::thread(run).join();
  EXPECT_TRUE(trial.verdict());
}

TEST_P(Device, DecidesByItsOwnPropertiesAndNotByThoseOfKokkosFirst) {
  const Problem problem = GetParam().problem();
  const Trial trial(problem, GetParam().layouts());
  const detail::ForcedSchedule force(GetParam().schedule);
  auto& first = const_cast<cudaDeviceProp&>(Kokkos::Cuda().cuda_device_prop());
  const cudaDeviceProp real = std::exchange(first, {});
  const Trace trace = trace_of([&] { EXPECT_NO_THROW(trial.run()); });
  first = real;
  EXPECT_TRUE(shows(trace, GetParam().operation, GetParam().schedule));
  EXPECT_TRUE(trial.verdict());
}

}  // namespace
}  // namespace quern::test

#endif
