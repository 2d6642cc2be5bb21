// A CUDA graph of some calls.
#pragma once

#include <functional>

#include <gtest/gtest.h>

#include "tests/harness/kokkos_space.hpp"

#ifdef KOKKOS_ENABLE_CUDA

namespace quern::test {

inline cudaStream_t stream_of(const Instance& caller) {
  return std::get<Kokkos::Cuda>(caller.state().any).cuda_stream();
}

/// The graph of what `work` enqueues on `caller`.
class Captured {
 public:
  Captured(const Instance& caller, const std::function<void()>& work) : stream_(stream_of(caller)) {
    EXPECT_EQ(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal), cudaSuccess);
    EXPECT_NO_THROW(work());
    EXPECT_EQ(cudaStreamEndCapture(stream_, &graph_), cudaSuccess);
    EXPECT_EQ(cudaGraphInstantiateWithFlags(&replay_, graph_, 0), cudaSuccess);
  }
  ~Captured() {
    if (replay_ != nullptr) cudaGraphExecDestroy(replay_);
    if (graph_ != nullptr) cudaGraphDestroy(graph_);
  }
  Captured(const Captured&) = delete;
  Captured& operator=(const Captured&) = delete;

  std::size_t nodes() const {
    std::size_t count = 0;
    EXPECT_EQ(cudaGraphGetNodes(graph_, nullptr, &count), cudaSuccess);
    return count;
  }

  void replay() const { replay_on(stream_); }
  void replay_on(cudaStream_t stream) const {
    EXPECT_EQ(cudaGraphLaunch(replay_, stream), cudaSuccess);
  }

 private:
  cudaStream_t stream_;
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t replay_ = nullptr;
};

}  // namespace quern::test

#endif
