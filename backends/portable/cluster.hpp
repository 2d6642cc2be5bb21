// A cluster is some teams of consecutive ranks that run at the same time, and can read each other's
// scratch. A kernel asks for its size in its shape. Here every team is alone.
#pragma once

#include "backends/portable/compiler.hpp"

namespace quern::detail::portable {

struct Cluster {
  static constexpr bool has_clusters = false;

  /// As a team's barrier, over all the teams.
  QUERN_INLINE static void cluster_barrier() {}

  /// Every thread calls this last, so that no team ends while another may read its scratch.
  QUERN_INLINE static void leave_cluster() {}

  /// The place in the scratch of the cluster's given team that `own` is in this team's.
  template <class T>
  QUERN_INLINE static T* in_cluster(T* own, int /*team*/) {
    return own;
  }
};

}  // namespace quern::detail::portable
