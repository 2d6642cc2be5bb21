#include "tests/harness/trial.hpp"

#include <algorithm>
#include <cmath>

#include "core/src/schedule.hpp"
#include "tests/harness/trace.hpp"

namespace quern::test {
namespace {

Layouts one_for_each_tensor(const Problem& problem, Layouts layouts) {
  const Layout last = layouts.back();
  layouts.resize(problem.inputs.size() + 1, last);
  return layouts;
}

bool is_within(double result, double exact, double slack, ElementType type) {
  if (std::isnan(exact)) return std::isnan(result);
  if (std::isinf(exact)) return result == exact;
  return rounded(exact - slack, type) <= result && result <= rounded(exact + slack, type);
}

}  // namespace

Trial::Trial(const Problem& problem, const Layouts& layouts, Memory memory)
    : problem_(problem),
      layouts_(one_for_each_tensor(problem, layouts)),
      output_(problem.output, problem.type, layouts_.back(), Filler::guard, memory) {
  for (std::size_t i = problem.in_place ? 1 : 0; i < problem.inputs.size(); ++i) {
    inputs_.emplace_back(problem.inputs[i], problem.type, layouts_[i], Filler::nan, memory);
  }
}

Inputs Trial::inputs() const {
  Inputs refs;
  if (problem_.in_place) refs.emplace_back(output_.ref());
  for (const Operand& input : inputs_) refs.emplace_back(input.ref());
  return refs;
}

void Trial::run(const Instance& on) const { problem_.call(on.executor(), inputs(), output_.ref()); }

testing::AssertionResult Trial::verdict() const {
  if (!output_.filler_unchanged()) return failure() << "it wrote outside the output";
  for (const Operand& input : inputs_) {
    if (!input.unchanged()) return failure() << "it wrote to an input";
  }
  const testing::AssertionResult answered = answers(problem_, output_.values());
  return answered ? answered : failure() << answered.message();
}

testing::AssertionResult Trial::failure() const {
  testing::AssertionResult result = testing::AssertionFailure();
  result << "\n" << name_of(problem_.type) << " " << problem_.operation << " of ";
  for (std::size_t i = 0; i < problem_.inputs.size(); ++i) {
    result << text_of(problem_.inputs[i].extents) << " " << layouts_[i].name << ", ";
  }
  return result << (problem_.in_place ? "in place " : "into ") << text_of(problem_.output.extents)
                << " " << layouts_.back().name << ", with " << problem_.options << ":\n";
}

testing::AssertionResult answers(const Problem& problem, const Values& result) {
  const std::vector<double>& exact = problem.exact.elements;
  const std::vector<double>& slack = problem.slack.elements;
  if (result.extents != problem.exact.extents) {
    return testing::AssertionFailure() << "the result's extents are " << text_of(result.extents);
  }
  std::vector<Index> wrong;
  for (Index i = 0; i < result.size(); ++i) {
    if (!is_within(result.elements[i], exact[i], slack[i], problem.type)) wrong.push_back(i);
  }
  if (wrong.empty()) return testing::AssertionSuccess();

  testing::AssertionResult failure = testing::AssertionFailure();
  failure << wrong.size() << " of " << result.size() << " elements are wrong, from";
  for (const Index i : {wrong.front(), wrong.back()}) {
    failure << "\n  " << text_of(index_of(i, result.extents)) << " = " << result.elements[i]
            << ", not " << exact[i] << " +- " << slack[i];
  }
  return failure;
}

testing::AssertionResult chooses(const Problem& problem, std::string_view expected,
                                 const Layouts& layouts, std::string_view forced) {
  const Trial trial(problem, layouts);
  const detail::ForcedSchedule force(forced);
  const Trace trace = trace_of([&] { trial.run(); });

  const std::size_t kernels = problem.output.size() == 0 ? 0 : 1;
  if (trace.kernels.size() != kernels) {
    return trial.failure() << "it ran the kernels " << testing::PrintToString(trace.kernels);
  }
  if (kernels == 0) return trial.verdict();

  const std::string& label = trace.kernels[0];
  const std::string wanted = "quern::" + problem.operation + "::" + std::string(expected);
  if (expected == any_schedule ? !label.starts_with(wanted) : label != wanted) {
    return trial.failure() << "it ran " << label << ", not " << wanted;
  }
  if (trace.instances[0] != instance().tools_id()) {
    return trial.failure() << "it ran " << label << " on another instance";
  }
  return trial.verdict() << "\nby " << label;
}

}  // namespace quern::test
