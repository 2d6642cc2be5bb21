#include "tests/cases/elementwise.hpp"

#include <cmath>
#include <functional>

#include "tests/harness/case.hpp"
#include "tests/harness/draws.hpp"
#include "tests/harness/solving.hpp"

namespace quern::test {

namespace {

/// The result's relative error. That of an exponential grows with its exponent, which is at most
/// about `-log(result)`; one that would be subnormal may be flushed to zero.
Values activation_slack(ElementType type, const Values& exact, const Values& x) {
  const Limits arithmetic = arithmetic_of(type);
  return combined(exact, x, [&](double y, double argument) {
    const double size = magnitude(y);
    const double exponent = size > 0 && size < 1 && argument < -1 ? -std::log(size) : 0;
    return size * arithmetic.epsilon * (8 + 3 * exponent) +
           arithmetic.smallest_normal * magnitude(argument);
  });
}

}  // namespace

Problem copy_problem(ElementType from, ElementType to, const Values& x, const Dims& extents) {
  return solved(
      {"copy",
       "no options",
       {{"x", from, x}},
       {{"y", to, poisoned(extents)}},
       [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
         detail::copy(executor, in[0], out[0]);
       },
       [=](const Inputs& in, const Outputs& out) { detail::reference_copy(in[0], out[0]); }});
}

Problem activate_problem(ElementType type, const Values& x, Activation activation) {
  Problem problem =
      solved({"activate",
              in_words("activation ", static_cast<int>(activation)),
              {{"x", type, x}},
              {{"y", type, poisoned(x.extents)}},
              [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
                detail::activate(executor, in[0], out[0], activation);
              },
              [=](const Inputs& in, const Outputs& out) {
                detail::reference_activate(in[0], out[0], activation);
              }});
  problem.scalars = activation;
  if (activation > Activation::relu)
    problem.output().slack =
        activation_slack(type, problem.output().exact, problem.inputs[0].values);
  return problem;
}

Problem gate_problem(ElementType type, const Values& x, const Values& g, Activation activation) {
  Problem problem =
      solved({"gate",
              in_words("activation ", static_cast<int>(activation)),
              {{"x", type, x}, {"g", type, g}},
              {{"y", type, poisoned(x.extents)}},
              [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
                detail::gate(executor, in[0], in[1], out[0], activation);
              },
              [=](const Inputs& in, const Outputs& out) {
                detail::reference_gate(in[0], in[1], out[0], activation);
              }});
  problem.scalars = activation;
  const Values carried =
      combined(magnitudes(problem.inputs[0].values),
               activate_problem(type, g, activation).output().slack, std::multiplies<>());
  problem.output().slack = combined(carried, problem.output().exact, [&](double slack, double y) {
    return slack + arithmetic_of(type).epsilon * magnitude(y);
  });
  return problem;
}

namespace {

Problem elementwise_sample(const Sample& sample, bool has_options) {
  const Values x = uniform({2, 67, 141}, 3);
  const Activation activation = has_options ? Activation::tanh : Activation::gelu;
  if (sample.operation == "activate") return activate_problem(sample.type, x, activation);
  if (sample.operation == "gate")
    return gate_problem(sample.type, x, uniform(x.extents), activation);
  const bool is_double = sample.type == ElementType::float64;
  const ElementType other = has_options || is_double ? ElementType::float32 : ElementType::float64;
  return copy_problem(sample.type, size_of(sample.type) == 4 ? sample.type : other, x, x.extents);
}

Problem any_elementwise(std::string_view operation, ElementType type) {
  const Values x = any_values(any_shape(0), specials);
  const Values part = any_values(once_in(3) ? any_part_of(x.extents) : x.extents, specials);
  if (operation == "copy") return copy_problem(type, any_of(data_types), part, x.extents);
  const Activation activation = any_activation();
  const Problem problem = operation == "gate" ? gate_problem(type, x, part, activation)
                                              : activate_problem(type, x, activation);
  return once_in(5) ? in_place(problem) : problem;
}

Case elementwise_case(std::string_view name) {
  return {.name = name,
          .schedules = {"packed", "scalar"},
          .problem = elementwise_sample,
          .draw = any_elementwise};
}

const Entry copy(elementwise_case("copy"));
const Entry activate(elementwise_case("activate"));
const Entry gate(elementwise_case("gate"));

}  // namespace

}  // namespace quern::test
