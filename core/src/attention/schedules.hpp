#pragma once

#include "core/kernels/attention.hpp"
#include "core/src/dispatch.hpp"
#include "core/src/launch.hpp"

namespace quern::detail {

template <class Backend, class T, class Space>
void schedule(const Space& exec, const AttentionProblem& problem) {
  using Tuning = typename Backend::template Tuning<T>;
  const Index dim = max(problem.k.first.cols, problem.v.first.cols);
  const auto holds_dim = [&](AttentionTile tile) { return dim <= tile.dim; };
  with_first_fit(Tuning::attention, holds_dim, [&]<std::size_t Entry>() {
    constexpr AttentionTile tile = Tuning::attention[Entry];
    constexpr bool sliced = Entry + 1 == Tuning::attention.size();
    launch<Backend>(exec, {"attention", "tiles"},
                    TiledAttention<Backend, T, tile, sliced>(problem));
  });
}

}  // namespace quern::detail
