#include "bench/sweep/rows.hpp"
#include "core/ops/norm/formula.hpp"
#include "core/ops/norm/operation.hpp"

namespace quern::bench {

Candidates norm_candidates(const Tensors& t, bool centred) {
  return with_swept_type(t[0].type(), [&]<class T>() {
    const auto describe = [centred](const Tensors& set) {
      NormOptions options{.weight = set[1]};
      if (centred) options.bias = set[2];
      return detail::norm_rows(set.front(), set.back(), options, centred);
    };
    using Tiles = typename Backend::Tuning<T>::Norm;
    return RowCandidates<T, detail::NormFormula, Tiles>(t, describe).all();
  });
}

}  // namespace quern::bench
