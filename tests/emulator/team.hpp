// One team of a GPU, or one cluster of teams, as fibers on the calling thread.
//
// A subgroup runs alone until all its lanes are at a barrier, and a lane runs alone until it needs
// the others. Their order is drawn anew after each barrier, from QUERN_EMULATOR_SEED. No hardware
// lets them drift further apart, so a missing barrier shows as a wrong result.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

namespace quern::emulator {

/// Runs `body(thread)` for each thread. Throws `std::logic_error` if they disagree on what to do
/// together, or if one of them calls `fail`.
void run_team(int threads, int subgroup_width, const std::function<void(int)>& body);

/// The same for `teams` teams, with threads numbered through. A team runs alone until it waits for
/// the cluster, and `ended(team)` is called as soon as it has ended.
void run_cluster(int teams, int threads, int subgroup_width, const std::function<void(int)>& body,
                 const std::function<void(int)>& ended);

// The rest is for the body.

void barrier();
void cluster_barrier();

/// Which team of its cluster is running.
int running_team();

[[noreturn]] void fail(const char* reason);

/// Reads and writes the arguments of a subgroup's lanes.
using Collective = void (*)(std::span<void* const> lanes);

/// Waits until every lane of the subgroup is here, and `collective` has run once for them all.
void join(Collective collective, void* arguments);

/// Copies to scratch as late and as harmfully as asynchronous hardware may: the target is spoilt at
/// once, and gets its `bytes` and then zeros only when the thread waits for it.
void start_copy(void* target, const void* source, std::size_t bytes, std::size_t target_bytes);
void commit_copies();
void await_copies(int pending_batches);

}  // namespace quern::emulator
