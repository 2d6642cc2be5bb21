// A call with its arguments' values and its right answer, apart from any layout or schedule.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <quern/detail/entry_points.hpp>

#include "tests/harness/values.hpp"

namespace quern::test {

using Inputs = std::vector<TensorRef>;

struct Problem {
  std::string operation;
  std::string options;  ///< in words, for failure messages
  ElementType type;
  std::vector<Values> inputs;  ///< rounded to `type`
  Values output;               ///< before the call: NaN, unless the call reads it
  std::function<void(const detail::Executor&, const Inputs&, const MutableTensorRef&)> call;
  std::function<void(const Inputs&, const MutableTensorRef&)> reference;

  Values exact = {};      ///< what the reference gives in double
  Values slack = {};      ///< the error allowed to each element before it is rounded to `type`
  bool in_place = false;  ///< the output is the first input
};

Problem axpby_problem(ElementType type, double alpha, const Values& x, double beta,
                      const Values& y);
Problem softmax_problem(ElementType type, const Values& x, const SoftmaxOptions& options = {});
Problem transpose_problem(ElementType type, const Values& x);
Problem matmul_problem(ElementType type, const Values& a, const Values& b, const Values& c,
                       const MatmulOptions& options = {});
Problem attention_problem(ElementType type, const Values& q, const Values& k, const Values& v,
                          const AttentionOptions& options = {});

/// An output that must be written without being read.
inline Values poisoned(const Dims& extents) { return filled(extents, not_a_number); }

Problem in_place(Problem problem);

/// Replaces the reference's answer by one that is known to within `precision`.
Problem with_answer(Problem problem, const std::vector<double>& answer, double precision = 0);

}  // namespace quern::test
