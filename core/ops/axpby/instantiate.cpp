#include "backends/enqueue_on.hpp"
#include "core/ops/axpby/schedules.hpp"

namespace quern::detail {

template void enqueue_on(const QUERN_SPACE&, const AxpbyProblem&);

}  // namespace quern::detail
