// A model that has been read and checked. It has no extents yet, and does not refer to its file.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <quern/model_ports.hpp>

#include "core/model/onnx/operator.hpp"

namespace quern::detail::model::onnx {

/// Its tensors are numbered: the inputs, then the weights, then the nodes' outputs. -1 is none.
struct Network {
  struct Weight {
    ElementType type = {};
    Dims extents;
    std::shared_ptr<const Words> values;
  };

  struct Step {
    std::string title;
    Lowering lowering;
    std::vector<int> inputs;
    std::vector<int> outputs;
    bool follows_extents = false;  ///< as in `Origin`
  };

  /// Adds its primitives to the graph of `given`, and returns the outputs.
  Values lower(Graph& graph, const Values& given) const;

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Weight> weights;
  std::vector<Step> steps;
  std::vector<int> results;
  int tensors = 0;
  std::vector<std::string> refusals;  ///< all that is not supported; unless empty, it cannot run
};

/// Holds a file's bytes while its weights are on their way to a device.
class Reading {
 public:
  /// `path` is where external data is looked for. Throws unless the file is whole and consistent.
  Reading(std::string bytes, const std::filesystem::path& path, const Types& types);
  Reading(const Reading&) = delete;
  Reading& operator=(const Reading&) = delete;

  Network network;
  std::vector<StoredTensor> stored;  ///< for each of its weights

 private:
  std::string bytes_;
  File file_;
};

}  // namespace quern::detail::model::onnx
