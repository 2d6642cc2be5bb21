// The slack of each operation follows from the epsilon of the type it computes in and from the
// lengths of its sums. Rounding errors of random signs grow as the square root of their number, so
// these bounds are far below the worst case, and below what TF32 or one lost term would cause.
#include "tests/harness/problem.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <stdexcept>
#include <utility>

namespace quern::test {
namespace {

Limits arithmetic_of(ElementType type) {
  return limits_of(type == ElementType::float64 ? type : ElementType::float32);
}

/// The error of a sum of `length` products, relative to the sum of their magnitudes.
double sum_error(ElementType type, Index length) {
  return arithmetic_of(type).epsilon * (3 + std::sqrt(static_cast<double>(length)) / 2);
}

/// NaN and infinity count as zero: an element that they reach is not compared by distance.
double magnitude(double value) { return std::isfinite(value) ? std::abs(value) : 0; }

Values magnitudes(const Values& values) { return mapped(values, magnitude); }

double largest(const Values& values) {
  double result = 0;
  for (const double element : values.elements) result = std::max(result, magnitude(element));
  return result;
}

/// The Euclidean norms along `dim`, which keeps an extent of 1.
Values norms(const Values& values, int dim) {
  Dims extents = values.extents;
  extents[dim] = 1;
  Values result = filled(extents, 0);
  Dims strides = result.ref().strides();
  strides[dim] = 0;
  const std::vector<Index> targets = offsets_of(values.extents, strides);
  for (Index i = 0; i < values.size(); ++i) {
    double& norm = result.elements[targets[i]];
    norm = std::hypot(norm, magnitude(values.elements[i]));
  }
  return result;
}

template <class... Parts>
std::string in_words(const Parts&... parts) {
  std::ostringstream words;
  (words << ... << parts);
  return words.str();
}

/// Rounds the arguments to the problem's type, and has the reference answer.
Problem solved(Problem problem) {
  Inputs inputs;
  for (Values& input : problem.inputs) {
    input = rounded(std::move(input), problem.type);
    inputs.push_back(input.ref());
  }
  problem.output = rounded(std::move(problem.output), problem.type);
  problem.exact = problem.output;
  problem.reference(inputs, problem.exact.mutable_ref());
  problem.slack = filled(problem.exact.extents, 0);
  return problem;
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
  const Values& q = problem.inputs[0];
  const Values& k = problem.inputs[1];
  const Values& v = problem.inputs[2];
  const Index dim = q.ref().extent(-1);
  const Index keys = k.ref().extent(-2);
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(dim)));
  const double largest_score = std::abs(scale) * largest(norms(q, q.extents.size() - 1)) *
                               largest(norms(k, k.extents.size() - 1));
  double weight_error = sum_error(problem.type, dim) * largest_score +  //
                        sum_error(problem.type, keys) * 2;
  double lost_weight = arithmetic_of(problem.type).smallest_normal;
  if (size_of(problem.type) == 2) {
    weight_error += limits_of(problem.type).epsilon / 2;
    lost_weight += limits_of(problem.type).smallest_subnormal / 2;
  }
  const double underflow = static_cast<double>(keys) * lost_weight * largest(v);

  Values slack = problem.slack;
  problem.reference({q.ref(), k.ref(), magnitudes(v).ref()}, slack.mutable_ref());
  for (Index i = 0; i < slack.size(); ++i) {
    double& element = slack.elements[i];
    element = weight_error * (element + std::abs(problem.exact.elements[i])) + underflow;
  }
  return slack;
}

}  // namespace

Problem axpby_problem(ElementType type, double alpha, const Values& x, double beta,
                      const Values& y) {
  Problem problem =
      solved({"axpby", in_words("alpha ", alpha, ", beta ", beta), type, std::vector<Values>{x}, y,
              [=](const detail::Executor& executor, const Inputs& in, const MutableTensorRef& out) {
                detail::axpby(executor, alpha, in[0], beta, out);
              },
              [=](const Inputs& in, const MutableTensorRef& out) {
                detail::reference_axpby(alpha, in[0], beta, out);
              }});
  const double error = sum_error(type, 0);
  problem.slack = magnitudes(problem.output);
  detail::reference_axpby(error * std::abs(alpha), magnitudes(problem.inputs[0]).ref(),
                          error * std::abs(beta), problem.slack.mutable_ref());
  return problem;
}

