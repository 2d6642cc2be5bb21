#pragma once

namespace quern::detail {

/// Where `q`, `k`, `v` and `out` have their heads and their tokens, counted from the last as -1.
struct HeadOrder {
  int heads;
  int tokens;
};

inline constexpr HeadOrder batched{.heads = -3, .tokens = -2};
inline constexpr HeadOrder packed{.heads = -2, .tokens = -3};
inline constexpr int batch_axis = -4;

}  // namespace quern::detail
