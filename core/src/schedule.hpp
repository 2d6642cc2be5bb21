// The switch with which tests and benchmarks force a schedule.
#pragma once

#include <string_view>

namespace quern::detail {

/// While one lives, this thread's calls take the named schedule wherever it can hold the problem.
/// The name is the last part of the kernel's label, `quern::<operation>::<schedule>`.
class ForcedSchedule {
 public:
  explicit ForcedSchedule(std::string_view name);
  ~ForcedSchedule();
  ForcedSchedule(const ForcedSchedule&) = delete;
  ForcedSchedule& operator=(const ForcedSchedule&) = delete;

 private:
  std::string_view previous_;
};

/// Whether to take a schedule that can hold the problem: `preferred`, unless one is forced. An
/// operation asks for each of its schedules in turn, but for the last, which holds every problem.
bool take_schedule(std::string_view name, bool preferred = true);

}  // namespace quern::detail
