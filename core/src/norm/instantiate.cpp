#include "core/src/enqueue_on.hpp"
#include "core/src/norm/schedules.hpp"

namespace quern::detail {

template void enqueue_on(const QUERN_SPACE&, const NormProblem&);

}  // namespace quern::detail
