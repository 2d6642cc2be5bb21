#pragma once

#include "core/base/layout.hpp"
#include "core/runtime/schedule.hpp"

namespace quern::detail {

/// The first and the last of some parts.
struct PartRange {
  int first;
  int last;
};

/// Packed sequences may leave out their first and last tokens, whose rows are then not written.
struct CoveredTokens {
  /// Rows are numbered by their tokens first.
  QUERN_INLINE bool has(Index row) const {
    return !offsets || (row % tokens >= offsets[0] && row % tokens < offsets[sequences]);
  }

  Integers offsets = {};
  Index sequences = 0;
  Index tokens = 0;
};

/// Each row of the output is the mean of its parts, weighted by `sum * exp(lse)`. The statistics
/// are in the type in which the output is computed.
struct MergeProblem {
  ElementType type;
  ElementType partial_type;  ///< that, or the statistics'
  Matrix<const void> outs;   ///< of the first row: a row for each part
  const void* lses;
  Index lse_stride;  ///< from part to part
  void* out;
  Index out_stride;  ///< along a row
  void* lse;         ///< or null
  IndexMap<4> rows;  ///< of `outs`, `lses`, `lse` and `out`

  // Split attention keeps the sums apart, which a huge maximum would absorb, and each group of rows
  // may have its own parts.
  const void* sums = nullptr;         ///< laid out as `lses`; without them each is 1
  const PartRange* ranges = nullptr;  ///< with them, `outs` only has a typical number of rows
  Index rows_of_range = 1;
  CoveredTokens covered = {};
  double scale = 1;                        ///< a factor that `lses` still lack
  Label label{"merge_attention", "rows"};  ///< split attention merges under its own name
};

}  // namespace quern::detail
