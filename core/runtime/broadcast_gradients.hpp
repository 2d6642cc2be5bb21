// The gradient of a broadcast input is a sum of terms, one for each of its uses. A backward kernel
// only ever writes terms. Where they need summing it writes them to the workspace, a slab at a
// time, and the library's reductions add them up in a fixed order.
#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "core/runtime/schedule.hpp"
#include "core/runtime/staging.hpp"

namespace quern::detail {

void set_to_zero(const Executor& executor, const Gradient& tensor);

/// Sums `terms` over the dimensions along which `gradient` broadcasts to them.
void sum_to(const Executor& executor, const TensorRef& terms, const MutableTensorRef& gradient);

/// A gradient that may be wanted, and the extents of its terms.
class Terms {
 public:
  /// Any in the workspace lie in the memory order of `like`.
  Terms(const Gradient& gradient, const Dims& extents, const TensorRef& like)
      : gradient_(gradient), extents_(extents), like_(like) {}

  bool are_summed() const { return gradient_ && gradient_->size() != count_of(extents_); }

  /// Of the workspace: for each slab, and for the total over several.
  Index bytes_in(const Slab& slab) const;
  Index bytes_of_total(const Slab& slab) const;

  void start(const Executor& executor, const Slab& slab, Staging& staging);
  /// Where a slab's terms go. In the workspace they have the type in which the data is computed.
  Gradient place_in(const Slab& slab, Staging& staging) const;
  void add(const Executor& executor, const Slab& slab, Staging& staging,
           const Gradient& terms) const;
  void finish(const Executor& executor) const;

 private:
  ElementType real_type() const { return real_type_of(like_.type()); }

  Gradient gradient_;
  Dims extents_;
  TensorRef like_;
  Gradient total_;
};

/// Calls `produce(slab, places, staging)` for slabs of `grid`, to write each gradient's terms in
/// its place. It may take `own_bytes(slab)` from the staging.
template <std::size_t Count, class OwnBytes, class Produce>
void sum_terms(const Executor& executor, const Dims& grid, std::array<Terms, Count> all,
               const OwnBytes& own_bytes, const Produce& produce) {
  const auto bytes_in = [&](const Slab& slab) {
    Index bytes = own_bytes(slab);
    for (const Terms& terms : all) bytes += terms.bytes_in(slab);
    return bytes;
  };
  Slab slab(grid, [&](const Slab& some) { return bytes_in(some) <= workspace_limit() / 2; });
  Index bytes = bytes_in(slab);
  for (const Terms& terms : all) bytes += terms.bytes_of_total(slab);
  Staging staging(executor, bytes);
  for (Terms& terms : all) terms.start(executor, slab, staging);
  const Index kept = staging.used();
  do {
    staging.rewind(kept);
    std::array<Gradient, Count> places;
    for (std::size_t i = 0; i < Count; ++i) places[i] = all[i].place_in(slab, staging);
    produce(slab, places, staging);
    for (std::size_t i = 0; i < Count; ++i) all[i].add(executor, slab, staging, places[i]);
  } while (slab.next());
  for (const Terms& terms : all) terms.finish(executor);
}

/// The same with `produce(slab, places)`.
template <std::size_t Count, class Produce>
void sum_terms(const Executor& executor, const Dims& grid, const std::array<Terms, Count>& all,
               const Produce& produce) {
  sum_terms(
      executor, grid, all, [](const Slab& /*slab*/) { return Index{0}; },
      [&](const Slab& slab, const auto& places, Staging& /*staging*/) { produce(slab, places); });
}

/// The same for one gradient, which is wanted.
template <class Produce>
void sum_terms(const Executor& executor, const Dims& grid, const Terms& terms,
               const Produce& produce) {
  sum_terms(executor, grid, std::array{terms},
            [&](const Slab& slab, const auto& places) { produce(slab, *places[0]); });
}

/// `extents` with 1 in the dimensions that a slab must hold whole, counted from the last as -1.
template <class... Whole>
Dims grid_of(Dims extents, Whole... whole) {
  ((extents[extents.size() + whole] = 1), ...);
  return extents;
}

}  // namespace quern::detail
