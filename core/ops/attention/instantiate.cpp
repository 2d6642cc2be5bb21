#include "backends/enqueue_on.hpp"
#include "core/ops/attention/schedules.hpp"

namespace quern::detail {

template void enqueue_on(const QUERN_SPACE&, const AttentionProblem&);

}  // namespace quern::detail
