#include "core/src/enqueue_on.hpp"
#include "core/src/matmul/schedules.hpp"

namespace quern::detail {

template void enqueue_on(const QUERN_SPACE&, const MatmulProblem&);

}  // namespace quern::detail
