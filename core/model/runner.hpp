// All that is behind a `quern::Model`: it checks a run's tensors, and finds or makes their plan.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "core/model/definition.hpp"
#include "core/model/plan/constants.hpp"
#include "core/model/recent.hpp"

namespace quern::detail::model {

/// The plans that graphs have captured, whose constants must outlive those. Neither a graph's end
/// nor a capture may free memory, so they go when the next plan is made, or with the model.
class CapturedPlans {
 public:
  void keep(const Allocator& capturing, std::shared_ptr<const Plan> plan);
  void drop_unused();

 private:
  std::mutex mutex_;
  std::vector<std::pair<std::weak_ptr<void>, std::shared_ptr<const Plan>>> entries_;
};

/// Any thread may call. An error is a `std::invalid_argument`, unless a file cannot be read.
class Runner {
 public:
  Runner(Definition definition, std::shared_ptr<Constants> constants);

  static std::shared_ptr<const Runner> load(const Executor& executor,
                                            const std::filesystem::path& file,
                                            const ModelOptions& options);
  std::shared_ptr<const Runner> gradient(const GradientOptions& options) const;

  const Definition& definition() const { return definition_; }
  const Constants& constants() const { return *constants_; }

  Dims extents_of(std::string_view output, ModelInputs inputs) const;

  /// Those of every output.
  std::shared_ptr<const std::vector<Dims>> output_extents(ModelInputs inputs) const;

  std::shared_ptr<const Plan> plan(const Executor& executor, ModelInputs inputs,
                                   ModelOutputs outputs) const;

  /// It calls `after(step)`, if that is given.
  void run(const Executor& executor, ModelInputs inputs, ModelOutputs outputs,
           const std::function<void(const Step&)>& after = {}) const;

 private:
  class Binding;

  std::shared_ptr<const Plan> plan(const Executor& executor, const Binding& binding) const;

  Definition definition_;
  std::shared_ptr<Constants> constants_;
  std::vector<std::string> labels_;  ///< the ports' names, as errors print them
  mutable Recent<std::vector<Dims>> extents_;
  mutable Recent<Plan> plans_;
  mutable CapturedPlans captured_;
};

}  // namespace quern::detail::model
