#include <cmath>
#include <functional>
#include <utility>

#include "tests/cases/rows.hpp"
#include "tests/harness/draws.hpp"
#include "tests/harness/solving.hpp"

namespace quern::test {
namespace {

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
  const auto spread_in = [&](double unit) {
    const Values squares = mapped(deviation, [&](double d) { return d / unit * (d / unit); });
    return mapped(row_means(squares), [&](double variance) { return std::sqrt(variance) * unit; });
  };
  const Values spread = combined(spread_in(1), spread_in(0x1p600), [](double plain, double scaled) {
    return std::isinf(plain) ? scaled : plain;
  });
  const Values rstd = mapped(spread, [&](double d) { return 1 / std::hypot(d, std::sqrt(eps)); });

  const Values mean_error = combined(mean, spread, [&](double m, double d) {
    return centred ? 2 * epsilon * std::abs(m) + error * d : 0;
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

Problem any_norm(std::string_view operation, ElementType type) {
  const auto statistic = [] {
    return any_of({Statistic::none, Statistic::flat, Statistic::column});
  };
  // A row with an infinity may have that or NaN as its mean.
  const Statistic mean = statistic();
  const Dims shape = any_shape(1);
  const Values x =
      mean == Statistic::none ? any_values(shape, specials) : any_values(shape, {not_a_number, 0});
  const auto factors = [&] {
    return any_values(once_in(4) ? any_part_of(x.extents) : Dims{x.ref().extent(-1)});
  };
  NormSetup setup{.weight = perhaps(2, factors),
                  .bias = perhaps(2, factors),
                  .eps = any_of({1e-5, 0.5}),
                  .residual = perhaps(3, [&] { return any_values(x.extents); }),
                  .mean = mean,
                  .rstd = statistic(),
                  .wide_weight = once_in(4),
                  .wide_bias = once_in(4)};
  setup.sum = setup.residual && once_in(2);
  Problem problem = norm_problem(operation, type, x, setup);
  if (once_in(5)) problem = in_place(problem);
  if (setup.sum && once_in(2)) problem = in_place(problem, "sum", "residual");
  return problem;
}

const Entry layer_norm(row_case("layer_norm", any_norm));
const Entry rms_norm(row_case("rms_norm", any_norm));

}  // namespace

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
  problem.scalars = NormOptions{.eps = setup.eps};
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

}  // namespace quern::test
