#include "bench/timer.hpp"

#include <stdexcept>
#include <utility>

#include "bench/space.hpp"

// The two GPU runtimes differ only in their prefix.
#if defined(QUERN_BENCH_CUDA)
#define QUERN_GPU(name) cuda##name
#define QUERN_GPU_STREAM cuda_stream
#elif defined(QUERN_BENCH_HIP)
#define QUERN_GPU(name) hip##name
#define QUERN_GPU_STREAM hip_stream
#endif

namespace quern::bench {

#ifdef QUERN_GPU

struct Timer::Replay {
  explicit Replay(const std::function<void()>& calls) {
    QUERN_GPU(Graph_t) captured = nullptr;
    check(QUERN_GPU(StreamBeginCapture)(stream, QUERN_GPU(StreamCaptureModeThreadLocal)));
    calls();
    check(QUERN_GPU(StreamEndCapture)(stream, &captured));
    check(QUERN_GPU(GraphInstantiateWithFlags)(&graph, captured, 0));
    check(QUERN_GPU(GraphDestroy)(captured));
    check(QUERN_GPU(GraphUpload)(graph, stream));
    check(QUERN_GPU(EventCreate)(&start));
    check(QUERN_GPU(EventCreate)(&stop));
  }

  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;

  ~Replay() {
    (void)QUERN_GPU(EventDestroy)(stop);
    (void)QUERN_GPU(EventDestroy)(start);
    (void)QUERN_GPU(GraphExecDestroy)(graph);
  }

  double seconds() const {
    check(QUERN_GPU(EventRecord)(start, stream));
    check(QUERN_GPU(GraphLaunch)(graph, stream));
    check(QUERN_GPU(EventRecord)(stop, stream));
    check(QUERN_GPU(EventSynchronize)(stop));
    float milliseconds = 0;
    check(QUERN_GPU(EventElapsedTime)(&milliseconds, start, stop));
    return milliseconds * 1e-3;
  }

  static void check(QUERN_GPU(Error_t) status) {
    if (status != QUERN_GPU(Success)) throw std::runtime_error(QUERN_GPU(GetErrorString)(status));
  }

  QUERN_GPU(Stream_t) stream = Space().QUERN_GPU_STREAM();
  QUERN_GPU(GraphExec_t) graph = nullptr;
  QUERN_GPU(Event_t) start = nullptr;
  QUERN_GPU(Event_t) stop = nullptr;
};

#else

struct Timer::Replay {
  explicit Replay(std::function<void()> given) : calls(std::move(given)) {}

  double seconds() const {
    const Kokkos::Timer clock;
    calls();
    Space().fence();
    return clock.seconds();
  }

  std::function<void()> calls;
};

#endif

Timer::Timer(std::function<void()> calls) {
  calls();
  Space().fence();
  replay_ = std::make_unique<Replay>(std::move(calls));
}

Timer::~Timer() = default;

double Timer::seconds() const { return replay_->seconds(); }

}  // namespace quern::bench
