// How a team's producer hands stages of scratch to its consumers. The first warpgroup produces, and
// the others consume.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/cuda/memory.hpp"
#include "backends/cuda/subgroup.hpp"

namespace quern::detail::hopper {

using cuda::shared_address;

inline constexpr int warp_size = 32;
inline constexpr int warpgroup_size = 128;
inline constexpr int warpgroup_warps = warpgroup_size / warp_size;

/// What follows from it takes no register until then.
__device__ __forceinline__ int lane_afresh() {
  return cuda::Subgroup::afresh(static_cast<int>(threadIdx.x)) & (warp_size - 1);
}

/// An mbarrier. A phase ends when all its arrivals, and all the bytes that they announced, are in.
class Barrier {
 public:
  __device__ __forceinline__ void initialise(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals)
                 : "memory");
  }

  __device__ __forceinline__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }

  /// At the same barrier of any team of the cluster.
  __device__ __forceinline__ void arrive_in(int team) {
    asm volatile(
        "{ .reg .b32 theirs;"
        "mapa.shared::cluster.u32 theirs, %0, %1;"
        "mbarrier.arrive.shared::cluster.b64 _, [theirs]; }" ::"r"(address()),
        "r"(team)
        : "memory");
  }

  __device__ __forceinline__ void arrive_and_expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }

  /// Until the latest phase of that parity has ended. At first an odd one has.
  __device__ __forceinline__ void wait(unsigned parity) {
    asm volatile(
        "{ .reg .pred ended;"
        "again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;"
        "@!ended bra again; }" ::"r"(address()),
        "r"(parity)
        : "memory");
  }

  __device__ __forceinline__ unsigned address() const { return shared_address(&state_); }

 private:
  std::uint64_t state_;
};

/// A place in a ring, which the producer and each consumer keep for themselves.
template <int Stages>
struct Cursor {
  /// Returns the place before.
  __device__ __forceinline__ Cursor advance() {
    const Cursor before = *this;
    if (++stage == Stages) *this = {0, lap ^ 1};
    return before;
  }

  int stage = 0;
  unsigned lap = 0;  ///< its parity
};

/// The barriers of a ring of stages.
template <int Stages>
struct Ring {
  __device__ __forceinline__ void initialise(int consuming_warps, int producers = 1) {
    for (Barrier& barrier : full) barrier.initialise(producers);
    for (Barrier& barrier : empty) barrier.initialise(consuming_warps);
  }

  /// The same for one stage, so that threads can share the work.
  __device__ __forceinline__ void initialise_stage(int stage, int consuming_warps) {
    full[stage].initialise(1);
    empty[stage].initialise(consuming_warps);
  }

  /// Waits until the consumers have left the stage, and returns the barrier that announces it.
  __device__ __forceinline__ Barrier& claim(Cursor<Stages> place) {
    empty[place.stage].wait(place.lap ^ 1);
    return full[place.stage];
  }

  __device__ __forceinline__ void await(Cursor<Stages> place) { full[place.stage].wait(place.lap); }

  /// Every consuming warp says when it has left a stage.
  __device__ __forceinline__ void leave(Cursor<Stages> place, int lane) {
    if (lane == 0) empty[place.stage].arrive();
  }

  Barrier full[Stages];
  Barrier empty[Stages];
};

/// Shows the barriers that one thread has initialised to all the others, and to the copy engine.
__device__ __forceinline__ void publish_barriers(bool to_cluster = false) {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  if (to_cluster)
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
  __syncthreads();
}

/// Shows what this thread has stored in scratch to wgmma and the copy engine.
__device__ __forceinline__ void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// All threads of a warpgroup change their number of registers together.

template <int Registers>
__device__ __forceinline__ void give_registers_down_to() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
__device__ __forceinline__ void take_registers_up_to() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

/// The shuffle tells the compiler that all lanes agree.
__device__ __forceinline__ int warp_of(int thread) {
  return __shfl_sync(~0U, thread / warp_size, 0);
}

/// Runs `produce()` in the first warp, or `produce(warp)` in all the first warpgroup, and
/// `consume(warp)` in the others, whose warps count from 0. Unless one is alone on its
/// multiprocessor, they get most of the first one's registers: all but the least that it can have,
/// if it is `Frugal`.
template <int Consumers, int ResidentTeams, bool Frugal = false, class Produce, class Consume>
__device__ __forceinline__ void take_roles(int thread, const Produce& produce,
                                           const Consume& consume) {
  constexpr bool trades = Consumers * ResidentTeams > 1;
  constexpr int at_launch = 512 / ((1 + Consumers) * ResidentTeams) / 8 * 8;
  constexpr int few = Frugal ? 24 : Consumers * ResidentTeams == 2 ? 40 : 32;
  constexpr int many = (at_launch + (at_launch - few) / Consumers) / 8 * 8;
  const int warp = warp_of(thread);
  if (warp < warpgroup_warps) {
    if constexpr (trades) give_registers_down_to<few>();
    if constexpr (std::is_invocable_v<Produce, int>) {
      produce(warp);
    } else {
      if (warp == 0) produce();
    }
  } else {
    if constexpr (trades) take_registers_up_to<many>();
    consume(warp - warpgroup_warps);
  }
}

/// Lets the consumers start their products one after the other, so that one's softmax runs during
/// the others' products.
template <int Consumers>
class PingPong {
 public:
  __device__ __forceinline__ explicit PingPong(int consumer) : own_(consumer + 1) {
    if (Consumers > 1 && own_ == Consumers) pass();
  }

  __device__ __forceinline__ void wait() const {
    if (Consumers == 1) return;
    asm volatile("bar.sync %0, %1;" ::"r"(own_), "n"(2 * warpgroup_size) : "memory");
  }

  __device__ __forceinline__ void pass() const {
    if (Consumers == 1) return;
    asm volatile("bar.arrive %0, %1;" ::"r"(own_ % Consumers + 1), "n"(2 * warpgroup_size)
                 : "memory");
  }

 private:
  int own_;  ///< a hardware barrier; the team's is 0
};

}  // namespace quern::detail::hopper
