#include "tests/cases/matmul.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tests/harness/solving.hpp"

namespace quern::test {
namespace {

/// Relative to the sum of the magnitudes of an element's terms. A smooth activation is `x` times a
/// gate from 0 to 1: its slope is below 1.13, and the gate may be off by a few roundings of 1.
double relative_error(ElementType type, Index depth, const MatmulSetup& setup) {
  const double error = sum_error(type, depth) + factor_error(type, setup.precision);
  const bool smooth = setup.activation != Activation::none && setup.activation != Activation::relu;
  return smooth ? 1.13 * error + 4 * arithmetic_of(type).epsilon : error;
}

/// A row's norm times a column's bounds the sum of their products' magnitudes.
Values matmul_slack(const Problem& problem, const MatmulSetup& setup) {
  const Values& a = problem.inputs[0].values;
  const Values& b = problem.inputs[1].values;
  const double error = relative_error(problem.inputs[0].type, a.ref().extent(-1), setup);
  const Values bias = setup.bias ? problem.inputs[2].values : filled(Dims(), 0);
  Values slack = magnitudes(problem.output().before);
  detail::reference_matmul(
      norms(a, -1).ref(), norms(b, std::max(b.extents.size() - 2, 0)).ref(), slack.mutable_ref(),
      {.alpha = error * std::abs(setup.alpha),
       .beta = error * std::abs(setup.beta),
       .bias = mapped(bias, [&](double term) { return error * magnitude(term); }).ref()});
  return slack;
}

}  // namespace

Problem matmul_problem(ElementType type, const Values& a, const Values& b, const Values& c,
                       const MatmulSetup& setup) {
  Problem problem;
  problem.operation = "matmul";
  problem.options = in_words("alpha ", setup.alpha, ", beta ", setup.beta, ", activation ",
                             static_cast<int>(setup.activation), ", precision ",
                             static_cast<int>(setup.precision));
  problem.inputs = {{"a", type, a}, {"b", type, b}};
  const Slot bias = add_input(problem, "bias", type_of(type, setup.wide_bias), setup.bias);
  problem.outputs = {{"c", type_of(type, setup.wide_output), c}};
  problem.reads_operands = setup.alpha != 0 && a.size() > 0;
  problem.exceeds_warpgroups =
      !problem.reads_operands || std::max(a.extents.size(), b.extents.size()) > 4;

  const MatmulOptions scalars{.alpha = setup.alpha,
                              .beta = setup.beta,
                              .activation = setup.activation,
                              .precision = setup.precision};
  const auto options = [=](const Inputs& in) {
    MatmulOptions all = scalars;
    all.bias = pick(in, bias);
    return all;
  };
  problem.call = [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
    detail::matmul(executor, in[0], in[1], out[0], options(in));
  };
  problem.reference = [=](const Inputs& in, const Outputs& out) {
    detail::reference_matmul(in[0], in[1], out[0], options(in));
  };
  problem = solved(std::move(problem));
  problem.output().slack = matmul_slack(problem, setup);
  return problem;
}

}  // namespace quern::test
