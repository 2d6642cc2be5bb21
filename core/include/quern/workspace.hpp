#pragma once

namespace quern {

/// Frees the memory that the library keeps for each instance, after waiting for the work that uses
/// it. A captured graph keeps its own. `Kokkos::finalize` frees both.
void release_workspace();

}  // namespace quern
