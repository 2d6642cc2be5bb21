#include "core/src/attention/schedules.hpp"
#include "core/src/enqueue_on.hpp"

namespace quern::detail {

template void enqueue_on(const QUERN_SPACE&, const AttentionProblem&);

}  // namespace quern::detail
