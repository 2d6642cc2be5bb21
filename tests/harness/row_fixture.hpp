// Suites that run softmaxes or norms on each of their schedules, with problems cut to fit it.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "tests/cases/rows.hpp"
#include "tests/harness/samples.hpp"

namespace quern::test {

/// Each of `operations` in every type on every schedule.
inline std::vector<Sample> row_variants(std::initializer_list<std::string_view> operations) {
  std::vector<Sample> samples = all_samples();
  std::erase_if(samples, [&](const Sample& sample) {
    return std::ranges::find(operations, sample.operation) == operations.end();
  });
  return samples;
}

/// Half of those. The two softmaxes share their kernels, as do the two norms, so this still has
/// every kernel, and each operation in a wide and in a 16-bit type.
inline std::vector<Sample> row_kernels(std::initializer_list<std::string_view> operations) {
  std::vector<Sample> samples = row_variants(operations);
  std::erase_if(samples, [](const Sample& sample) {
    return (sample.operation == "softmax" || sample.operation == "layer_norm") !=
           (sample.type == ElementType::float32 || sample.type == ElementType::bfloat16);
  });
  return samples;
}

/// Without the schedules that take only the common options.
inline std::vector<Sample> taking_all_options(std::vector<Sample> samples) {
  std::erase_if(samples, [](const Sample& sample) { return holds_strips(sample.schedule); });
  return samples;
}

class RowTest : public SampleTest {
 protected:
  static std::string_view operation() { return GetParam().operation; }
  static std::string_view schedule() { return GetParam().schedule; }
  static ElementType type() { return GetParam().type; }

  /// Elements in a pack.
  static Index pack() { return pack_bytes / size_of(type()); }

  /// The fewest rows from `wanted` on that the schedule holds.
  static Index rows(Index wanted) {
    return holds_strips(schedule()) ? (wanted + pack() - 1) / pack() * pack() : wanted;
  }

  /// The longest row up to `wanted` that it holds.
  static Index length(Index wanted) {
    return std::min(wanted, longest_row_held_by(schedule(), type()));
  }

  /// A matrix, with its rows repeated until the schedule holds them.
  static Values fitted(const Values& matrix) {
    Values result = filled({rows(matrix.extents[0]), matrix.extents[1]}, 0);
    for (Index i = 0; i < result.size(); ++i)
      result.elements[i] = matrix.elements[i % matrix.size()];
    return result;
  }

  /// `wanted`, or as much of it as the schedule takes.
  static Extras extras(Extras wanted) {
    return holds_strips(schedule()) ? std::min(wanted, Extras::common) : wanted;
  }

  /// For a schedule that takes only some strides, these are the layouts of `x` and `y` alike.
  static std::vector<Layout> held_layouts() { return layouts_held_by(schedule()); }

  /// A random one for each tensor, as far as the schedule allows.
  static Layouts random_layouts(const Problem& problem) {
    const auto one_of = [](const auto& layouts) {
      return layouts[random_integer(0, std::ssize(layouts) - 1)];
    };
    const Layout shared = one_of(held_layouts());
    if (holds_strips(schedule())) return {shared};
    Layouts layouts(problem.inputs.size() + problem.outputs.size());
    for (Layout& layout : layouts) layout = one_of(all_layouts);
    if (!holds_any_strides(schedule())) layouts[0] = layouts[problem.inputs.size()] = shared;
    return layouts;
  }

  /// Whether the schedule solves `problem` in the layout that it is meant for.
  static testing::AssertionResult solves_at_home(const Problem& problem) {
    return solves(problem, schedule(), {held_layouts().front()});
  }

  /// Whether it does so there, and in a few random layouts.
  static testing::AssertionResult solves_anywhere(const Problem& problem, int draws = 2) {
    testing::AssertionResult result = solves_at_home(problem);
    for (int draw = 0; result && draw < draws; ++draw) {
      result = solves(problem, schedule(), random_layouts(problem));
    }
    return result;
  }
};

}  // namespace quern::test

/// Runs `Suite`, a `RowTest`, on each of the samples that follow.
#define QUERN_TEST_ROWS(Suite, ...)                                 \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(__VA_ARGS__), \
                           testing::PrintToStringParamName())
