#include <cstdint>

#include "core/ops/matmul/description.hpp"
#include "core/ops/matmul/problem.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

/// An epilogue has one set of strides, so the preactivation takes a product of its own. `c` follows
/// from that, unless it would then be rounded twice.
void enqueue_apart(const Executor& executor, const MatmulProblem& problem, const Matmul& call) {
  const auto& [a, b, c, options] = call;
  const MutableTensorRef& kept = *options.preactivation;
  MatmulOptions linear = options;
  linear.activation = Activation::none;
  if (options.beta != 0) copy(executor, c, kept);
  detail::enqueue(executor, matmul_problem(a, b, kept, linear));
  if (size_of(c.type()) == 2 && options.activation != Activation::none)
    return detail::enqueue(executor, problem);
  activate(executor, kept, c, options.activation);
}

}  // namespace

void Matmul::enqueue(const Executor& executor) const {
  MatmulProblem problem = matmul_problem(a, b, c, options);
  if (const auto& kept = options.preactivation) {
    if (!lie_alike(*kept, c)) return enqueue_apart(executor, problem, *this);
    const auto address = [](void* data) { return reinterpret_cast<std::intptr_t>(data); };
    problem.preactivation = (address(kept->data()) - address(c.data())) / size_of(c.type());
  }
  detail::enqueue(executor, problem);
}

void matmul(const Executor& executor, const TensorRef& a, const TensorRef& b,
            const MutableTensorRef& c, const MatmulOptions& options) {
  run(executor, Matmul{a, b, c, options});
}

Descriptions describe_matmul() { return describe<Matmul>(); }

}  // namespace quern::detail
