#pragma once

namespace quern {

/// Waits for all queued work, and frees the memory that the library keeps for each instance. Graphs
/// captured before this must not be replayed. `Kokkos::finalize` frees that memory too.
void release_workspace();

}  // namespace quern