Problem softmax_problem(ElementType type, const Values& x, const SoftmaxOptions& options) {
  Problem problem = solved(
      {"softmax", in_words("dim ", options.dim), type, std::vector<Values>{x}, poisoned(x.extents),
       [=](const detail::Executor& executor, const Inputs& in, const MutableTensorRef& out) {
         detail::softmax(executor, in[0], out, options);
       },
       [=](const Inputs& in, const MutableTensorRef& out) {
         detail::reference_softmax(in[0], out, options);
       }});
  // An exponent's relative error grows with its distance from the row's maximum, at most -log y.
  // Exponentials may flush to zero where they would be subnormal.
  const Limits arithmetic = arithmetic_of(type);
  const double error = 2 * sum_error(type, x.ref().extent(options.dim));
  problem.slack = mapped(problem.exact, [&](double y) {
    if (y == 0) return 0.0;
    return y * (error - 2 * arithmetic.epsilon * std::log(y)) + arithmetic.smallest_normal;
  });
  return problem;
}

Problem transpose_problem(ElementType type, const Values& x) {
  return solved({"transpose", "no options", type, std::vector<Values>{x},
                 poisoned(detail::transposed(x.ref()).extents()),
                 [](const detail::Executor& executor, const Inputs& in,
                    const MutableTensorRef& out) { detail::transpose(executor, in[0], out); },
                 [](const Inputs& in, const MutableTensorRef& out) {
                   detail::reference_transpose(in[0], out);
                 }});
}

Problem matmul_problem(ElementType type, const Values& a, const Values& b, const Values& c,
                       const MatmulOptions& options) {
  Problem problem =
      solved({"matmul", in_words("alpha ", options.alpha, ", beta ", options.beta), type,
              std::vector<Values>{a, b}, c,
              [=](const detail::Executor& executor, const Inputs& in, const MutableTensorRef& out) {
                detail::matmul(executor, in[0], in[1], out, options);
              },
              [=](const Inputs& in, const MutableTensorRef& out) {
                detail::reference_matmul(in[0], in[1], out, options);
              }});
  // A row's norm times a column's bounds the sum of their products' magnitudes.
  const Values rows = norms(problem.inputs[0], a.extents.size() - 1);
  const Values columns = norms(problem.inputs[1], std::max(b.extents.size() - 2, 0));
  const double error = sum_error(type, a.ref().extent(-1));
  problem.slack = magnitudes(problem.output);
  detail::reference_matmul(
      rows.ref(), columns.ref(), problem.slack.mutable_ref(),
      {.alpha = error * std::abs(options.alpha), .beta = error * std::abs(options.beta)});
  return problem;
}

Problem attention_problem(ElementType type, const Values& q, const Values& k, const Values& v,
                          const AttentionOptions& options) {
  constexpr const char* causal_names[] = {"none", "top_left", "bottom_right"};
  Problem problem = solved(
      {"attention",
       in_words("scale ", options.scale ? in_words(*options.scale) : "unset", ", causal ",
                causal_names[static_cast<int>(options.causal)]),
       type, std::vector<Values>{q, k, v}, poisoned(attention_extents(q.ref(), k.ref(), v.ref())),
       [=](const detail::Executor& executor, const Inputs& in, const MutableTensorRef& out) {
         detail::attention(executor, in[0], in[1], in[2], out, options);
       },
       [=](const Inputs& in, const MutableTensorRef& out) {
         detail::reference_attention(in[0], in[1], in[2], out, options);
       }});
  problem.slack = attention_slack(problem, options);
  return problem;
}

Problem in_place(Problem problem) {
  problem.output = problem.inputs[0];
  problem.in_place = true;
  return problem;
}

Problem with_answer(Problem problem, const std::vector<double>& answer, double precision) {
  if (answer.size() != problem.exact.elements.size()) {
    throw std::logic_error("the answer must have one number for each element of the output");
  }
  problem.exact.elements = answer;
  for (double& slack : problem.slack.elements) slack += precision;
  return problem;
}

}  // namespace quern::test
