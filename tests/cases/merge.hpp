// Problems of merge_attention. Their tensors are the partial outs and lses, out, and lse if any.
#pragma once

#include "tests/harness/problem.hpp"

namespace quern::test {

/// `wide` parts are float beside a 16-bit output.
struct MergeSetup {
  bool lse = false;
  bool wide_parts = false;
};

Problem merge_problem(ElementType type, const Values& outs, const Values& lses,
                      const MergeSetup& setup = {});

/// `outs` are the extents of the partial outputs, whose weights differ widely.
Problem random_merge(ElementType type, const Dims& outs, const MergeSetup& setup = {});

}  // namespace quern::test
