#include "tests/cases/rope.hpp"

#include <cmath>
#include <utility>

#include "tests/harness/case.hpp"
#include "tests/harness/draws.hpp"
#include "tests/harness/solving.hpp"

namespace quern::test {

namespace {

/// Relative to the length of its pair, an element has the errors of a sine and of an angle in
/// double. No frequency is above 1. What does not turn is exact.
Values rope_slack(const Problem& problem, const RopeSetup& setup) {
  const Values& x = problem.inputs[0].values;
  const Index dim = x.ref().extent(-1);
  const Index pairs = setup.frequencies ? setup.frequencies->size() : dim / 2;
  Values positions = magnitudes(problem.inputs[1].values);
  positions.extents.push_back(1);
  Values slack = expanded(positions, x.extents);
  const double rounding = 4 * arithmetic_of(problem.output().type).epsilon;
  for (Index i = 0; i < x.size(); ++i) {
    const Index col = i % dim;
    const Index partner = setup.interleaved ? col ^ 1 : col < pairs ? col + pairs : col - pairs;
    double& own = slack.elements[i];
    own = col >= 2 * pairs
              ? 0
              : (rounding + own * 0x1p-49) *
                    std::hypot(magnitude(x.elements[i]), magnitude(x.elements[i - col + partner]));
  }
  return slack;
}

}  // namespace

Problem rope_problem(ElementType type, const Values& x, const Values& positions,
                     const RopeSetup& setup) {
  Problem problem;
  problem.operation = "rope";
  problem.options = in_words("base ", setup.base, ", interleaved ", setup.interleaved);
  problem.inputs = {{"x", type, x}, {"positions", setup.position_type, positions}};
  const Slot frequencies =
      add_input(problem, "frequencies", setup.frequency_type, setup.frequencies);
  add_output(problem, "y", type, x.extents);
  const auto options = [=, base = setup.base, interleaved = setup.interleaved](const Inputs& in) {
    return RopeOptions{base, interleaved, pick(in, frequencies)};
  };
  problem.scalars = RopeOptions{setup.base, setup.interleaved};
  problem.call = [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
    detail::rope(executor, in[0], in[1], out[0], options(in));
  };
  problem.reference = [=](const Inputs& in, const Outputs& out) {
    detail::reference_rope(in[0], in[1], out[0], options(in));
  };
  problem = solved(std::move(problem));
  problem.output().slack = rope_slack(problem, setup);
  return problem;
}

namespace {

Problem rope_sample(const Sample& sample, bool has_options) {
  RopeSetup setup{.interleaved = sample.schedule == "neighbours"};
  if (has_options) setup.frequencies = uniform({24});
  return rope_problem(sample.type, uniform({37, 6, setup.interleaved ? 80 : 70}),
                      random_indices({37, 1}, 200'000), setup);
}

Problem any_rope(std::string_view /*operation*/, ElementType type) {
  const Index pairs = any_extent(300);
  const Dims leading = any_extents(random_integer(0, once_in(4) ? max_rank - 1 : 3),
                                   most_elements() / (2 * pairs + 1));
  RopeSetup setup{.base = any_of({1.0, 10000.0, 5e5}),
                  .interleaved = once_in(2),
                  .frequency_type = any_of({ElementType::float32, ElementType::float64}),
                  .position_type = any_integer_type()};
  setup.frequencies = perhaps(3, [&] { return uniform({pairs}); });
  const Index rest = setup.frequencies && once_in(2) ? any_length(40) : 0;
  const Values x = any_values(joined(leading, {2 * pairs + rest}), {not_a_number, 0});
  const Dims part = any_part_of(leading);
  const Values positions = mapped(random_indices(part, any_of({200, 2'000'000})),
                                  [](double position) { return position - 20; });
  const Problem problem = rope_problem(type, x, positions, setup);
  return once_in(4) ? in_place(problem) : problem;
}

const Entry rope({.name = "rope",
                  .schedules = {"partners", "neighbours"},
                  .problem = rope_sample,
                  .draw = any_rope,
                  .draws = 2});

}  // namespace

}  // namespace quern::test
