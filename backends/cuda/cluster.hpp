// Thread-block clusters, from Hopper on. For older GPUs the launcher offers none, so these are never
// reached.
#pragma once

namespace quern::detail::cuda {

struct Cluster {
  static constexpr bool has_clusters = true;

  __device__ __forceinline__ static void cluster_barrier() {
#if __CUDA_ARCH__ >= 900
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#endif
  }

  __device__ __forceinline__ static void leave_cluster() {
#if __CUDA_ARCH__ >= 900
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
#endif
  }

  template <class T>
  __device__ __forceinline__ static T* in_cluster(T* own, [[maybe_unused]] int team) {
#if __CUDA_ARCH__ >= 900
    asm("mapa.u64 %0, %0, %1;" : "+l"(own) : "r"(team));
#endif
    return own;
  }
};

}  // namespace quern::detail::cuda
