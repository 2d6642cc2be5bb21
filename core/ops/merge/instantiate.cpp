#include "backends/enqueue_on.hpp"
#include "core/ops/merge/schedules.hpp"

namespace quern::detail {

template void enqueue_on(const QUERN_SPACE&, const LabelledMerge&);

}  // namespace quern::detail
