// libFuzzer's target. Any bytes must give a graph and its two derivatives, or a refusal.
#include <cstdint>
#include <deque>
#include <stdexcept>

#include "core/model/definition.hpp"

namespace quern::detail::model {
namespace {

/// Open extents are `open`, and so are the values that decide extents.
class Outlines {
 public:
  explicit Outlines(Index open) : open_(open) {}

  void add(const Port& port, const Dims& extents) {
    require(!port.decides_extents || count_of(extents) <= most_known, "too many values");
    const void* const data = port.type == ElementType::int64 ? static_cast<void*>(&open_) : &real_;
    Dims strides = extents;
    for (int dim = 0; dim < strides.size(); ++dim) strides[dim] = 0;
    given.push_back(&tensors_.emplace_back(data, port.type, Memory::host, extents, strides));
  }

  void add(const Port& port) {
    Dims extents;
    for (const Extent& extent : port.extents)
      extents.push_back(extent.size < 0 ? open_ : extent.size);
    add(port, extents);
  }

  std::vector<const TensorRef*> given;

 private:
  Index open_;
  double real_ = 2;
  std::deque<TensorRef> tensors_;
};

std::vector<std::string> differentiable(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) {
    if (is_floating(port.type) && !port.decides_extents) names.push_back(port.name);
  }
  return names;
}

void try_model(std::string bytes) {
  Outlines inputs(std::ssize(bytes) % 4);
  onnx::Reading reading(std::move(bytes), "model.onnx", {});
  for (const onnx::StoredTensor& weight : reading.stored) weight.read(0, min(weight.size(), 4096));
  Definition model(std::move(reading.network));
  for (const Port& port : model.inputs()) inputs.add(port);
  for (const char* const prefix : {"d", "dd", "unused"}) {
    Graph graph;
    const Values outputs = model.trace(graph, inputs.given);
    const std::vector<Port> ports = model.outputs();
    for (std::size_t i = 0; i < ports.size(); ++i) {
      if (is_floating(ports[i].type)) inputs.add(ports[i], outputs[i]->extents);
    }
    model = model.gradient({differentiable(ports), differentiable(model.inputs()), prefix});
  }
}

}  // namespace
}  // namespace quern::detail::model

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    quern::detail::model::try_model({data, data + size});
  } catch (const std::invalid_argument&) {
    return 0;
  }
  return 0;
}
