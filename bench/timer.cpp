#include "bench/timer.hpp"

#include <utility>

#include "backends/gpu_runtime.hpp"
#include "bench/space.hpp"

namespace quern::bench {

#ifdef QUERN_GPU

using detail::check_gpu;

struct Timer::Replay {
  explicit Replay(const std::function<void()>& calls) {
    QUERN_GPU(Graph_t) captured = nullptr;
    check_gpu(QUERN_GPU(StreamBeginCapture)(stream, QUERN_GPU(StreamCaptureModeThreadLocal)));
    calls();
    check_gpu(QUERN_GPU(StreamEndCapture)(stream, &captured));
    check_gpu(QUERN_GPU(GraphInstantiateWithFlags)(&graph, captured, 0));
    check_gpu(QUERN_GPU(GraphDestroy)(captured));
    check_gpu(QUERN_GPU(GraphUpload)(graph, stream));
    check_gpu(QUERN_GPU(EventCreate)(&start));
    check_gpu(QUERN_GPU(EventCreate)(&stop));
  }

  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;

  ~Replay() {
    (void)QUERN_GPU(EventDestroy)(stop);
    (void)QUERN_GPU(EventDestroy)(start);
    (void)QUERN_GPU(GraphExecDestroy)(graph);
  }

  double seconds() const {
    check_gpu(QUERN_GPU(EventRecord)(start, stream));
    check_gpu(QUERN_GPU(GraphLaunch)(graph, stream));
    check_gpu(QUERN_GPU(EventRecord)(stop, stream));
    check_gpu(QUERN_GPU(EventSynchronize)(stop));
    float milliseconds = 0;
    check_gpu(QUERN_GPU(EventElapsedTime)(&milliseconds, start, stop));
    return milliseconds * 1e-3;
  }

  QUERN_GPU(Stream_t) stream = detail::stream_of(Space());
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
