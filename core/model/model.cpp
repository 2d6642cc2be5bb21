#include <quern/model.hpp>

#include "core/model/runner.hpp"

namespace quern {

Model::Shared Model::load(const detail::Executor& executor, const std::filesystem::path& file,
                          const ModelOptions& options) {
  return detail::model::Runner::load(executor, file, options);
}

const std::vector<Port>& Model::inputs() const { return runner_->definition().inputs(); }
const std::vector<Port>& Model::outputs() const { return runner_->definition().outputs(); }

Dims Model::infer_extents(std::string_view output, ModelInputs inputs) const {
  return runner_->extents_of(output, inputs);
}

Model Model::gradient(const GradientOptions& options) const {
  return Model(runner_->gradient(options));
}

void Model::enqueue(const detail::Executor& executor, ModelInputs inputs,
                    ModelOutputs outputs) const {
  runner_->run(executor, inputs, outputs);
}

}  // namespace quern
