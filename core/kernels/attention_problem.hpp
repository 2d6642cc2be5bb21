#pragma once

#include "core/kernels/layout.hpp"

namespace quern::detail {

/// A `[batch, heads, length, dim]` tensor.
template <class Void>
struct Heads {
  template <class Element>
  QUERN_INLINE Matrix<Element> at(Index batch, Index head) const {
    return first.template as<Element>(batch * batch_stride + head * head_stride);
  }

  Matrix<Void> first;
  Index batch_stride;
  Index head_stride;
};

/// Each query sees the keys before some limit, which never falls from one query to the next.
struct Visibility {
  QUERN_INLINE Index keys_seen_by(Index query) const {
    return min(max(seen_by_first + query, 0), keys);
  }

  Index keys;
  Index seen_by_first;  ///< before it is brought into `[0, keys]`
};

struct AttentionProblem {
  ElementType type;
  Heads<const void> q;
  Heads<const void> k;
  Heads<const void> v;
  Heads<void> out;
  Index batches;
  Index heads;
  Index heads_per_key_head;
  Visibility visibility;
  double scale;
};

}  // namespace quern::detail
