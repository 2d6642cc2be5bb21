#include "core/src/enqueue_on.hpp"
#include "core/src/transpose/schedules.hpp"

namespace quern::detail {

template void enqueue_on(const QUERN_SPACE&, const TransposeProblem&);

}  // namespace quern::detail
