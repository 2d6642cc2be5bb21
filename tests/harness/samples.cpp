#include "tests/harness/samples.hpp"

#include <algorithm>
#include <stdexcept>

namespace quern::test {

const std::vector<Operation>& all_operations() {
  const auto all = [](const auto& schedules) {
    return std::vector(schedules.begin(), schedules.end());
  };
  static const std::vector<std::string_view> copies = {"packed", "scalar", "packed_tiles", "boxes"};
  static const std::vector<Operation> operations = {{"axpby", {"packed", "scalar"}},
                                                    {"softmax", all(row_schedules)},
                                                    {"log_softmax", all(row_schedules)},
                                                    {"layer_norm", all(row_schedules)},
                                                    {"rms_norm", all(row_schedules)},
                                                    {"transpose", copies},
                                                    {"permute", copies},
                                                    {"matmul", all(matmul_schedules)},
                                                    {"attention", all(attention_schedules)},
                                                    {"attention_varlen", all(attention_schedules)},
                                                    {"attention_paged", all(paged_schedules)},
                                                    {"merge_attention", {"rows"}}};
  return operations;
}

namespace {

Problem attention_sample(std::string_view operation, ElementType type, bool has_options) {
  const auto setup_for = [&](const Dims& scores) {
    const AttentionSetup setup{.causal = Causal::bottom_right, .lse = has_options};
    return has_options ? with_general_options(setup, scores) : setup;
  };
  if (operation == "attention_varlen") {
    return varlen_problem(
        type, uniform({45, 2, 11}, 2), uniform({141, 2, 11}, 2), uniform({141, 2, 13}),
        {.queries = {0, 35, 36, 45}, .keys = {0, 9, 10, 141}}, setup_for({2, 141}));
  }
  if (operation == "attention_paged") {
    return paged_problem(type, uniform({3, 4, 5, 11}, 2), random_cache({141, 2, 70}, 6, 2, 11),
                         setup_for({4, 5, 144}));
  }
  return attention_problem(type, uniform({2, 35, 11}, 2), uniform({2, 141, 11}, 2),
                           uniform({2, 141, 13}), setup_for({35, 141}));
}

}  // namespace

Problem Sample::problem(bool has_options) const {
  const Dims extents{2, 67, 141};
  if (operation == "axpby") return axpby_problem(type, 0.3, uniform(extents), 2, uniform(extents));
  if (is_row_operation(operation)) {
    const Index length = std::min<Index>(141, longest_row_held_by(schedule, type) - 1);
    const Extras extras = needs_packs_of_rows(schedule) ? Extras::common : Extras::general;
    return row_problem(operation, type, uniform({8, 3, length}, 4),
                       has_options ? extras : Extras::none);
  }
  if (operation == "transpose") return transpose_problem(type, uniform(extents));
  if (operation == "permute") return permute_problem(type, uniform(extents), {2, 0, 1});
  if (operation == "matmul") {
    MatmulSetup setup{.alpha = 0.3, .beta = 2};
    if (has_options) setup = {.bias = uniform({19}), .activation = Activation::gelu};
    return random_matmul(type, extents, {2, 141, 19}, {2, 67, 19}, setup);
  }
  if (operation.starts_with("attention")) return attention_sample(operation, type, has_options);
  if (operation == "merge_attention")
    return random_merge(type, {19, 2, 7, 13}, {.lse = has_options});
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
    return sample.type != type || !has_schedule(sample.operation, sample.schedule);
  });
  return samples;
}

}  // namespace quern::test
