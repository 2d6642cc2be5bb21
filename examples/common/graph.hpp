// Turns work that is to be repeated into a CUDA or HIP graph, which one launch replays.
#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>

#include <quern/config.hpp>

#include "common/arena.hpp"

namespace examples {

using Work = std::function<void()>;

#if defined(QUERN_WITH_CUDA) || defined(QUERN_WITH_HIP)

#ifdef QUERN_WITH_CUDA
#define GPU(name) cuda##name
inline cudaStream_t stream() { return Space().cuda_stream(); }
#else
#define GPU(name) hip##name
inline hipStream_t stream() { return Space().hip_stream(); }
#endif

inline void check(GPU(Error_t) status) {
  if (status == GPU(Success)) return;
  throw std::runtime_error(std::string("a token's graph failed: ") + GPU(GetErrorString)(status));
}

/// What replays the calls that `work` makes on `Space()`. This runs none of them.
inline Work captured(const Work& work) {
  GPU(Graph_t) graph = nullptr;
  check(GPU(StreamBeginCapture)(stream(), GPU(StreamCaptureModeGlobal)));
  try {
    work();
  } catch (...) {
    (void)GPU(StreamEndCapture)(stream(), &graph);  // or Kokkos could not fence as it ends
    throw;
  }
  check(GPU(StreamEndCapture)(stream(), &graph));
  const std::shared_ptr<std::remove_pointer_t<GPU(Graph_t)>> source(graph, GPU(GraphDestroy));

  GPU(GraphExec_t) executable = nullptr;
  check(GPU(GraphInstantiateWithFlags)(&executable, graph, 0));
  const std::shared_ptr<std::remove_pointer_t<GPU(GraphExec_t)>> replay(executable,
                                                                        GPU(GraphExecDestroy));
  // The source is kept too, as the workspace of the calls lasts as long as it does.
  return [source, replay] { check(GPU(GraphLaunch)(replay.get(), stream())); };
}

#undef GPU

#else

/// Other spaces make the calls anew each time.
inline Work captured(const Work& work) { return work; }

#endif

}  // namespace examples
