// Problems of the reductions and the cross-entropy.
#pragma once

#include <array>
#include <string_view>

#include "tests/harness/problem.hpp"

namespace quern::test {

inline constexpr std::array<std::string_view, 4> reductions = {"sum", "mean", "max", "argmax"};
inline constexpr std::array<std::string_view, 4> fold_schedules = {"online", "split", "strided",
                                                                   "strided_split"};

struct ReduceSetup {
  int dim = -1;
  bool keeps_dim = false;
  bool wide_output = false;  ///< float beside 16-bit data, or for `argmax` 64 bits in place of 32
};

/// `operation` is one of `reductions`.
Problem reduce_problem(std::string_view operation, ElementType type, const Values& x,
                       const ReduceSetup& setup = {});

Problem cross_entropy_problem(ElementType type, const Values& logits, const Values& targets,
                              Index ignored = -100, ElementType target_type = ElementType::int64);

}  // namespace quern::test
