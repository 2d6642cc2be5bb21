#include "tests/harness/trial.hpp"

#include <algorithm>
#include <cmath>

#include "core/runtime/schedule.hpp"
#include "tests/harness/schedules.hpp"
#include "tests/harness/trace.hpp"

namespace quern::test {
namespace {

Layouts one_for_each_tensor(const Problem& problem, Layouts layouts) {
  const Layout last = layouts.back();
  layouts.resize(problem.inputs.size() + problem.outputs.size(), last);
  return layouts;
}

/// The position of the output that is the very same tensor as `input`.
std::optional<std::size_t> overwriter(const Problem& problem, const Input& input) {
  for (std::size_t i = 0; i < problem.outputs.size(); ++i) {
    if (problem.outputs[i].same_as == input.name) return i;
  }
  return std::nullopt;
}

bool is_within(double result, double exact, double slack, ElementType type) {
  if (std::isnan(exact)) return std::isnan(result);
  if (std::isinf(exact)) return result == exact;
  return rounded(exact - slack, type) <= result && result <= rounded(exact + slack, type);
}

}  // namespace

Trial::Trial(const Problem& problem, const Layouts& layouts, Memory memory)
    : problem_(problem), layouts_(one_for_each_tensor(problem, layouts)) {
  const std::size_t first_output = problem.inputs.size();
  for (const Output& output : problem.outputs) {
    const Layout& layout = layouts_[first_output + outputs_.size()];
    outputs_.emplace_back(output.before, output.type, layout, Filler::guard, memory);
  }
  for (const Input& input : problem.inputs) {
    Layout& layout = layouts_[inputs_.size()];
    if (const auto output = overwriter(problem, input)) {
      layout = layouts_[first_output + *output];
      inputs_.push_back(outputs_[*output]);
    } else {
      inputs_.emplace_back(input.values, input.type, layout, Filler::nan, memory);
    }
  }
}

Inputs Trial::inputs() const {
  Inputs refs;
  for (const Operand& input : inputs_) refs.emplace_back(input.ref());
  return refs;
}

Outputs Trial::outputs() const {
  Outputs refs;
  for (const Operand& output : outputs_) refs.push_back(output.ref());
  return refs;
}

std::vector<Bytes> Trial::results() const {
  std::vector<Bytes> all;
  all.reserve(outputs_.size());
  for (const Operand& output : outputs_) all.push_back(output.bytes());
  return all;
}

void Trial::restore() const {
  for (const Operand& output : outputs_) output.restore();
}

void Trial::run(const Instance& on) const { problem_.call(on.executor(), inputs(), outputs()); }

testing::AssertionResult Trial::verdict() const {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const Input& input = problem_.inputs[i];
    if (!overwriter(problem_, input) && !inputs_[i].unchanged()) {
      return failure() << "it wrote to " << input.name;
    }
  }
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const Output& output = problem_.outputs[i];
    if (!outputs_[i].filler_unchanged()) return failure() << "it wrote beside " << output.name;
    const testing::AssertionResult answered = answers(output, outputs_[i].values());
    if (!answered) return failure() << answered.message();
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Trial::failure() const {
  testing::AssertionResult result = testing::AssertionFailure();
  result << "\n" << problem_.operation << " with " << problem_.options;
  auto layout = layouts_.begin();
  const auto describe = [&](const auto& argument, const Dims& extents) {
    result << "\n  " << argument.name << ": " << name_of(argument.type) << " " << text_of(extents)
           << " " << (layout++)->name;
  };
  for (const Input& input : problem_.inputs) describe(input, input.values.extents);
  for (const Output& output : problem_.outputs) {
    describe(output, output.before.extents);
    if (!output.same_as.empty()) result << ", in place of " << output.same_as;
  }
  return result << "\n";
}

testing::AssertionResult answers(const Output& output, const Values& result) {
  const std::vector<double>& exact = output.exact.elements;
  const std::vector<double>& slack = output.slack.elements;
  if (result.extents != output.exact.extents) {
    return testing::AssertionFailure() << "the result's extents are " << text_of(result.extents);
  }
  std::vector<Index> wrong;
  for (Index i = 0; i < result.size(); ++i) {
    if (!is_within(result.elements[i], exact[i], slack[i], output.type)) wrong.push_back(i);
  }
  if (wrong.empty()) return testing::AssertionSuccess();

  testing::AssertionResult failure = testing::AssertionFailure();
  failure << wrong.size() << " of " << result.size() << " elements of " << output.name
          << " are wrong, from";
  for (const Index i : {wrong.front(), wrong.back()}) {
    failure << "\n  " << text_of(index_of(i, result.extents)) << " = " << result.elements[i]
            << ", not " << exact[i] << " +- " << slack[i];
  }
  return failure;
}

bool shows(const Trace& trace, std::string_view operation, std::string_view schedule) {
  const std::string prefix = "quern::" + std::string(operation) + "::";
  std::vector<std::string> kernels = trace.kernels;
  if (operation.ends_with("backward")) {  // it may call other operations
    const auto is_ours = [](const std::string& label) { return label.starts_with("quern::"); };
    return !kernels.empty() && std::ranges::all_of(kernels, is_ours) &&
           (schedule == any_schedule ||
            std::ranges::count(kernels, prefix + std::string(schedule)) > 0);
  }
  if (operation == "attention_varlen" && (runs_gpu_kernels() || on_gpu())) {
    if (kernels.empty() || kernels.back() != prefix + "offsets") return false;
    kernels.pop_back();
  }
  std::erase(kernels, prefix + "indices");
  if (operation == "scatter_add") {
    for (const char* helper : {"sort", "blocks", "totals", "repack"})
      std::erase(kernels, prefix + helper);
    kernels.erase(std::unique(kernels.begin(), kernels.end()), kernels.end());
  }
  if (operation == "gather" && std::erase(kernels, prefix + "repack") > 0)
    kernels.erase(std::unique(kernels.begin(), kernels.end()), kernels.end());
  if (operation == "rope" && kernels.size() > 1) std::erase(kernels, prefix + "rest");
  const bool may_copy = operation == "matmul" || operation.starts_with("attention");
  const std::size_t copies = may_copy ? std::erase(kernels, prefix + "repack") : 0;
  if (kernels.empty() || copies > 4 || (schedule == "repack" && copies == 0)) return false;

  // Left to choose, a product on the largest warpgroup tiles may finish on smaller ones.
  const bool has_tail = kernels.size() == 2 && needs_hopper(kernels[0]) &&
                        kernels[0] != kernels[1] && needs_hopper(kernels[1]);
  if (has_tail) return schedule == any_schedule;

  const std::string& label = kernels[0];
  // A lone thread's running sums are so short that most products with a vector are split.
  if (runs_lone_threads() && schedule.starts_with("vector") && label == prefix + "split") {
    schedule = "split";
  }
  const std::string wanted = prefix + std::string(schedule == "repack" ? "tiles" : schedule);
  return kernels == std::vector(kernels_of(label), label) &&
         (schedule == any_schedule ? label.starts_with(wanted) : label == wanted);
}

testing::AssertionResult chooses(const Problem& problem, std::string_view expected,
                                 const Layouts& layouts, std::string_view forced) {
  const Trial trial(problem, layouts);
  const detail::ForcedSchedule force(forced);
  const Trace trace = trace_of([&] { trial.run(); });

  const bool writes = std::ranges::any_of(
      problem.outputs, [](const Output& output) { return output.before.size() > 0; });
  if (!writes && trace.kernels.empty()) return trial.verdict();

  const std::string kernels = testing::PrintToString(trace.kernels);
  if (!writes || !shows(trace, problem.operation, expected)) {
    return trial.failure() << "it ran " << kernels << ", for the schedule '" << expected << "'";
  }
  if (trace.instances != std::vector(trace.kernels.size(), instance().tools_id())) {
    return trial.failure() << "it ran " << kernels << " on another instance";
  }
  return trial.verdict() << "\nby " << kernels;
}

testing::AssertionResult solves(const Problem& problem, std::string_view schedule,
                                const Layouts& layouts) {
  std::string_view expected = stem_of(schedule);
  if (needs_hopper(schedule) && problem.exceeds_warpgroups) expected = any_schedule;
  if (schedule == "shallow" && problem.exceeds_shallow) expected = any_schedule;
  if (schedule == "repack" && !problem.reads_operands) expected = "tiles";
  return chooses(problem, expected, layouts, schedule);
}

testing::AssertionResult repacks(const Problem& problem, int tensors, const Layouts& layouts) {
  const Trial trial(problem, layouts);
  const Trace trace = trace_of([&] { trial.run(); });
  if (std::ranges::count(trace.kernels, "quern::" + problem.operation + "::repack") != tensors) {
    return trial.failure() << "it ran " << testing::PrintToString(trace.kernels) << ", for "
                           << tensors << " copies";
  }
  return trial.verdict();
}

}  // namespace quern::test
