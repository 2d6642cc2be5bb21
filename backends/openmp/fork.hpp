// A forked process has only the thread that forked it, but inherits the state of them all: the
// locks that the others held, and an OpenMP team whose members are gone.
#pragma once

#include "backends/openmp/work.hpp"

namespace quern::detail::openmp {

/// Makes each child from now on start with Kokkos' host instances unlocked.
bool watch_forks() noexcept;
inline const bool watches_forks = watch_forks();

/// Calls `region`, which opens a parallel region, on a thread that has no dead team to wait for:
/// the caller, unless that has survived a fork.
void with_live_team(Callback<> region);

}  // namespace quern::detail::openmp
