#include "backends/enqueue_on.hpp"
#include "core/ops/norm/schedules.hpp"

namespace quern::detail {

template void enqueue_on(const QUERN_SPACE&, const NormProblem&);

}  // namespace quern::detail
