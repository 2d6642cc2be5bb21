// The primitives for AMD GPUs. backends/portable states what each must do.
#pragma once

#include "backends/hip/atom.hpp"
#include "backends/hip/instructions.hpp"
#include "backends/hip/launch.hpp"
#include "backends/hip/math.hpp"
#include "backends/hip/memory.hpp"
#include "backends/hip/subgroup.hpp"
#include "backends/hip/tuning.hpp"
#include "backends/portable/cluster.hpp"

namespace quern::detail::hip {

struct Backend : Subgroup, portable::Cluster, Math, Transfers, MatrixInstructions, Launcher {
  template <class T, AtomKind>
  using Atom = hip::Atom<Backend, T>;

  template <class T>
  using Tuning = hip::Tuning<T, subgroup_width>;
};

}  // namespace quern::detail::hip
