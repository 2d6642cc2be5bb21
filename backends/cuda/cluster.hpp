// Thread-block clusters, from Hopper on; for older GPUs the launcher offers none. A mailbox is an
// mbarrier that counts the bytes of asynchronous stores. Unlike a cluster barrier, that needs no
// fence on global memory, and a team may end as soon as it is done.
#pragma once

#include <cstring>

#include "backends/cuda/memory.hpp"
#include "backends/portable/cluster.hpp"

namespace quern::detail::cuda {

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900

struct Cluster {
  static constexpr bool has_clusters = true;

  __device__ __forceinline__ static void open(Mailbox& mailbox, int bytes, int thread) {
    if (thread == 0) {
      asm volatile(
          "mbarrier.init.shared::cta.b64 [%0], 1;"
          "fence.mbarrier_init.release.cluster;" ::"r"(shared_address(&mailbox))
          : "memory");
    }
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
    // Bytes may come before this, but the phase cannot end without its one arrival.
    if (thread == 0) {
      asm volatile(
          "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(&mailbox)),
          "r"(bytes)
          : "memory");
    }
  }

  template <class Value>
  __device__ __forceinline__ static void send(Mailbox& mailbox, int team, Value* own,
                                              const Value& value) {
    unsigned words[sizeof(Value) / 4];
    memcpy(words, &value, sizeof value);
    unsigned target = address_in(team, own);
    if constexpr (sizeof(Value) == 16 && alignof(Value) == 16) {
      asm volatile(
          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, "
          "%4}, [%5];" ::"r"(target),
          "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]),
          "r"(address_in(team, &mailbox))
          : "memory");
    } else {
      QUERN_UNROLL
      for (const unsigned word : words) {
        asm volatile(
            "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(
                target),
            "r"(word), "r"(address_in(team, &mailbox))
            : "memory");
        target += sizeof word;
      }
    }
  }

  __device__ __forceinline__ static void receive(Mailbox& mailbox) {
    while (!is_full(mailbox)) {
    }
  }

 private:
  /// Waits a while if it is not.
  __device__ __forceinline__ static bool is_full(Mailbox& mailbox) {
    unsigned full;
    asm volatile(
        "{ .reg .pred p;"
        "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%1], 0;"
        "selp.u32 %0, 1, 0, p; }"
        : "=r"(full)
        : "r"(shared_address(&mailbox))
        : "memory");
    return full != 0;
  }

  __device__ __forceinline__ static unsigned address_in(int team, const void* own) {
    unsigned address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;"
        : "=r"(address)
        : "r"(shared_address(own)), "r"(team));
    return address;
  }
};

#else

struct Cluster : portable::Cluster {};

#endif

}  // namespace quern::detail::cuda
