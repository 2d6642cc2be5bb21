// Split-K within one launch. The teams of a cluster are layers of one tile, each with a share of
// the depth. Each warp's sums then go straight to the scratch of the one layer that finishes those
// rows, which adds them in a fixed order.
#pragma once

#include "backends/cuda/backend.hpp"
#include "backends/cuda/hopper/matmul/plan.hpp"
#include "backends/cuda/hopper/primitives/pipeline.hpp"
#include "core/base/mailbox.hpp"

namespace quern::detail::hopper {

/// A team's place among the layers, which is its rank in the cluster.
struct Layer {
  /// Its share of so many steps of the depth begins here.
  __device__ __forceinline__ int first_of(int steps) const {
    return count == 1 ? 0 : steps * own / count;
  }
  __device__ __forceinline__ int share_of(int steps) const {
    return count == 1 ? steps : steps * (own + 1) / count - first_of(steps);
  }

  int own;
  int count;
};

/// It may lie in a union with the operands.
template <class Sum, int Warps>
class LayerSums {
  using Backend = cuda::Backend;
  using Four = Pack<float, 4>;
  using Share = Four[Sum::lane_cols / 2][warp_size];

 public:
  /// All consumers of the cluster must call it, once they are done with their operands. Returns
  /// whether this warp has the total.
  __device__ __forceinline__ bool add_up(Sum& sum, const Layer& layer, Mailbox& mailbox, int warp,
                                         int lane) {
    const int others = layer.count - 1;
    const int finisher = warp % layer.count;
    Share* const shares = shares_ + warp / layer.count * others;
    Backend::open(mailbox, others * int{sizeof(Share)}, lane);
    if (layer.own != finisher) {
      Share& share = shares[layer.own - (layer.own > finisher ? 1 : 0)];
      QUERN_UNROLL
      for (int j = 0; j < Sum::lane_cols; j += 2) {
        Backend::send(mailbox, finisher, &share[j / 2][lane],
                      Four::generate([&](int n) { return sum(n / 2, j + n % 2); }));
      }
      return false;
    }
    Backend::receive(mailbox);
    QUERN_UNROLL_BY(1)
    for (int other = 0; other < others; ++other) {
      QUERN_UNROLL
      for (int j = 0; j < Sum::lane_cols; j += 2) {
        const Four terms = shares[other][j / 2][lane];
        QUERN_UNROLL
        for (int n = 0; n < 4; ++n) sum(n / 2, j + n % 2) += terms[n];
      }
    }
    return true;
  }

 private:
  static constexpr int most_shares() {
    Index most = 0;
    for (int count = 2; count <= most_layers; ++count)
      most = max(most, divide_up(Warps, count) * (count - 1));
    return static_cast<int>(most);
  }

  Share shares_[most_shares()];
};

}  // namespace quern::detail::hopper
