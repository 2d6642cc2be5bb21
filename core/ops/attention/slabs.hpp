// The plan of attention's launches, in slabs of sequences or heads if its copies and partial
// results would outgrow the workspace.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "core/ops/attention/choice.hpp"
#include "core/ops/attention/split.hpp"

namespace quern::detail {

/// A problem with its schedule, and its places in the workspace.
struct AttentionPlan {
  AttentionPlan(const AttentionProblem& given, const AttentionOffer& offer);

  /// Enqueues the inputs' copies, and returns the problem on those.
  AttentionProblem copy_in(const Executor& executor, void* workspace) const;

  /// Enqueues the output's way back from its copy, if it has one.
  void copy_out(const Executor& executor, void* workspace) const;

  AttentionProblem problem;
  AttentionChoice choice;
  std::array<std::optional<Repacked>, 4> copies;
  KeySplit split;
  Index bytes = 0;
};

using OfferFor = std::function<AttentionOffer(const AttentionProblem&)>;

/// Plans that together solve the problem of `whole`, each within the workspace's limit.
std::vector<AttentionPlan> slabs_of(const AttentionPlan& whole, const OfferFor& offer_for);

}  // namespace quern::detail
