#include "bench/sweep/rows.hpp"
#include "core/ops/norm/formula.hpp"

namespace quern::bench {

Candidates norm_candidates(const Tensors& t, bool centred) {
  return with_swept_type(t[0].type(), [&]<class T>() {
    const auto describe = [centred](const Tensors& set) {
      NormOptions options{.weight = set[1]};
      if (centred) options.bias = set[2];
      return detail::norm_rows(set.front(), set.back(), options, centred);
    };
    return RowCandidates<T, detail::NormProblem>(t, describe).all();
  });
}

}  // namespace quern::bench
