#include "backends/enqueue_on.hpp"
#include "core/ops/permute/schedules.hpp"

namespace quern::detail {

template void enqueue_on(const QUERN_SPACE&, const PermuteProblem&);

}  // namespace quern::detail
