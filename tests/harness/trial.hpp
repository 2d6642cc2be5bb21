// A problem laid out in memory, run, and judged.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "tests/harness/operand.hpp"
#include "tests/harness/problem.hpp"
#include "tests/harness/schedules.hpp"
#include "tests/harness/trace.hpp"

namespace quern::test {

/// One for each input and then each output. The last stands for any that are left out.
using Layouts = std::vector<Layout>;

class Trial {
 public:
  /// `problem` must outlive the trial.
  Trial(const Problem& problem, const Layouts& layouts, Memory memory = space_memory());
  Trial(Problem&&, const Layouts&, Memory = Memory::host) = delete;

  Inputs inputs() const;
  Outputs outputs() const;
  const Operand& output(std::size_t position = 0) const { return outputs_[position]; }

  /// The memory of all the outputs, and setting it back to what it held at first.
  std::vector<Bytes> results() const;
  void restore() const;

  /// Only enqueues.
  void run(const Instance& on = instance()) const;

  /// Whether the outputs hold their answers, and nothing else has changed.
  testing::AssertionResult verdict() const;

  /// A failure that names the problem and the layouts.
  testing::AssertionResult failure() const;

 private:
  const Problem& problem_;
  Layouts layouts_;
  std::vector<Operand> inputs_;  ///< one that is also an output shares its memory
  std::vector<Operand> outputs_;
};

/// Whether each of `result` is what some number within the slack of the exact one rounds to.
testing::AssertionResult answers(const Output& output, const Values& result);

inline testing::AssertionResult answers(const Problem& problem, const Values& result) {
  return answers(problem.output(), result);
}

/// Stands for a schedule where the library is to choose.
inline constexpr std::string_view any_schedule;

/// Whether the trace's kernels are those of one call by `schedule`, with any copies it may make.
bool shows(const Trace& trace, std::string_view operation, std::string_view schedule);

/// Whether, with `forced` forced, the call runs the kernels of the schedule `expected` on the
/// caller's instance (none for empty outputs), and gets the trial's verdict.
testing::AssertionResult chooses(const Problem& problem, std::string_view expected,
                                 const Layouts& layouts, std::string_view forced = any_schedule);

/// As `chooses`, with `schedule` both forced and, unless it cannot take the problem, expected.
testing::AssertionResult solves(const Problem& problem, std::string_view schedule,
                                const Layouts& layouts = Layouts(1, right));

/// Whether the call, left to choose, copies that many of its tensors and gets the trial's verdict.
testing::AssertionResult repacks(const Problem& problem, int tensors, const Layouts& layouts);

}  // namespace quern::test
