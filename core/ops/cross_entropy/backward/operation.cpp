#include "core/ops/cross_entropy/backward/formula.hpp"
#include "core/ops/cross_entropy/description.hpp"
#include "core/patterns/rows/canonical.hpp"
#include "core/runtime/enqueue.hpp"
#include "core/runtime/indices.hpp"

namespace quern::detail {
namespace {

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): `run` takes the derived type
struct CrossEntropyBackward : CrossEntropy {
  static constexpr const char* name = "cross_entropy_backward";

  Arguments arguments() {
    return {{"logits", &logits, Holds::data, Use::in_place},
            {"targets", &targets, Holds::integers},
            like_result("grad_losses", &grad_losses, Holds::statistics),
            {"ignore_index", &options.ignore_index},
            like_input("grad_logits", &gradients.logits, "logits", Holds::data, Use::in_place)};
  }

  void enqueue(const Executor& executor) const {
    const IndexRange range{name, {"targets", targets}, logits.extent(-1), options.ignore_index};
    const TensorRef chosen = with_unit_dimension(targets, 0);
    const TensorRef upstream = with_unit_dimension(grad_losses, 0);
    const TensorRef results = *gradients.logits;
    detail::enqueue(executor, CrossEntropyBackwardProblem{
                                  rows_of<3, 1>(name, {&logits, &chosen, &upstream, &results}, -1),
                                  options.ignore_index, &range});
  }

  TensorRef grad_losses = unset();
  CrossEntropyGradients gradients = {};
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace

void cross_entropy_backward(const Executor& executor, const TensorRef& grad_losses,
                            const TensorRef& logits, const TensorRef& targets,
                            const CrossEntropyGradients& gradients,
                            const CrossEntropyOptions& options) {
  run(executor, CrossEntropyBackward{{logits, targets, unset(), options}, grad_losses, gradients});
}

Descriptions describe_cross_entropy_backward() { return describe<CrossEntropyBackward>(); }

}  // namespace quern::detail
