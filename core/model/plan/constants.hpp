// A model's weights, and what its plans have worked out from those alone.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "core/model/onnx/tensors.hpp"
#include "core/model/plan/schedule.hpp"

namespace quern::detail::model {

/// A model and its gradients share one.
class Constants {
 public:
  Constants(const Executor& executor, const std::vector<onnx::StoredTensor>& weights,
            Precision precision);

  /// Throws unless the instance's kernels can read them.
  void check_reachable(const Executor& executor) const;

  Index weight_bytes() const { return weights_->bytes; }

  /// As `schedule`. If the plan reads a constant that no living plan does, this computes it and
  /// waits.
  Plan plan(const Executor& executor, Graph& graph, const Values& outputs,
            std::vector<Dims> strides);

 private:
  /// Of how a constant is made.
  using Fingerprint = std::array<std::uint64_t, 2>;
  class Folding;

  Memory memory_;
  Precision precision_;
  SharedBlock weights_;
  std::vector<const void*> addresses_;
  std::mutex mutex_;
  std::map<Fingerprint, std::weak_ptr<const Block>> derived_;
};

}  // namespace quern::detail::model
