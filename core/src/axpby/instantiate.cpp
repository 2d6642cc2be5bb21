#include "core/src/axpby/schedules.hpp"
#include "core/src/enqueue_on.hpp"

namespace quern::detail {

template void enqueue_on(const QUERN_SPACE&, const AxpbyProblem&);

}  // namespace quern::detail
