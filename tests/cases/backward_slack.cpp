// The error allowed to a gradient. Its terms cancel, so that is relative to the largest of the
// whole tensor, and to the size of a term. Upstream gradients are at most 1.
#include <algorithm>
#include <cmath>

#include "tests/cases/backward.hpp"
#include "tests/harness/solving.hpp"

namespace quern::test {
namespace {

struct Allowance {
  double error;
  double term = 0;
  double terms = 0;  ///< of all the elements of a gradient together
};

double largest(const Values& values) {
  double result = 0;
  for (const double element : values.elements) result = std::max(result, magnitude(element));
  return result;
}

class Slack {
 public:
  Slack(const Problem& problem, const Problem& forward)
      : problem_(problem),
        name_(forward.operation),
        type_(forward.inputs[0].type),
        epsilon_(arithmetic_of(type_).epsilon),
        results_(static_cast<double>(forward.output().before.size())) {}

  Allowance of(std::string_view gradient) const {
    if (name_.starts_with("attention")) return of_attention(gradient);
    if (name_.ends_with("softmax")) return of_softmax();
    if (name_.ends_with("norm")) {
      const double rstd = size("rstd");
      const double error = 2 * sum_error(type_, extent("x", -1)) + 4 * epsilon_ * size("x") * rstd;
      if (gradient != "grad_x") return {error, 2, results_};
      return {error, rstd * std::max(size("weight"), 1.0), results_};
    }
    if (name_ == "matmul") {
      const auto& options = std::get<MatmulOptions>(problem_.scalars);
      const bool rounds = options.activation != Activation::none || input("grad_c").type != type_;
      const double error =
          16 * epsilon_ + factor_error(type_, options.precision) + (rounds ? narrow_error() : 0);
      if (gradient != "grad_a" && gradient != "grad_b") return {error, 1, results_};
      return {error, std::abs(options.alpha) * size(gradient == "grad_a" ? "b" : "a"),
              results_ * static_cast<double>(extent("a", -1))};
    }
    if (name_ == "merge_attention")
      return {2 * sum_error(type_, extent("partial_outs", -1)), 1 + length("partial_outs")};
    if (name_ == "cross_entropy") return {2 * sum_error(type_, extent("logits", -1))};
    if (name_ == "rope") return {4 * epsilon_ + size("positions") * 0x1p-49, 1};
    if (name_ == "gather") return {sum_error(type_, input("indices").values.size()), 1, results_};
    if (name_ == "activate" || name_ == "gate")
      return {8 * epsilon_, std::max(size("x"), 1.0), results_};
    return {2 * epsilon_};
  }

 private:
  const Input& input(std::string_view name) const {
    return problem_.inputs[position_of(name, problem_.inputs).value()];
  }
  Index extent(std::string_view name, int dim) const {
    return input(name).values.ref().extent(dim);
  }
  double size(std::string_view name) const {
    return position_of(name, problem_.inputs) ? largest(input(name).values) : 0;
  }
  double length(std::string_view name) const { return largest(norms(input(name).values, -1)); }
  double narrow_error() const { return size_of(type_) == 2 ? limits_of(type_).epsilon : 0; }
  static double gain_of(const Dropout& dropout) { return dropout.p < 1 ? 1 / (1 - dropout.p) : 0; }

  Allowance of_softmax() const {
    const auto& options = std::get<SoftmaxOptions>(problem_.scalars);
    const Index row = input("x").values.extents.size() == 0 ? 1 : extent("x", options.dim);
    const double score = std::abs(options.scale) * size("x") + size("bias");
    const double error = 2 * sum_error(type_, row) + 4 * epsilon_ * score;
    const double term = std::max(std::abs(options.scale), 1.0) * gain_of(options.dropout);
    return {error, name_ == "softmax" ? term / 4 : term, results_};
  }

  Allowance of_attention(std::string_view gradient) const {
    const auto& options = std::get<AttentionOptions>(problem_.scalars);
    const Index dim = extent("q", -1);
    const double scale = std::abs(options.scale.value_or(1 / std::sqrt(static_cast<double>(dim))));
    const double score = scale * length("q") * length("k");
    const double error =
        sum_error(type_, dim) * (2 + score) + 2 * epsilon_ * size("bias") + narrow_error();
    double term = gain_of(options.dropout) / 2;
    if (gradient != "grad_v") term *= 1 + length("v");
    if (gradient == "grad_q" || gradient == "grad_k")
      term *= scale * std::max(size("q"), size("k"));
    if (name_.ends_with("backward")) term = (term + 1) * (1 + scale * (length("q") + length("k")));
    const Index queries = input("grad_out").values.size() / extent("v", -1);
    return {error, term, static_cast<double>(queries * (gradient == "grad_bias" ? 1 : dim))};
  }

  const Problem& problem_;
  std::string_view name_;
  ElementType type_;
  double epsilon_;
  double results_;
};

}  // namespace

void set_backward_slack(Problem& problem, const Problem& forward) {
  const Slack slack(problem, forward);
  for (Output& output : problem.outputs) {
    if (output.exact.size() == 0) continue;
    const auto [error, term, terms] = slack.of(output.name);
    const double summed = std::max(terms / static_cast<double>(output.exact.size()), 1.0);
    output.slack =
        filled(output.exact.extents, error * (largest(output.exact) + term * std::sqrt(summed)));
  }
}

}  // namespace quern::test
