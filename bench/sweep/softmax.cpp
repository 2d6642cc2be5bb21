#include "bench/sweep/rows.hpp"
#include "core/ops/softmax/formula.hpp"

namespace quern::bench {

Candidates softmax_candidates(const Tensors& t) {
  return with_swept_type(t[0].type(), [&]<class T>() {
    const auto describe = [](const Tensors& set) {
      return detail::softmax_rows(set[0], set[1], {}, false);
    };
    return RowCandidates<T, detail::SoftmaxProblem>(t, describe).all();
  });
}

}  // namespace quern::bench
