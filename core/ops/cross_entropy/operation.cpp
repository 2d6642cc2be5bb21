#include "core/ops/cross_entropy/description.hpp"
#include "core/ops/cross_entropy/formula.hpp"
#include "core/patterns/rows/canonical.hpp"
#include "core/runtime/enqueue.hpp"
#include "core/runtime/indices.hpp"

namespace quern::detail {

void CrossEntropy::enqueue(const Executor& executor) const {
  const IndexRange range{name, {"targets", targets}, logits.extent(-1), options.ignore_index};
  const TensorRef chosen = with_unit_dimension(targets, 0);
  const TensorRef results = expanded(with_unit_dimension(losses, 0), logits.extents());
  detail::enqueue(
      executor,
      CrossEntropyProblem{
          {rows_of<2, 1>(name, {&logits, &chosen, &results}, -1)}, options.ignore_index, &range});
}

void cross_entropy(const Executor& executor, const TensorRef& logits, const TensorRef& targets,
                   const MutableTensorRef& losses, const CrossEntropyOptions& options) {
  run(executor, CrossEntropy{logits, targets, losses, options});
}

Descriptions describe_cross_entropy() { return describe<CrossEntropy>(); }

}  // namespace quern::detail
