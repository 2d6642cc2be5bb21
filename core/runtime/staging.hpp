// Tensors in the workspace, and the slabs in which a composed operation keeps them small.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>

#include <quern/detail/entry_points.hpp>

#include "core/base/numbers.hpp"
#include "core/runtime/schedule.hpp"
#include "core/runtime/workspace.hpp"

namespace quern::detail {

/// Of extents that have passed their checks.
Index count_of(const Dims& extents);

class Staging {
 public:
  /// What a tensor takes.
  static Index bytes_for(ElementType type, const Dims& extents);

  Staging(const Executor& executor, Index bytes);

  /// The next tensor. It is dense, in the memory order of `like`, which broadcasts to it.
  MutableTensorRef take(ElementType type, const Dims& extents, const TensorRef& like);

  /// The next tensor, as a copy of `tensor`.
  MutableTensorRef converted(ElementType type, const TensorRef& tensor);

  Index used() const { return used_; }
  /// Gives back what was taken since `used()` returned that.
  void rewind(Index used) { used_ = used; }

 private:
  const Executor& executor_;
  std::optional<Workspace> workspace_;
  Index used_ = 0;
};

/// A box within a grid. Tensors align with the grid at the right, and in each dimension have one
/// element for all its cells, or the same number for each.
class Slab {
 public:
  /// All of every tensor.
  Slab() = default;

  /// The first of the largest that `fits`, or else a single cell.
  template <class Fits>
  Slab(const Dims& grid, const Fits& fits) : grid_(grid), first_(grid), cells_(grid) {
    for (int dim = 0; dim < grid.size(); ++dim) first_[dim] = 0;
    while (count_of(cells_) > 1 && !fits(*this)) {
      Index& longest = cells_[int(std::ranges::max_element(cells_) - cells_.begin())];
      longest = divide_up(longest, 2);
    }
  }

  bool is_whole() const { return cells_ == grid_; }
  /// Of the dimension `dim`, counted from the last as -1.
  Index first(int dim) const { return first_[first_.size() + dim]; }

  /// Moves on, unless it is the last.
  bool next();

  Dims of(Dims extents) const;
  /// From the first element of `tensor` to that of its part.
  Index offset_in(const TensorRef& tensor) const;

  template <class Void>
  BasicTensorRef<Void> of(const BasicTensorRef<Void>& tensor) const {
    using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
    const Index bytes = tensor.size() == 0 ? 0 : offset_in(tensor) * size_of(tensor.type());
    return {static_cast<Byte*>(tensor.data()) + bytes, tensor.type(), tensor.memory(),
            of(tensor.extents()), tensor.strides()};
  }

  template <class Ref>
  std::optional<Ref> of(const std::optional<Ref>& tensor) const {
    return tensor ? std::optional(of(*tensor)) : std::nullopt;
  }

  /// This slab, but with all of the dimension `dim`, counted from the last as -1.
  Slab whole_in(int dim) const;

  TensorRef batches_of(const TensorRef& matrices) const {
    return whole_in(-1).whole_in(-2).of(matrices);
  }

 private:
  Dims grid_;
  Dims first_;
  Dims cells_;
};

/// Calls `use(slab, staging)` for slabs of `grid`, each with `bytes_in(slab)` of the workspace.
/// They leave half of its limit to the operations that `use` calls.
template <class BytesIn, class Use>
void for_each_staged_slab(const Executor& executor, const Dims& grid, const BytesIn& bytes_in,
                          const Use& use) {
  Slab slab(grid, [&](const Slab& some) { return bytes_in(some) <= workspace_limit() / 2; });
  Staging staging(executor, bytes_in(slab));
  do {
    staging.rewind(0);
    use(slab, staging);
  } while (slab.next());
}

}  // namespace quern::detail
