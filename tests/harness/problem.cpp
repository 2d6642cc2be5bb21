#include "tests/harness/problem.hpp"

#include <cmath>
#include <stdexcept>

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

Problem transpose_problem(ElementType type, const Values& x) {
  return solved(
      {"transpose",
       "no options",
       {{"x", type, x}},
       {{"y", type, poisoned(detail::transposed(x.ref()).extents())}},
       [](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
         detail::transpose(executor, in[0], out[0]);
       },
       [](const Inputs& in, const Outputs& out) { detail::reference_transpose(in[0], out[0]); }});
}

Problem permute_problem(ElementType type, const Values& x, const Dims& order) {
  Dims extents;
  for (const Index dim : order) extents.push_back(x.ref().extent(static_cast<int>(dim)));
  return solved({"permute",
                 "order " + text_of(order),
                 {{"x", type, x}},
                 {{"y", type, poisoned(extents)}},
                 [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
                   detail::permute(executor, in[0], out[0], order);
                 },
                 [=](const Inputs& in, const Outputs& out) {
                   detail::reference_permute(in[0], out[0], order);
                 }});
}

Problem in_place(Problem problem, std::string_view output, std::string_view input) {
  Output& target = problem.outputs[position_of(output, problem.outputs).value()];
  target.before = problem.inputs[position_of(input, problem.inputs).value()].values;
  target.same_as = input;
  return problem;
}

Problem with_answer(Problem problem, const std::vector<double>& answer, double precision) {
  if (answer.size() != problem.output().exact.elements.size()) {
    throw std::logic_error("the answer must have one number for each element of the output");
  }
  problem.output().exact.elements = answer;
  for (double& slack : problem.output().slack.elements) slack += precision;
  return problem;
}

}  // namespace quern::test
