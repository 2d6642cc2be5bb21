#include "backends/enqueue_on.hpp"
#include "core/ops/matmul/schedules.hpp"

namespace quern::detail {

template void enqueue_on(const QUERN_SPACE&, const MatmulProblem&);

}  // namespace quern::detail
