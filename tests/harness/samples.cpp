#include "tests/harness/samples.hpp"

namespace quern::test {

std::vector<Sample> all_samples() {
  std::vector<Sample> samples;
  for (const Case& operation : all_cases()) {
    for (const std::string_view schedule : operation.schedules) {
      for (const ElementType type : data_types) {
        if (operation.name.ends_with("double_backward") && size_of(type) == 2) continue;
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
