#include "tests/harness/problem.hpp"

#include <stdexcept>

namespace quern::test {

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
