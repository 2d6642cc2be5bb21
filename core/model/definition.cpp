#include "core/model/definition.hpp"

#include <algorithm>
#include <map>

#include "core/model/derivatives/reverse.hpp"
#include "core/model/graph/known.hpp"

namespace quern::detail::model {
namespace {

Value input_node(Graph& graph, Index number, const Port& port, const TensorRef& tensor) {
  Node node{Kind::input, port.type, tensor.extents(), {}, {.index = number}};
  if (!port.decides_extents) return graph.add(node);
  Words words(tensor.size());
  for (Index i = 0; i < tensor.size(); ++i)
    words[i] =
        read_word(tensor.data(), port.type, offset_of(i, tensor.extents(), tensor.strides()));
  return literal(graph, port.type, tensor.extents(), std::move(words));
}

/// Appends a port for the gradient of each that is named, and returns the numbers of those.
std::vector<int> add_gradient_ports(const std::vector<std::string>& names,
                                    const std::vector<Port>& sources, const char* kind,
                                    const std::string& prefix, std::vector<Port>& ports) {
  require(!names.empty(), "a gradient needs at least one ", kind);
  std::vector<int> numbers;
  for (const std::string& name : names) {
    Port port = sources[numbers.emplace_back(find_port(sources, name, kind))];
    require(is_floating(port.type) && !port.decides_extents, Quoted{name},
            " has no gradient, as it ",
            port.decides_extents ? "decides extents" : text("holds ", port.type));
    port.name = prefix + name;
    require(std::ranges::count(ports, port.name, &Port::name) == 0, "the name ", Quoted{port.name},
            " is taken: choose another prefix");
    ports.push_back(port);
  }
  return numbers;
}

}  // namespace

int find_port(const std::vector<Port>& ports, std::string_view name, const char* kind) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found != ports.end()) return static_cast<int>(found - ports.begin());
  std::string names;
  for (const Port& port : ports) names += text(names.empty() ? "" : ", ", Quoted{port.name});
  fail("there is no ", kind, ' ', Quoted{name}, "; there are: ", names);
}

std::string declaration_of(const Port& port) {
  if (!port.has_rank) return text(port.type, " of any rank");
  std::string extents;
  for (const auto& [size, name] : port.extents) {
    extents += text(extents.empty() ? "" : ", ", size >= 0      ? text(size)
                                                 : name.empty() ? "?"
                                                                : text(Quoted{name}));
  }
  return text(port.type, " [", extents, ']');
}

Definition::Definition(onnx::Network network)
    : network_(std::make_shared<const onnx::Network>(std::move(network))),
      inputs_(network_->inputs),
      outputs_(network_->outputs) {
  std::string refusals;
  for (const std::string& refusal : network_->refusals) refusals.append("\n  ").append(refusal);
  require(refusals.empty(), "it cannot run, because of", refusals);
  check_if_extents_are_fixed();
}

Definition Definition::gradient(const GradientOptions& options) const {
  Definition result = *this;
  Derivative& derivative = result.derivatives_.emplace_back();
  derivative.of =
      add_gradient_ports(options.of, outputs_, "output", options.prefix, result.inputs_);
  derivative.wrt =
      add_gradient_ports(options.wrt, inputs_, "input", options.prefix, result.outputs_);
  return result;
}

void Definition::check_if_extents_are_fixed() const {
  std::vector<TensorRef> outlines;
  for (const Port& input : inputs_) {
    Dims extents;
    for (const Extent& extent : input.extents) extents.push_back(extent.size);
    if (!input.has_rank || input.decides_extents || std::ranges::count(extents, -1) > 0) return;
    outlines.emplace_back(nullptr, input.type, Memory::host, extents, extents);
  }
  std::vector<const TensorRef*> given;
  given.reserve(outlines.size());
  for (const TensorRef& outline : outlines) given.push_back(&outline);
  Graph graph;
  trace(graph, given);
}

void Definition::check_extents(std::span<const TensorRef* const> given) const {
  std::map<std::string_view, std::pair<Index, Quoted>> named;
  for (std::size_t i = 0; i < network_->inputs.size(); ++i) {
    const Port& port = inputs_[i];
    const Dims& extents = given[i]->extents();
    const auto fits = [](const Extent& declared, Index size) {
      return declared.size < 0 || declared.size == size;
    };
    if (port.has_rank && !std::ranges::equal(port.extents, extents, fits)) {
      const bool is_reversed = std::equal(port.extents.rbegin(), port.extents.rend(),
                                          extents.begin(), extents.end(), fits);
      fail(Quoted{port.name}, " has the extents ", extents, ", but must be ", declaration_of(port),
           is_reversed ? "; are its dimensions reversed?" : "");
    }
    for (int dim = 0; dim < std::ssize(port.extents); ++dim) {
      const auto& [size, name] = port.extents[dim];
      if (size >= 0 || name.empty() || name == "?") continue;
      const auto& [first, owner] =
          named.try_emplace(name, extents[dim], Quoted{port.name}).first->second;
      require(first == extents[dim], "the extent ", Quoted{name}, " is ", first, " in ", owner,
              ", but ", extents[dim], " in ", Quoted{port.name});
    }
  }
}

Values Definition::trace(Graph& graph, std::span<const TensorRef* const> given) const {
  check_extents(given);
  Values inputs;
  for (Index i = 0; i < std::ssize(given); ++i)
    inputs.push_back(input_node(graph, i, inputs_[i], *given[i]));
  Values outputs = network_->lower(graph, inputs);
  std::size_t next = network_->inputs.size();
  for (const Derivative& derivative : derivatives_) {
    Values of;
    Values upstream;
    Values wrt;
    for (const int output : derivative.of) {
      require(inputs[next]->extents == outputs[output]->extents, Quoted{inputs_[next].name},
              " has the extents ", inputs[next]->extents, ", but ", Quoted{outputs_[output].name},
              " has ", outputs[output]->extents);
      of.push_back(outputs[output]);
      upstream.push_back(inputs[next++]);
    }
    for (const int input : derivative.wrt) wrt.push_back(inputs[input]);
    for (const Value gradient : pull_back(of, upstream, wrt)) outputs.push_back(gradient);
  }
  return outputs;
}

}  // namespace quern::detail::model
