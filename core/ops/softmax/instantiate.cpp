#include "backends/enqueue_on.hpp"
#include "core/ops/softmax/schedules.hpp"

namespace quern::detail {

template void enqueue_on(const QUERN_SPACE&, const SoftmaxProblem&);

}  // namespace quern::detail
