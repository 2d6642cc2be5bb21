#include "tests/cases/merge.hpp"

#include <cmath>
#include <utility>

#include "core/runtime/canonical.hpp"
#include "tests/harness/case.hpp"
#include "tests/harness/draws.hpp"
#include "tests/harness/solving.hpp"

namespace quern::test {
namespace {

/// A weight `exp(-d)` has the relative error `d` times epsilon, but counts for only `exp(-d)` of
/// the largest. So the size of the log-sum-exps earns no slack.
void set_slack(Problem& problem) {
  const ElementType type = problem.output().type;
  const Values& outs = problem.inputs[0].values;
  const Limits arithmetic = arithmetic_of(type);
  const double error = 2 * sum_error(type, outs.extents[0]);

  Problem of_magnitudes = problem;
  of_magnitudes.inputs[0].values = magnitudes(outs);
  const Values largest =
      folded(outs, 0, [](double most, double value) { return std::fmax(most, magnitude(value)); });
  problem.output().slack = combined(
      reference_outputs(of_magnitudes)[0], {problem.output().exact.extents, largest.elements},
      [&](double bound, double most) { return error * bound + arithmetic.epsilon * most; });
  if (problem.outputs.size() == 1) return;
  Output& lse = problem.outputs[1];
  lse.slack = mapped(lse.exact,
                     [&](double exact) { return error + arithmetic.epsilon * magnitude(exact); });
}

}  // namespace

Problem merge_problem(ElementType type, const Values& outs, const Values& lses,
                      const MergeSetup& setup) {
  const Dims extents(std::ranges::subrange(outs.extents.begin() + 1, outs.extents.end()));
  Problem problem;
  problem.operation = "merge_attention";
  problem.options = "no scalar options";
  problem.inputs = {{"partial_outs", type_of(type, setup.wide_parts), outs},
                    {"partial_lses", arithmetic_type(type), lses}};
  add_output(problem, "out", type, extents);
  const Slot lse =
      add_output(problem, "lse", arithmetic_type(type),
                 setup.lse ? std::optional(detail::without_last(extents)) : std::nullopt);
  problem.call = [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
    detail::merge_attention(executor, in[0], in[1], out[0], {.lse = pick(out, lse)});
  };
  problem.reference = [=](const Inputs& in, const Outputs& out) {
    detail::reference_merge_attention(in[0], in[1], out[0], {.lse = pick(out, lse)});
  };
  problem = solved(std::move(problem));
  set_slack(problem);
  return problem;
}

Problem random_merge(ElementType type, const Dims& outs, const MergeSetup& setup) {
  const Values parts = uniform(outs);
  return merge_problem(type, parts, uniform(detail::without_last(outs), 4), setup);
}

namespace {

Problem merge_sample(const Sample& sample, bool has_options) {
  return random_merge(sample.type, {19, 2, 7, 13}, {.lse = has_options});
}

Problem any_merge(std::string_view /*operation*/, ElementType type) {
  const Index parts = any_extent(70);
  const Index dim = any_length(300);
  const Dims rows =
      joined({parts}, any_extents(random_integer(0, 3), 1 + most_elements() / dim / (parts + 1)));
  const Values outs = any_values(joined(rows, {dim}));
  const Values lses = any_values(rows, specials);
  return merge_problem(type, outs, lses, {.lse = once_in(2), .wide_parts = once_in(2)});
}

const Entry merge(
    {.name = "merge_attention", .schedules = {"rows"}, .problem = merge_sample, .draw = any_merge});

}  // namespace
}  // namespace quern::test
