// Made-up tensors for all of a model's inputs and outputs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/model/runner.hpp"

namespace quern::detail::model {

/// What the command line says of extents that the file leaves open.
struct OpenExtents {
  std::map<std::string, Index> named;
  Index others = 16;
};

/// Row-major. Numbers are from 0 to 1, flags are true, and integers are 0.
class Samples {
 public:
  /// `model` is `network`, or a gradient of it in the outputs `of`.
  Samples(const Executor& executor, const Runner& network, const Runner& model,
          const std::vector<std::string>& of, const OpenExtents& open);

  std::vector<ModelInput> inputs;
  std::vector<ModelOutput> outputs;

 private:
  MutableTensorRef make(const Executor& executor, ElementType type, const Dims& extents);

  std::vector<SharedBlock> blocks_;
};

}  // namespace quern::detail::model
