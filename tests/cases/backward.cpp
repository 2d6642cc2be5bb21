#include "tests/cases/backward.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <set>
#include <string>

#include "tests/cases/attention.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/cases/rows.hpp"
#include "tests/harness/draws.hpp"
#include "tests/harness/solving.hpp"

namespace quern::test {
namespace {

std::string_view kept(const std::string& name) {
  static std::mutex turn;
  static std::set<std::string> names;
  const std::scoped_lock lock(turn);
  return *names.insert(name).first;
}

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

std::string backward_of(std::string_view forward) {
  const std::string stem(forward.substr(0, forward.find("_backward")));
  return stem + (stem == forward ? "_backward" : "_double_backward");
}

/// The outputs of the forward call that its backward call reads.
std::vector<std::string_view> saved_by(const Problem& forward) {
  const std::string& name = forward.operation;
  if (name == "attention" || name == "attention_varlen") return {"out", "lse"};
  if (name == "layer_norm") return {"mean", "rstd"};
  if (name == "rms_norm") return {"rstd"};
  if (name == "max") return {"y"};
  const auto* product = std::get_if<MatmulOptions>(&forward.scalars);
  if (product != nullptr && product->activation != Activation::none) return {"preactivation"};
  return {};
}

}  // namespace

std::string_view gradient_of(std::string_view tensor) {
  return kept("grad_" + std::string(tensor));
}

std::string_view forward_of(std::string_view backward) {
  const std::size_t twice = backward.find("_double");
  if (twice != std::string_view::npos)
    return kept(std::string(backward.substr(0, twice)) + "_backward");
  return kept(std::string(backward.substr(0, backward.find("_backward"))));
}

Problem backward_problem(const Problem& forward, const BackwardSetup& setup) {
  Problem problem;
  problem.operation = backward_of(forward.operation);
  problem.options = forward.options;
  problem.scalars = forward.scalars;
  const bool is_linear =
      is_among(forward.operation, {"rope", "gather", "scatter_add", "sum", "mean"});
  std::vector<Output> gradients;
  for (const Input& input : forward.inputs) {
    if (is_among(input.name, {"out", "lse"})) continue;
    if (!is_linear || input.name != "x") problem.inputs.push_back(input);
    if (is_floating(input.type) && !is_among(input.name, {"residual", "frequencies"}))
      gradients.push_back({gradient_of(input.name), input.type, poisoned(input.values.extents)});
  }
  if (forward.operation == "matmul")
    gradients.push_back(
        {"grad_old_c", forward.output().type, poisoned(forward.output().before.extents)});
  for (const Output& gradient : gradients) {
    if (setup.wants(gradient.name.substr(5))) problem.outputs.push_back(gradient);
  }
  if (problem.outputs.empty()) problem.outputs = {gradients.front()};

  for (const std::string_view name : saved_by(forward)) {
    const Output& output = forward.outputs[position_of(name, forward.outputs).value()];
    problem.inputs.push_back({name, output.type, output.exact});
  }
  for (const Output& output : forward.outputs) {
    if (is_among(output.name, {"mean", "rstd", "preactivation"})) continue;
    problem.inputs.push_back(
        {gradient_of(output.name), output.type, setup.upstream(output.before.extents)});
  }
  std::ranges::stable_partition(problem.inputs, is_floating, &Input::type);
  set_backward_calls(problem);
  problem = solved(std::move(problem));
  set_backward_slack(problem, forward);
  return problem;
}

namespace {

/// Where NaN and infinities spread in a gradient is not promised. A hidden score is no such case.
Problem with_finite_inputs(Problem forward) {
  for (Input& input : forward.inputs) {
    const bool may_hide = is_among(input.name, {"bias", "partial_lses"});
    input.values = mapped(input.values, [&](double value) {
      return std::isfinite(value) || (may_hide && value == -infinity) ? value : 0.5;
    });
  }
  return solved(std::move(forward));
}

ElementType type_for(std::string_view operation, ElementType type) {
  return operation.ends_with("double_backward") ? arithmetic_type(type) : type;
}

// NOLINTNEXTLINE(misc-no-recursion): once, for a double backward
Problem any_backward(std::string_view operation, ElementType type) {
  const Case& entry = case_of(forward_of(operation));
  const auto draw = [&] { return entry.draw(entry.name, type_for(operation, type)); };
  Problem forward = draw();
  const auto lacks = [&](std::string_view name) { return !position_of(name, forward.outputs); };
  while (std::ranges::any_of(saved_by(forward), lacks)) forward = draw();
  if (entry.name.starts_with("attention") && once_in(2)) {
    std::erase_if(forward.inputs, [](const Input& input) { return input.name == "grad_lse"; });
    if (entry.name.ends_with("backward")) set_backward_calls(forward);
  }
  const bool wants_all = once_in(2);
  Problem problem =
      backward_problem(with_finite_inputs(forward),
                       {.wants = [&](std::string_view) { return wants_all || once_in(2); }});
  const bool overwrites =
      is_among(entry.name,
               {"activate", "gate", "rope", "softmax", "log_softmax", "layer_norm", "rms_norm"}) &&
      problem.output().name == "grad_x" && forward.output().type == problem.output().type;
  return overwrites && once_in(4) ? in_place(problem, "grad_x", "grad_y") : problem;
}

Problem forward_sample(const Sample& sample, bool has_options) {
  const auto& [name, schedule, type] = sample;
  if (is_norm(name) && !has_options) {
    return norm_problem(name, type, uniform({8, 3, 141}, 4),
                        {.mean = Statistic::flat, .rstd = Statistic::flat});
  }
  if (name == "matmul") {
    const MatmulSetup plain{.alpha = 0.3, .beta = 2};
    const MatmulSetup full{
        .bias = uniform({19}), .activation = Activation::gelu, .preactivation = true};
    return random_matmul(type, {2, 67, 41}, {41, 19}, {2, 67, 19}, has_options ? full : plain);
  }
  const AttentionSetup common{.causal = Causal::bottom_right, .lse = true};
  const auto setup_for = [&](const Dims& scores) {
    return has_options ? with_general_options(common, scores) : common;
  };
  if (name == "attention") {
    const Index queries = schedule == "whole" ? 13 : 35;
    const Index keys = schedule == "whole" ? 15 : 71;
    return random_attention(type, {2, queries, 11}, {2, keys, 11}, {2, keys, 13},
                            setup_for({queries, keys}));
  }
  if (name == "attention_varlen") {
    return varlen_problem(type, uniform({45, 2, 11}, 2), uniform({71, 1, 11}, 2),
                          uniform({71, 1, 13}),
                          {.queries = {0, 35, 36, 44}, .keys = {1, 9, 10, 71}}, setup_for({2, 71}));
  }
  return sample.problem(has_options);
}

Problem backward_sample(const Sample& sample, bool has_options) {
  const Sample forward{forward_of(sample.operation), sample.schedule,
                       type_for(sample.operation, sample.type)};
  return backward_problem(forward_sample(forward, has_options));
}

Layouts backward_layouts(const Sample& sample) {
  return {sample.schedule.starts_with("strided") ? left : padded};
}

Case backward_case(std::string_view name, std::vector<std::string_view> schedules = {any_schedule},
                   int draws = 1) {
  return {.name = name,
          .schedules = std::move(schedules),
          .problem = backward_sample,
          .layouts = backward_layouts,
          .draw = any_backward,
          .draws = draws};
}

Case on_rows(std::string_view name) {
  return backward_case(name,
                       {"registers", "scratch", "online", "split", "strided", "strided_split"});
}

const Entry entries[] = {
    Entry(backward_case("activate_backward", {"packed", "scalar"})),
    Entry(backward_case("gate_backward", {"packed", "scalar"})),
    Entry(backward_case("rope_backward")),
    Entry(backward_case("gather_backward")),
    Entry(backward_case("scatter_add_backward")),
    Entry(backward_case("sum_backward")),
    Entry(backward_case("mean_backward")),
    Entry(backward_case("max_backward")),
    Entry(backward_case("matmul_backward")),
    Entry(backward_case("merge_attention_backward")),
    Entry(on_rows("softmax_backward")),
    Entry(on_rows("log_softmax_backward")),
    Entry(on_rows("cross_entropy_backward")),
    Entry(on_rows("layer_norm_backward")),
    Entry(on_rows("rms_norm_backward")),
    Entry(backward_case("attention_backward", {"whole", "tiles", "warpgroups"}, 3)),
    Entry(backward_case("attention_varlen_backward", {"tiles", "warpgroups"})),
    Entry(backward_case("attention_double_backward", {"whole", "tiles"}, 2)),
    Entry(backward_case("attention_varlen_double_backward", {"tiles"}))};

}  // namespace
}  // namespace quern::test
