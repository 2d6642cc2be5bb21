#include "tests/cases/axpby.hpp"

#include <cmath>

#include "tests/harness/case.hpp"
#include "tests/harness/draws.hpp"
#include "tests/harness/solving.hpp"

namespace quern::test {

Problem axpby_problem(ElementType type, double alpha, const Values& x, double beta,
                      const Values& y) {
  Problem problem =
      solved({"axpby",
              in_words("alpha ", alpha, ", beta ", beta),
              {{"x", type, x}},
              {{"y", type, y}},
              [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
                detail::axpby(executor, alpha, in[0], beta, out[0]);
              },
              [=](const Inputs& in, const Outputs& out) {
                detail::reference_axpby(alpha, in[0], beta, out[0]);
              }});
  const double error = sum_error(type, 0);
  problem.output().slack = magnitudes(problem.output().before);
  detail::reference_axpby(error * std::abs(alpha), magnitudes(problem.inputs[0].values).ref(),
                          error * std::abs(beta), problem.output().slack.mutable_ref());
  return problem;
}

namespace {

Problem axpby_sample(const Sample& sample, bool /*has_options*/) {
  const Values x = uniform({2, 67, 141});
  return axpby_problem(sample.type, 0.3, x, 2, uniform(x.extents));
}

Problem any_axpby(std::string_view /*operation*/, ElementType type) {
  const Values y = any_values(any_shape(0), specials);
  const bool is_in_place = once_in(8);
  const Values x =
      is_in_place ? y : any_values(once_in(3) ? any_part_of(y.extents) : y.extents, specials);
  const double alpha = any_of({0.0, 1.0, -0.7});
  const Problem problem = axpby_problem(type, alpha, x, any_of({0.0, 1.0, 1.3}), y);
  return is_in_place ? in_place(problem) : problem;
}

const Entry axpby({.name = "axpby",
                   .schedules = {"packed", "scalar"},
                   .problem = axpby_sample,
                   .draw = any_axpby});

}  // namespace
}  // namespace quern::test
