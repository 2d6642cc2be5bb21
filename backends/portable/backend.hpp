// The primitives in plain Kokkos. The files of this folder state what each primitive must do; a
// back end has the same files, and replaces what its hardware does better.
#pragma once

#include "backends/portable/atom.hpp"
#include "backends/portable/cluster.hpp"
#include "backends/portable/launch.hpp"
#include "backends/portable/math.hpp"
#include "backends/portable/memory.hpp"
#include "backends/portable/subgroup.hpp"
#include "backends/portable/tuning.hpp"

namespace quern::detail::portable {

struct Primitives : Subgroup, Cluster, Math, Transfers {
  /// Eight 16-byte registers of sums, which every 64-bit processor has room for.
  template <class T, AtomKind>
  using Atom = FmaAtom<Primitives, T, 1, 4, 32 / sizeof(RealOf<T>), 32 / sizeof(RealOf<T>)>;

  template <class T>
  using Tuning = portable::Tuning<T>;
};

template <class Space>
struct Backend : Primitives, Launcher<Space> {};

}  // namespace quern::detail::portable
