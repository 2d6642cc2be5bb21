#include "tests/harness/samples.hpp"

#include <stdexcept>

namespace quern::test {

const std::vector<Operation>& all_operations() {
  static const std::vector<Operation> operations = {
      {"axpby", {"x", "y"}, {"packed", "scalar"}},
      {"softmax", {"x", "y"}, {"strided", "registers", "online"}},
      {"transpose", {"x", "y"}, {"packed", "scalar", "packed_tiles", "tiles"}},
      {"matmul", {"a", "b", "c"}, {"small_tiles", "tiles"}},
      {"attention", {"q", "k", "v", "out"}, {"tiles"}}};
  return operations;
}

Problem sample_problem(std::string_view operation, ElementType type) {
  const Dims extents{2, 67, 141};
  if (operation == "axpby") return axpby_problem(type, 0.3, uniform(extents), 2, uniform(extents));
  if (operation == "softmax") return softmax_problem(type, uniform(extents, 4));
  if (operation == "transpose") return transpose_problem(type, uniform(extents));
  if (operation == "matmul") {
    return matmul_problem(type, uniform(extents), uniform({2, 141, 19}), uniform({2, 67, 19}),
                          {.alpha = 0.3, .beta = 2});
  }
  if (operation == "attention") {
    return attention_problem(type, uniform({2, 35, 11}, 2), uniform({2, 141, 11}, 2),
                             uniform({2, 141, 13}), {.causal = Causal::bottom_right});
  }
  throw std::logic_error("there is no sample of " + std::string(operation));
}

Layouts Sample::layouts() const {
  const bool copies_lines =
      operation == "transpose" && (schedule == "packed" || schedule == "scalar");
  return {padded, copies_lines ? padded_columns : padded};
}

std::string Sample::label() const {
  return "quern::" + std::string(operation) + "::" + std::string(schedule);
}

std::vector<Sample> all_samples() {
  std::vector<Sample> samples;
  for (const Operation& operation : all_operations()) {
    for (const std::string_view schedule : operation.schedules) {
      for (const ElementType type : data_types) samples.push_back({operation.name, schedule, type});
    }
  }
  return samples;
}

}  // namespace quern::test
