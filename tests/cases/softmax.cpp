#include <cmath>
#include <functional>
#include <utility>

#include "tests/cases/rows.hpp"
#include "tests/harness/draws.hpp"
#include "tests/harness/solving.hpp"

namespace quern::test {
namespace {

/// The error of each element of a softmax's logarithm that comes from rounding `scale * x + bias`:
/// its own score's, and every other's in proportion to its weight in the sum.
Values score_errors(const Problem& problem, const SoftmaxSetup& setup, const Values& weights) {
  const Input& x = problem.inputs[0];
  if (setup.scale == 1 && !setup.bias) return filled(x.values.extents, 0);
  const double error = 2 * arithmetic_of(x.type).epsilon;
  const Values own = combined(x.values, input_or(problem, "bias", 0), [&](double a, double b) {
    return error * magnitude(setup.scale * a) + error * magnitude(b);
  });
  const Values weighted = combined(own, weights, std::multiplies<>());
  return combined(own, folded(weighted, setup.dim, std::plus<>()), std::plus<>());
}

/// An exponent's error grows with its distance from the row's maximum, at most `-log(weight)`.
/// Exponentials may flush to zero where they would be subnormal.
Values softmax_slack(const Problem& problem, const SoftmaxSetup& setup) {
  const Input& x = problem.inputs[0];
  const Values& exact = problem.output().exact;
  const Limits arithmetic = arithmetic_of(x.type);
  const double error = 2 * sum_error(x.type, x.values.ref().extent(setup.dim));
  if (problem.operation == "log_softmax") {
    const Values weights = mapped(exact, [](double y) { return std::exp(y); });
    return combined(exact, score_errors(problem, setup, weights), [&](double y, double scores) {
      return error + scores + 2 * arithmetic.epsilon * magnitude(y);
    });
  }
  if (setup.dropout.p == 0) {
    return combined(exact, score_errors(problem, setup, exact), [&](double y, double scores) {
      if (y == 0) return 0.0;
      return y * (error + scores - 2 * arithmetic.epsilon * std::log(y)) +
             arithmetic.smallest_normal;
    });
  }
  SoftmaxSetup undropped = setup;
  undropped.dropout = {};
  const Problem plain = softmax_problem(x.type, x.values, undropped);
  return combined(exact, plain.output().slack, [&](double y, double slack) {
    return y == 0 ? 0 : slack / (1 - setup.dropout.p) + arithmetic.epsilon * y;
  });
}

Problem any_softmax(std::string_view operation, ElementType type) {
  const Values x = any_values(any_shape(1), specials);
  const int rank = x.extents.size();
  SoftmaxSetup setup{.dim = static_cast<int>(once_in(2) ? -1 : random_integer(-rank, rank - 1)),
                     .scale = any_of({1.0, 1.0, 0.125, 9.0})};
  if (once_in(2)) {
    if (once_in(4)) setup.scale = any_of({0.0, -2.0});
    setup.bias = perhaps(2, [&] { return any_values(any_part_of(x.extents), {-infinity}); });
    setup.mask = perhaps(2, [&] { return random_mask(any_part_of(x.extents)); });
    if (operation == "softmax" && once_in(3)) setup.dropout = any_dropout();
    setup.wide_bias = once_in(2);
    setup.wide_output = once_in(3);
  }
  const Problem problem = softmax_problem(operation, type, x, setup);
  return !setup.wide_output && once_in(5) ? in_place(problem) : problem;
}

const Entry softmax(row_case("softmax", any_softmax));
const Entry log_softmax(row_case("log_softmax", any_softmax));

}  // namespace

Problem softmax_problem(std::string_view operation, ElementType type, const Values& x,
                        const SoftmaxSetup& setup) {
  const DropoutSetup& dropout = setup.dropout;
  std::optional<Values> offset_values;
  if (dropout.offset) offset_values = filled({1}, *dropout.offset);

  Problem problem;
  problem.operation = operation;
  problem.options = in_words("dim ", setup.dim, ", scale ", setup.scale, ", dropout ", dropout.p);
  add_input(problem, "x", type, x);
  const Slot bias = add_input(problem, "bias", type_of(type, setup.wide_bias), setup.bias);
  const Slot mask = add_input(problem, "mask", ElementType::boolean, setup.mask);
  const Slot offset = add_input(problem, "dropout.offset", dropout.offset_type, offset_values);
  add_output(problem, "y", type_of(type, setup.wide_output), x.extents);

  const auto options = [=, dim = setup.dim, scale = setup.scale](const Inputs& in) {
    return SoftmaxOptions{
        dim, scale, pick(in, bias), pick(in, mask), {dropout.p, dropout.seed, pick(in, offset)}};
  };
  problem.scalars = SoftmaxOptions{setup.dim, setup.scale, {}, {}, {dropout.p, dropout.seed}};
  const bool logarithm = operation == "log_softmax";
  problem.call = [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
    (logarithm ? detail::log_softmax : detail::softmax)(executor, in[0], out[0], options(in));
  };
  problem.reference = [=](const Inputs& in, const Outputs& out) {
    (logarithm ? detail::reference_log_softmax : detail::reference_softmax)(in[0], out[0],
                                                                            options(in));
  };
  problem = solved(std::move(problem));
  problem.output().slack = softmax_slack(problem, setup);
  return problem;
}

}  // namespace quern::test
