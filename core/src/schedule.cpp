#include "core/src/schedule.hpp"

#include <utility>

namespace quern::detail {
namespace {

std::string_view& forced() {
  thread_local std::string_view name;
  return name;
}

}  // namespace

ForcedSchedule::ForcedSchedule(std::string_view name) : previous_(std::exchange(forced(), name)) {}

ForcedSchedule::~ForcedSchedule() { forced() = previous_; }

bool take_schedule(std::string_view name, bool preferred) {
  return forced().empty() ? preferred : forced() == name;
}

}  // namespace quern::detail
