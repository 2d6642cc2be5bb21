#include "tests/cases/matmul.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tests/harness/case.hpp"
#include "tests/harness/draws.hpp"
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
  const Slot kept = add_output(problem, "preactivation", problem.output().type,
                               setup.preactivation ? std::optional(c.extents) : std::nullopt);
  problem.reads_operands = setup.alpha != 0 && a.size() > 0;
  problem.exceeds_shallow = problem.reads_operands && a.ref().extent(-1) > 64;
  problem.exceeds_warpgroups =
      !problem.reads_operands || std::max(a.extents.size(), b.extents.size()) > 4;

  const MatmulOptions scalars{.alpha = setup.alpha,
                              .beta = setup.beta,
                              .activation = setup.activation,
                              .precision = setup.precision};
  const auto options = [=](const Inputs& in, const Outputs& out) {
    MatmulOptions all = scalars;
    all.bias = pick(in, bias);
    all.preactivation = pick(out, kept);
    return all;
  };
  problem.scalars = scalars;
  problem.call = [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
    detail::matmul(executor, in[0], in[1], out[0], options(in, out));
  };
  problem.reference = [=](const Inputs& in, const Outputs& out) {
    detail::reference_matmul(in[0], in[1], out[0], options(in, out));
  };
  problem = solved(std::move(problem));
  const Values slack = matmul_slack(problem, setup);
  for (Output& output : problem.outputs) output.slack = slack;
  if (setup.activation >= Activation::sigmoid) {
    problem.output().slack = combined(slack, problem.output().exact, [&](double carried, double y) {
      return carried + 8 * arithmetic_of(type).epsilon * magnitude(y);
    });
  }
  return problem;
}

namespace {

Problem matmul_sample(const Sample& sample, bool has_options) {
  MatmulSetup setup{.alpha = 0.3, .beta = 2};
  if (has_options) setup = {.bias = uniform({19}), .activation = Activation::gelu};
  const Index depth = sample.schedule == "shallow" ? 41 : 141;
  return random_matmul(sample.type, {2, 67, depth}, {2, depth, 19}, {2, 67, 19}, setup);
}

Problem any_matmul(std::string_view /*operation*/, ElementType type) {
  const Dims batches = any_extents(once_in(2) ? 0 : random_integer(1, 3), 40);
  Dims sizes;
  do {
    sizes = {any_extent(600), any_extent(600), any_extent(2200)};
  } while (count_of(batches) * count_of(sizes) > most_products() ||
           count_of(batches) * (sizes[0] + sizes[1]) * (sizes[2] + 100) > most_products() / 5);
  const bool a_has_all = once_in(2);
  Dims a_extents = joined(a_has_all ? batches : any_part_of(batches), {sizes[0], sizes[2]});
  Dims b_extents = joined(a_has_all ? any_part_of(batches) : batches, {sizes[2], sizes[1]});
  Dims c = joined(batches, {sizes[0], sizes[1]});
  if (once_in(8)) {  // the other operand is a vector
    (a_has_all ? b_extents : a_extents) = Dims{sizes[2]};
    c = joined(batches, {sizes[a_has_all ? 0 : 1]});
  }
  const Values a = any_values(a_extents, specials);
  const Values b = any_values(b_extents, specials);
  MatmulSetup setup{.precision = once_in(4) ? Precision::tf32 : Precision::full,
                    .wide_output = once_in(5)};
  if (once_in(2)) {
    setup.alpha = any_of({1.0, -0.7, 0.0});
    setup.beta = any_of({0.0, 1.0, 1.3});
    setup.bias = perhaps(2, [&] { return any_values(any_part_of(c)); });
    setup.activation = any_activation();
    setup.preactivation = once_in(3);
    setup.wide_bias = once_in(2);
  }
  return matmul_problem(type, a, b, setup.beta == 0 ? poisoned(c) : any_values(c), setup);
}

const Entry matmul({.name = "matmul",
                    .schedules = list_of(matmul_schedules),
                    .problem = matmul_sample,
                    .draw = any_matmul,
                    .draws = 4});

}  // namespace
}  // namespace quern::test
