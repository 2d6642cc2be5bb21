#include "core/ops/attention/offsets.hpp"

#include "core/ops/attention/kernels/offset_check.hpp"
#include "core/runtime/checks.hpp"
#include "core/runtime/dispatch.hpp"

namespace quern::detail {

void check_offsets(std::string_view operation, const char* name, const Integers& offsets,
                   Index sequences, Index tokens) {
  for (Index i = 0; i <= sequences; ++i) {
    if (is_good_offset(offsets, i, tokens)) continue;
    Checks(operation).fail(name, "[", i, "] = ", offsets[i], " must be from ",
                           i == 0 ? 0 : offsets[i - 1], " to ", tokens,
                           ", as offsets never decrease and stay within the tokens");
  }
}

void check_offsets(const AttentionProblem& problem, std::string_view operation) {
  check_offsets(operation, "q_offsets", problem.q_offsets, problem.sequences, problem.q.first.rows);
  check_offsets(operation, "kv_offsets", problem.kv_offsets, problem.sequences,
                problem.k.first.rows);
}

void clear_uncovered_on_host(const AttentionProblem& problem) {
  with_type(problem.type, [&]<class T>() { clear_uncovered<T>(problem); });
}

}  // namespace quern::detail
