#include "tests/cases/rows.hpp"

#include <cmath>
#include <functional>
#include <utility>
#include <vector>

#include "tests/harness/solving.hpp"

namespace quern::test {
namespace {

/// An input's values, broadcast to the extents of `x`. An absent one is all `neutral`.
Values input_or(const Problem& problem, std::string_view name, double neutral) {
  const Dims& extents = problem.inputs[0].values.extents;
  const Slot slot = position_of(name, problem.inputs);
  return slot ? expanded(problem.inputs[*slot].values, extents) : filled(extents, neutral);
}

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

std::optional<Dims> extents_of(Statistic statistic, const Dims& x) {
  if (statistic == Statistic::none) return std::nullopt;
  Dims extents(std::ranges::subrange(x.begin(), x.end() - 1));
  if (statistic == Statistic::column) extents.push_back(1);
  return extents;
}

/// The mean may be off by a few roundings of itself, and by the error of a sum of the deviations
/// from it. That error, in units of the deviation, is all that a large mean may cost the variance.
void set_norm_slack(Problem& problem, double eps) {
  const Input& x = problem.inputs[0];
  const double epsilon = arithmetic_of(x.type).epsilon;
  const Index length = x.values.ref().extent(-1);
  const double error = sum_error(x.type, length);
  const auto row_means = [&](const Values& values) {
    return mapped(folded(values, -1, std::plus<>()), [&](double sum) { return sum / length; });
  };

  const Values s = combined(x.values, input_or(problem, "residual", 0), std::plus<>());
  const bool centred = problem.operation == "layer_norm";
  const Values mean = mapped(row_means(s), [&](double m) { return centred ? m : 0; });
  const Values deviation = combined(s, mean, std::minus<>());
  const Values variance = row_means(mapped(deviation, [](double d) { return d * d; }));
  const Values rstd = mapped(variance, [&](double v) { return 1 / std::sqrt(v + eps); });

  const Values mean_error = combined(mean, variance, [&](double m, double v) {
    return centred ? 2 * epsilon * std::abs(m) + error * std::sqrt(v) : 0;
  });
  const Values shift = combined(mean_error, rstd, std::multiplies<>());
  const Values normal_error = combined(
      combined(deviation, rstd, std::multiplies<>()), shift,
      [&](double z, double moved) { return moved + std::abs(z) * (error + moved + 2 * epsilon); });
  const Values weighted =
      combined(normal_error, input_or(problem, "weight", 1), std::multiplies<>());

  const auto allow = [&](std::string_view name, const Values& slack) {
    const Slot slot = position_of(name, problem.outputs);
    if (slot) problem.outputs[*slot].slack.elements = magnitudes(slack).elements;
  };
  allow("y", combined(weighted, input_or(problem, "bias", 0), [&](double slack, double bias) {
          return std::abs(slack) + epsilon * std::abs(bias);
        }));
  allow("sum", mapped(s, [&](double value) { return value * epsilon / 2; }));
  allow("mean", mean_error);
  allow("rstd", combined(rstd, shift, [&](double r, double moved) { return r * (error + moved); }));
}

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

Problem norm_problem(std::string_view operation, ElementType type, const Values& x,
                     const NormSetup& setup) {
  const bool centred = operation == "layer_norm";
  const ElementType real = arithmetic_type(type);

  Problem problem;
  problem.operation = operation;
  problem.options = in_words("eps ", setup.eps);
  add_input(problem, "x", type, x);
  const Slot weight = add_input(problem, "weight", type_of(type, setup.wide_weight), setup.weight);
  const Slot bias = add_input(problem, "bias", type_of(type, setup.wide_bias), setup.bias);
  const Slot residual = add_input(problem, "residual", type, setup.residual);
  add_output(problem, "y", type, x.extents);
  const Slot sum = setup.sum ? add_output(problem, "sum", type, x.extents) : Slot();
  const Slot mean =
      centred ? add_output(problem, "mean", real, extents_of(setup.mean, x.extents)) : Slot();
  const Slot rstd = add_output(problem, "rstd", real, extents_of(setup.rstd, x.extents));

  const auto options = [=, eps = setup.eps](const Inputs& in, const Outputs& out) {
    return NormOptions{pick(in, weight), pick(in, bias), eps, pick(in, residual), pick(out, sum),
                       pick(out, mean),  pick(out, rstd)};
  };
  problem.call = [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
    (centred ? detail::layer_norm : detail::rms_norm)(executor, in[0], out[0], options(in, out));
  };
  problem.reference = [=](const Inputs& in, const Outputs& out) {
    (centred ? detail::reference_layer_norm : detail::reference_rms_norm)(in[0], out[0],
                                                                          options(in, out));
  };
  problem = solved(std::move(problem));
  set_norm_slack(problem, setup.eps);
  return problem;
}

Problem row_problem(std::string_view operation, ElementType type, const Values& x, Extras extras) {
  const Dims row{x.ref().extent(-1)};
  if (is_softmax(operation)) {
    SoftmaxSetup setup;
    if (extras != Extras::none) setup.scale = 0.7;
    if (extras == Extras::general) {
      setup.bias = uniform(row);
      setup.mask = random_mask(x.extents);
      if (operation == "softmax") setup.dropout = {.p = 0.25, .seed = 7};
    }
    return softmax_problem(operation, type, x, setup);
  }
  if (extras == Extras::none) return norm_problem(operation, type, x);
  return norm_problem(operation, type, x,
                      {.weight = uniform(extras == Extras::common ? row : x.extents, 2),
                       .bias = uniform(row),
                       .residual = uniform(x.extents),
                       .sum = true,
                       .mean = Statistic::flat,
                       .rstd = Statistic::column,
                       .wide_bias = extras == Extras::general});
}

}  // namespace quern::test
