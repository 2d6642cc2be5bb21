#include "bench/sweep/rows.hpp"
#include "core/ops/softmax/formula.hpp"
#include "core/ops/softmax/operation.hpp"

namespace quern::bench {

Candidates softmax_candidates(const Tensors& t) {
  return with_swept_type(t[0].type(), [&]<class T>() {
    const auto describe = [](const Tensors& set) {
      return detail::softmax_rows(set[0], set[1], {}, false);
    };
    using Tiles = typename Backend::Tuning<T>::Softmax;
    return RowCandidates<T, detail::SoftmaxFormula, Tiles>(t, describe).all();
  });
}

}  // namespace quern::bench
