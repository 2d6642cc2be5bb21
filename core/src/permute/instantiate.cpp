#include "core/src/enqueue_on.hpp"
#include "core/src/permute/schedules.hpp"

namespace quern::detail {

template void enqueue_on(const QUERN_SPACE&, const PermuteProblem&);

}  // namespace quern::detail
