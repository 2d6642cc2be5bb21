#include "tests/harness/samples.hpp"

#include <stdexcept>

namespace quern::test {

const std::vector<Operation>& all_operations() {
  static const std::vector<std::string_view> rows(row_schedules.begin(), row_schedules.end());
  static const std::vector<std::string_view> copies = {"packed", "scalar", "packed_tiles", "boxes"};
  static const std::vector<std::string_view> products(matmul_schedules.begin(),
                                                      matmul_schedules.end());
  static const std::vector<std::string_view> heads(attention_schedules.begin(),
                                                   attention_schedules.end());
  static const std::vector<Operation> operations = {{"axpby", {"packed", "scalar"}},
                                                    {"softmax", rows},
                                                    {"log_softmax", rows},
                                                    {"layer_norm", rows},
                                                    {"rms_norm", rows},
                                                    {"transpose", copies},
                                                    {"permute", copies},
                                                    {"matmul", products},
                                                    {"attention", heads},
                                                    {"attention_varlen", heads}};
  return operations;
}

Problem sample_problem(std::string_view operation, ElementType type) {
  const Dims extents{2, 67, 141};
  if (operation == "axpby") return axpby_problem(type, 0.3, uniform(extents), 2, uniform(extents));
  if (is_row_operation(operation)) return row_problem(operation, type, uniform({8, 3, 141}, 4));
  if (operation == "transpose") return transpose_problem(type, uniform(extents));
  if (operation == "permute") return permute_problem(type, uniform(extents), {2, 0, 1});
  if (operation == "matmul") {
    return matmul_problem(type, uniform(extents), uniform({2, 141, 19}), uniform({2, 67, 19}),
                          {.alpha = 0.3, .beta = 2});
  }
  if (operation == "attention") {
    return attention_problem(type, uniform({2, 35, 11}, 2), uniform({2, 141, 11}, 2),
                             uniform({2, 141, 13}), {.causal = Causal::bottom_right});
  }
  if (operation == "attention_varlen") {
    return varlen_problem(
        type, uniform({45, 2, 11}, 2), uniform({141, 2, 11}, 2), uniform({141, 2, 13}),
        {.queries = {0, 35, 36, 45}, .keys = {0, 9, 10, 141}}, {.causal = Causal::bottom_right});
  }
  throw std::logic_error("there is no sample of " + std::string(operation));
}

Layouts Sample::layouts() const {
  if (is_row_operation(operation)) return {layouts_held_by(schedule).front()};
  if (schedule == "packed" || schedule == "scalar") {
    if (operation == "transpose") return {padded, padded_columns};
    if (operation == "permute") return {padded, padded_left};
  }
  return {padded};
}

std::vector<Sample> all_samples() {
  std::vector<Sample> samples;
  for (const Operation& operation : all_operations()) {
    for (const std::string_view schedule : operation.schedules) {
      for (const ElementType type : data_types) {
        if (holds_type(schedule, type)) samples.push_back({operation.name, schedule, type});
      }
    }
  }
  return samples;
}

std::vector<Sample> available_samples(ElementType type) {
  std::vector<Sample> samples = all_samples();
  std::erase_if(samples, [&](const Sample& sample) {
    return sample.type != type || !has_schedule(sample.schedule);
  });
  return samples;
}

}  // namespace quern::test
