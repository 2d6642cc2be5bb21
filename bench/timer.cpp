#include "bench/timer.hpp"

#include <utility>

#include "backends/gpu_runtime.hpp"
#include "bench/space.hpp"

namespace quern::bench {

#ifdef QUERN_GPU

using detail::check_gpu;

struct Timer::Replay {
  Replay(int sets, const Call& call) : batch(sets) {
    QUERN_GPU(Graph_t) captured = nullptr;
    check_gpu(QUERN_GPU(StreamBeginCapture)(stream, QUERN_GPU(StreamCaptureModeThreadLocal)));
    for (int set = 0; set < sets; ++set) call(set);
    check_gpu(QUERN_GPU(StreamEndCapture)(stream, &captured));
    check_gpu(QUERN_GPU(GraphInstantiateWithFlags)(&graph, captured, 0));
    check_gpu(QUERN_GPU(GraphDestroy)(captured));
    check_gpu(QUERN_GPU(GraphUpload)(graph, stream));
    check_gpu(QUERN_GPU(EventCreate)(&start));
    check_gpu(QUERN_GPU(EventCreate)(&stop));
    seconds();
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

  int batch;
  QUERN_GPU(Stream_t) stream = detail::stream_of(Space());
  QUERN_GPU(GraphExec_t) graph = nullptr;
  QUERN_GPU(Event_t) start = nullptr;
  QUERN_GPU(Event_t) stop = nullptr;
};

#else

struct Timer::Replay {
  Replay(int ring_sets, Call timed) : sets(ring_sets), call(std::move(timed)) {}

  double seconds() {
    set = (set + 1) % sets;
    const Kokkos::Timer clock;
    call(set);
    Space().fence();
    return clock.seconds();
  }

  int batch = 1;
  int set = 0;
  int sets;
  Call call;
};

#endif

Timer::Timer(int sets, const Call& call) {
  call(0);
  Space().fence();
  replay_ = std::make_unique<Replay>(sets, call);
}

Timer::~Timer() = default;

int Timer::batch() const { return replay_->batch; }

double Timer::seconds() const { return replay_->seconds(); }

}  // namespace quern::bench
