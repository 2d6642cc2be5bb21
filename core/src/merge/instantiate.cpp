#include "core/src/enqueue_on.hpp"
#include "core/src/merge/schedules.hpp"

namespace quern::detail {

template void enqueue_on(const QUERN_SPACE&, const LabelledMerge&);

}  // namespace quern::detail
