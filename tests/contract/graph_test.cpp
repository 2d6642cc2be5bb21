// A warm call can be captured in a CUDA graph, and replayed.
#include <Kokkos_Core.hpp>

#include "core/src/schedule.hpp"
#include "tests/harness/kokkos_space.hpp"
#include "tests/harness/samples.hpp"

#ifdef KOKKOS_ENABLE_CUDA

namespace quern::test {
namespace {

class Graph : public SampleTest {
 protected:
  ~Graph() override {
    if (replay != nullptr) cudaGraphExecDestroy(replay);
    if (graph != nullptr) cudaGraphDestroy(graph);
  }

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
};
QUERN_TEST_SAMPLES(Graph);

TEST_P(Graph, ReplaysACapturedCall) {
  if (!on_gpu()) GTEST_SKIP() << "only CUDA has graphs";
  const Instance caller = instance().sibling();
  cudaStream_t stream = std::get<Kokkos::Cuda>(caller.state().any).cuda_stream();
  const Problem problem = GetParam().problem();
  const detail::ForcedSchedule force(GetParam().schedule);

  const Trial warm_up(problem, GetParam().layouts());
  warm_up.run(caller);
  const Trial trial(problem, GetParam().layouts());

  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  EXPECT_NO_THROW(trial.run(caller));
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  EXPECT_TRUE(trial.output().unchanged()) << "some work escaped the capture";

  std::size_t nodes = 0;
  ASSERT_EQ(cudaGraphGetNodes(graph, nullptr, &nodes), cudaSuccess);
  EXPECT_EQ(nodes, 1U);

  ASSERT_EQ(cudaGraphInstantiateWithFlags(&replay, graph, 0), cudaSuccess);
  for (int round = 0; round < 2; ++round) {
    warm_up.run(caller);  // a replay must not depend on what the latest call left behind
    trial.output().restore();
    ASSERT_EQ(cudaGraphLaunch(replay, stream), cudaSuccess);
    EXPECT_TRUE(trial.verdict());
  }
}

}  // namespace
}  // namespace quern::test

#endif
