#include "tests/harness/problem.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "tests/harness/solving.hpp"

namespace quern::test {
namespace {

double largest(const Values& values) {
  double result = 0;
  for (const double element : values.elements) result = std::max(result, magnitude(element));
  return result;
}

/// The Euclidean norms along `dim`, which keeps an extent of 1.
Values norms(const Values& values, int dim) {
  return folded(values, dim,
                [](double norm, double value) { return std::hypot(norm, magnitude(value)); });
}

Dims attention_extents(const TensorRef& q, const TensorRef& k, const TensorRef& v) {
  if (q.rank() == 1) return {v.extent(-1)};
  Dims extents;
  for (int dim = -std::max({q.rank(), k.rank(), v.rank()}); dim < -2; ++dim) {
    Index extent = 1;
    for (const TensorRef& input : {q, k, v}) {
      if (extent == 1 && input.rank() >= -dim) extent = input.extent(dim);
    }
    extents.push_back(extent);
  }
  extents.push_back(q.extent(-2));
  extents.push_back(v.extent(-1));
  return extents;
}

/// An error in the scores is the same relative error in the weights, which 16-bit types also
/// round. Each weight's error reaches the output times its value, and again through the sum.
Values attention_slack(const Problem& problem, const AttentionOptions& options) {
  const Values& q = problem.inputs[0].values;
  const Values& k = problem.inputs[1].values;
  const Values& v = problem.inputs[2].values;
  const ElementType type = problem.output().type;
  const Index dim = q.ref().extent(-1);
  const Index keys = k.ref().extent(-2);
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(dim)));
  const double largest_score = std::abs(scale) * largest(norms(q, q.extents.size() - 1)) *
                               largest(norms(k, k.extents.size() - 1));
  double weight_error = sum_error(type, dim) * largest_score +  //
                        sum_error(type, keys) * 2;
  double lost_weight = arithmetic_of(type).smallest_normal;
  if (size_of(type) == 2) {
    weight_error += limits_of(type).epsilon / 2;
    lost_weight += limits_of(type).smallest_subnormal / 2;
  }
  const double underflow = static_cast<double>(keys) * lost_weight * largest(v);

  Values slack = problem.output().slack;
  problem.reference({q.ref(), k.ref(), magnitudes(v).ref()}, {slack.mutable_ref()});
  for (Index i = 0; i < slack.size(); ++i) {
    double& element = slack.elements[i];
    element = weight_error * (element + std::abs(problem.output().exact.elements[i])) + underflow;
  }
  return slack;
}

}  // namespace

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

Problem matmul_problem(ElementType type, const Values& a, const Values& b, const Values& c,
                       const MatmulOptions& options) {
  Problem problem =
      solved({"matmul",
              in_words("alpha ", options.alpha, ", beta ", options.beta),
              {{"a", type, a}, {"b", type, b}},
              {{"c", type, c}},
              [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
                detail::matmul(executor, in[0], in[1], out[0], options);
              },
              [=](const Inputs& in, const Outputs& out) {
                detail::reference_matmul(in[0], in[1], out[0], options);
              }});
  // A row's norm times a column's bounds the sum of their products' magnitudes.
  const Values rows = norms(problem.inputs[0].values, a.extents.size() - 1);
  const Values cols = norms(problem.inputs[1].values, std::max(b.extents.size() - 2, 0));
  const double error = sum_error(type, a.ref().extent(-1));
  problem.output().slack = magnitudes(problem.output().before);
  detail::reference_matmul(
      rows.ref(), cols.ref(), problem.output().slack.mutable_ref(),
      {.alpha = error * std::abs(options.alpha), .beta = error * std::abs(options.beta)});
  return problem;
}

Problem attention_problem(ElementType type, const Values& q, const Values& k, const Values& v,
                          const AttentionOptions& options) {
  constexpr const char* causal_names[] = {"none", "top_left", "bottom_right"};
  Problem problem =
      solved({"attention",
              in_words("scale ", options.scale ? in_words(*options.scale) : "unset", ", causal ",
                       causal_names[static_cast<int>(options.causal)]),
              {{"q", type, q}, {"k", type, k}, {"v", type, v}},
              {{"out", type, poisoned(attention_extents(q.ref(), k.ref(), v.ref()))}},
              [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
                detail::attention(executor, in[0], in[1], in[2], out[0], options);
              },
              [=](const Inputs& in, const Outputs& out) {
                detail::reference_attention(in[0], in[1], in[2], out[0], options);
              }});
  problem.output().slack = attention_slack(problem, options);
  return problem;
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
