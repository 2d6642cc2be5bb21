#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "bench/contest.hpp"
#include "bench/space.hpp"

namespace quern::bench {

/// So many sets of random tensors for a contest that calls which take them in turn find nothing in
/// the cache.
class Ring {
 public:
  explicit Ring(const Contest& contest);

  const std::vector<Tensors>& sets() const { return sets_; }

  /// Whether `call` agrees with the reference on the contest's sample. Outputs that are not to be
  /// read are poisoned first. Only the sample goes to the host.
  bool is_right(const Contest& contest, const Call& call) const;

 private:
  struct HostCopies;
  using Bytes = Kokkos::View<std::byte*, Space>;

  std::vector<Index> starts_;  ///< of each tensor within a set, and then the set's size
  Bytes bytes_;
  std::vector<Tensors> sets_;
  mutable std::shared_ptr<const HostCopies> expected_;
};

}  // namespace quern::bench
