// The launches of a matrix product: its copies, its products and the sum of its parts, in slabs if
// those would outgrow the workspace.
#pragma once

#include <quern/detail/entry_points.hpp>

#include "core/ops/matmul/choice.hpp"
#include "core/runtime/schedule.hpp"

namespace quern::detail {

class Allocator;

/// A back end's kernels for one type of data, on one instance.
class MatmulKernels {
 public:
  virtual void multiply(const Label& label, const MatmulChoice& choice,
                        const MatmulProblem& problem) const = 0;

  /// Finishes `problem` from the output of `partial`, which is that problem in parts.
  virtual void add_parts(const Label& label, const MatmulProblem& problem,
                         const MatmulProblem& partial) const = 0;

 protected:
  ~MatmulKernels() = default;
};

void launch_matmul(const Executor& executor, const Allocator& allocator, const MatmulOffer& offer,
                   const MatmulKernels& kernels, const MatmulProblem& problem);

}  // namespace quern::detail
