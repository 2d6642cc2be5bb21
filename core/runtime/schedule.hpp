// The names of schedules, and the switches with which tests and benchmarks force one.
#pragma once

#include <string>
#include <string_view>

#include <quern/dims.hpp>

namespace quern::detail {

/// Both are string literals.
struct Label {
  bool operator==(const Label&) const = default;

  /// With `name` for its schedule, unless it has one.
  Label or_else(std::string_view name) const {
    return {operation, schedule.empty() ? name : schedule};
  }

  std::string_view operation;
  std::string_view schedule = {};
};

/// `quern::<operation>::<schedule>`. The string is made once, so a warm call allocates nothing.
const std::string& text_of(const Label& label);

/// While one lives, this thread's calls take the named schedule wherever it can hold the problem.
/// The name is the last part of the kernel's label, `quern::<operation>::<schedule>`. A
/// slash and a digit may follow, for one of its variants.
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

/// The same for all the schedules whose names begin with `prefix`.
bool take_family(std::string_view prefix, bool preferred);

/// The digit of the forced variant, or 0. It counts the entries of a table of tiles from 1, or for
/// Hopper's matmul the layers.
int forced_variant();

/// The most workspace that a call takes. One that could use more goes in slabs.
Index workspace_limit();

/// While one lives, this thread's calls have another limit.
class ForcedWorkspaceLimit {
 public:
  explicit ForcedWorkspaceLimit(Index bytes);
  ~ForcedWorkspaceLimit();
  ForcedWorkspaceLimit(const ForcedWorkspaceLimit&) = delete;
  ForcedWorkspaceLimit& operator=(const ForcedWorkspaceLimit&) = delete;

 private:
  Index previous_;
};

}  // namespace quern::detail
