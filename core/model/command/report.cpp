#include "core/model/command/report.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <iomanip>
#include <map>
#include <numeric>

namespace quern::detail::model {
namespace {

class Stopwatch {
 public:
  /// The microseconds since the last lap.
  double lap() {
    const auto before = std::exchange(start_, Clock::now());
    return std::chrono::duration<double, std::micro>(start_ - before).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

struct Times {
  std::vector<double> steps;
  double whole = infinity<double>;
};

Times time(const Executor& executor, const Runner& model, const Samples& samples,
           const Plan& plan) {
  Times times{std::vector(plan.steps.size(), infinity<double>)};
  double spent = 0;
  for (int round = 0; round < 3 || (round < 100 && spent < 1e6); ++round) {
    Stopwatch watch;
    model.run(executor, samples.inputs, samples.outputs);
    fence(executor);
    const double whole = watch.lap();
    times.whole = min(times.whole, whole);
    spent += whole;
    model.run(executor, samples.inputs, samples.outputs, [&](const Step& step) {
      fence(executor);
      double& least = times.steps[&step - plan.steps.data()];
      least = min(least, watch.lap());
    });
  }
  return times;
}

std::string megabytes(Index bytes) {
  return text(std::fixed, std::setprecision(2), static_cast<double>(bytes) / 1e6, " MB");
}

std::string microseconds(double time) {
  return text(std::fixed, std::setprecision(1), std::setw(11), time, " us  ");
}

std::string description_of(const Step& step) {
  std::string line = step.name + ":";
  for (int i = 0; i < std::ssize(step.tensors); ++i) {
    if (i == step.inputs) line += " ->";
    if (step.tensors[i]) line += text(' ', step.tensors[i].extents);
  }
  return line;
}

void print_totals(std::ostream& stream, const Plan& plan, const Times& times) {
  std::map<std::string, double> by_operation;
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const std::string& name = plan.steps[i].name;
    by_operation[name.substr(0, name.find(' '))] += times.steps[i];
  }
  std::multimap<double, std::string, std::greater<>> by_time;
  for (const auto& [name, time] : by_operation) by_time.emplace(time, name);
  const double sum = std::reduce(times.steps.begin(), times.steps.end());
  stream << "Time\n";
  for (const auto& [time, name] : by_time)
    stream << microseconds(time) << std::setw(3) << std::lround(100 * time / sum) << "%  " << name
           << '\n';
  stream << microseconds(times.whole) << "a run, with no waits between its steps\n";
}

}  // namespace

void print_ports(std::ostream& stream, const char* title, const std::vector<Port>& ports) {
  stream << title << '\n';
  for (const Port& port : ports)
    stream << text("  ", Quoted{port.name}, ": ", declaration_of(port), '\n');
}

void print_plan(std::ostream& stream, const Executor& executor, const Runner& model,
                const Samples& samples, bool is_timed) {
  Stopwatch watch;
  const std::shared_ptr<const Plan> plan = model.plan(executor, samples.inputs, samples.outputs);
  const double planning = watch.lap();
  const Times times = is_timed ? time(executor, model, samples, *plan) : Times();

  stream << "Plan of " << plan->steps.size() << " steps, for";
  for (const ModelInput& input : samples.inputs) stream << text(' ', input.tensor.extents());
  stream << '\n';
  for (std::size_t i = 0; i < plan->steps.size(); ++i)
    stream << (is_timed ? microseconds(times.steps[i]) : "  ") << description_of(plan->steps[i])
           << '\n';

  const Index weights = model.constants().weight_bytes();
  Index derived = -weights;
  for (const SharedBlock& block : plan->constants) derived += block->bytes;
  stream << "Memory\n  weights: " << megabytes(weights)
         << "\n  folded constants: " << megabytes(derived)
         << "\n  intermediate values: " << megabytes(plan->arena_bytes) << '\n';
  if (!is_timed) return;
  print_totals(stream, *plan, times);
  stream << microseconds(planning) << "making the first plan\n";
}

}  // namespace quern::detail::model
