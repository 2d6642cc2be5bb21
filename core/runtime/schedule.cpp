#include "core/runtime/schedule.hpp"

#include <forward_list>
#include <utility>

namespace quern::detail {
namespace {

std::string_view& forced() {
  thread_local std::string_view name;
  return name;
}

Index& limit() {
  thread_local Index bytes = Index{256} << 20;
  return bytes;
}

}  // namespace

const std::string& text_of(const Label& label) {
  thread_local std::forward_list<std::pair<Label, std::string>> texts;
  for (const auto& [known, text] : texts) {
    if (known == label) return text;
  }
  std::string text = "quern::";
  text.append(label.operation).append("::").append(label.schedule);
  return texts.emplace_front(label, std::move(text)).second;
}

ForcedSchedule::ForcedSchedule(std::string_view name) : previous_(std::exchange(forced(), name)) {}

ForcedSchedule::~ForcedSchedule() { forced() = previous_; }

bool take_schedule(std::string_view name, bool preferred) {
  return forced().empty() ? preferred : forced().substr(0, forced().find('/')) == name;
}

bool take_family(std::string_view prefix, bool preferred) {
  return forced().empty() ? preferred : forced().starts_with(prefix);
}

int forced_variant() {
  return forced().find('/') == std::string_view::npos ? 0 : forced().back() - '0';
}

Index workspace_limit() { return limit(); }

ForcedWorkspaceLimit::ForcedWorkspaceLimit(Index bytes)
    : previous_(std::exchange(limit(), bytes)) {}

ForcedWorkspaceLimit::~ForcedWorkspaceLimit() { limit() = previous_; }

}  // namespace quern::detail
