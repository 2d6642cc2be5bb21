// The primitives for NVIDIA GPUs from Ampere on. backends/portable states what each must do.
#pragma once

#include "backends/cuda/atom.hpp"
#include "backends/cuda/cluster.hpp"
#include "backends/cuda/instructions.hpp"
#include "backends/cuda/launch.hpp"
#include "backends/cuda/math.hpp"
#include "backends/cuda/memory.hpp"
#include "backends/cuda/subgroup.hpp"
#include "backends/cuda/tuning.hpp"

namespace quern::detail::cuda {

struct Backend : Subgroup, Cluster, Math, Transfers, MatrixInstructions, Launcher {
  template <class T, AtomKind Kind>
  using Atom = cuda::Atom<Backend, T, Kind>;

  template <class T>
  using Tuning = cuda::Tuning<T>;
};

}  // namespace quern::detail::cuda
