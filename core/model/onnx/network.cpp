#include "core/model/onnx/network.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/model/onnx/order.hpp"

namespace quern::detail::model::onnx {
namespace {

const Operator* find_operator(const Node& node) {
  static const auto table = [] {
    std::map<std::string_view, Operator> all;
    for (const auto family :
         {elementwise_operators, reduction_operators, shape_operators, indexing_operators,
          layer_operators, contraction_operators, attention_operators, window_operators,
          resampling_operators, recurrent_operators}) {
      for (const Operator& entry : family()) all.emplace(entry.name, entry);
    }
    return all;
  }();
  const auto found = table.find(node.op);
  return is_standard(node) && found != table.end() ? &found->second : nullptr;
}

/// The letter of a `Signature` for each of the node's inputs.
std::string roles_of(const Node& node, Signature signature) {
  std::string roles(signature);
  std::erase(roles, '?');
  const bool has_any_number = signature.ends_with('*');
  if (has_any_number) roles.assign(max(node.inputs.size(), 1U), signature[0]);
  const std::size_t needed = has_any_number ? roles.size() : min(signature.find('?'), roles.size());
  require(node.inputs.size() <= roles.size(), "it has too many inputs");
  for (std::size_t i = 0; i < needed; ++i)
    require(i < node.inputs.size() && !node.inputs[i].empty(), "it lacks input ", i);
  return roles;
}

class Binder {
 public:
  Binder(const File& file, const std::filesystem::path& path, const Types& types, Reading& reading)
      : file_(file),
        path_(path),
        types_(types),
        network_(reading.network),
        stored_(reading.stored) {}

  void bind() {
    for (const Declaration& input : file_.inputs) {
      network_.inputs.push_back(port_of(input, "the input "));
      number(input.name);
    }
    std::set<std::string_view> used;
    for (const Node& node : file_.nodes) used.insert(node.inputs.begin(), node.inputs.end());
    for (const Declaration& output : file_.outputs) used.insert(output.name);
    for (const Tensor& tensor : file_.initializers) {
      if (used.contains(tensor.name)) bind_weight(tensor);
    }
    check_sharing(stored_);
    for (const Node& node : file_.nodes) bind_node(node);
    std::set<std::string_view> listed;
    for (const Declaration& output : file_.outputs) {
      if (!listed.insert(output.name).second) continue;
      network_.outputs.push_back(port_of(output, "the output "));
      network_.results.push_back(number(output.name));
    }
    network_.tensors = static_cast<int>(numbers_.size());
    find_inputs_that_decide_extents();
    find_steps_that_follow_extents();
  }

 private:
  int number(std::string_view name) {
    return name.empty() ? -1 : numbers_.emplace(name, numbers_.size()).first->second;
  }

  /// Notes what `action` finds wrong, and returns whether that is nothing.
  template <class Action, class... Parts>
  bool attempt(const Action& action, const Parts&... subject) {
    try {
      action();
      return true;
    } catch (const std::invalid_argument& error) {
      network_.refusals.push_back(text(subject..., ": ", error.what()));
      return false;
    }
  }

  Port port_of(const Declaration& declared, const char* role) {
    Port port{.name = std::string(declared.name), .has_rank = declared.extents.has_value()};
    const auto describe = [&] {
      port.type = types_(declared.type);
      if (!declared.extents) return;
      Dims least;
      for (const auto& [size, name] : *declared.extents) {
        port.extents.push_back({size, std::string(name)});
        least.push_back(max(size, 0));
      }
      count_of(least);
    };
    attempt(describe, role, Quoted{declared.name});
    return port;
  }

  void bind_weight(const Tensor& tensor) {
    number(tensor.name);
    const Quoted name{tensor.name};
    if (!attempt([&] { types_(tensor.type); }, "the tensor ", name)) {
      network_.weights.emplace_back();
      return;
    }
    within([&] { stored_.emplace_back(tensor, types_, path_); }, "the tensor ", name);
    const StoredTensor& stored = stored_.back();
    network_.weights.push_back({stored.type(), stored.extents(), stored.words()});
  }

  bool is_true_constant(int tensor) const {
    const Index weight = tensor - std::ssize(network_.inputs);
    if (!is_below(weight, std::ssize(network_.weights))) return false;
    const std::shared_ptr<const Words>& words = network_.weights[weight].values;
    return words && std::ranges::count(*words, Word{}) == 0;
  }

  void bind_node(const Node& node) {
    Network::Step& step = network_.steps.emplace_back();
    step.title = title_of(node);
    for (const std::string_view name : node.inputs) step.inputs.push_back(number(name));
    for (const std::string_view name : node.outputs) step.outputs.push_back(number(name));
    while (step.outputs.back() < 0 && node.op != "Split") step.outputs.pop_back();
    std::string& roles = roles_.emplace_back();
    const auto load = [&] {
      const Operator* const found = find_operator(node);
      require(found != nullptr, "the operator is not supported");
      require(file_.opset >= found->since, "it is supported from operator set ", found->since,
              " on");
      require(step.outputs.size() <= found->outputs, "it has too many outputs");
      roles = roles_of(node, found->inputs);
      Attributes attributes(node, file_.opset, types_, path_);
      for (std::size_t i = 0; i < step.inputs.size(); ++i) {
        if (is_true_constant(step.inputs[i])) attributes.note_true_input(i);
      }
      step.lowering = found->load(attributes);
      attributes.check_all_read();
    };
    attempt(load, step.title);
  }

  /// The host reads those, so they must be small. One of open extents can be a shape itself, but is
  /// data if a shape is computed from it.
  void find_inputs_that_decide_extents() {
    std::vector<const Network::Step*> decides_for(network_.tensors);
    std::vector<bool> is_computed_with(network_.tensors);
    for (std::size_t i = network_.steps.size(); i-- > 0;) {
      const Network::Step& step = network_.steps[i];
      const Network::Step* later = nullptr;
      for (const int output : step.outputs) {
        if (output >= 0 && decides_for[output] != nullptr) later = decides_for[output];
      }
      for (std::size_t j = 0; j < min(step.inputs.size(), roles_[i].size()); ++j) {
        const Network::Step* const reason = roles_[i][j] == 'e'   ? &step
                                            : roles_[i][j] == 'x' ? later
                                                                  : nullptr;
        if (step.inputs[j] < 0 || reason == nullptr) continue;
        decides_for[step.inputs[j]] = reason;
        if (reason != &step) is_computed_with[step.inputs[j]] = true;
      }
    }
    for (std::size_t i = 0; i < network_.inputs.size(); ++i) {
      if (decides_for[i] == nullptr) continue;
      Port& input = network_.inputs[i];
      input.decides_extents = true;
      double size = 1;
      for (const Extent& extent : input.extents) size *= static_cast<double>(max(extent.size, 1));
      const auto is_open = [](const Extent& extent) { return extent.size < 0; };
      const bool is_small =
          size <= most_known && ((input.extents.size() <= 1 && !is_computed_with[i]) ||
                                 std::ranges::none_of(input.extents, is_open));
      if (!is_small) {
        network_.refusals.push_back(text(
            decides_for[i]->title, ": its extents depend on the data in ", Quoted{input.name}));
      }
    }
  }

  void find_steps_that_follow_extents() {
    enum Source : std::uint8_t { weights, extents, data };
    const auto may_change = [](const Port& input) {
      return !input.has_rank || input.decides_extents ||
             std::ranges::any_of(input.extents, [](const Extent& one) { return one.size < 0; });
    };
    if (std::ranges::none_of(network_.inputs, may_change)) return;
    std::vector<Source> sources(network_.tensors, weights);
    for (std::size_t i = 0; i < network_.inputs.size(); ++i)
      sources[i] = network_.inputs[i].decides_extents ? extents : data;
    for (std::size_t i = 0; i < network_.steps.size(); ++i) {
      Network::Step& step = network_.steps[i];
      Source source = weights;
      for (const int input : step.inputs)
        source = std::max(source, input < 0 ? weights : sources[input]);
      if (roles_[i].starts_with('s')) source = std::min(source, extents);
      step.follows_extents = source == extents;
      for (const int output : step.outputs) {
        if (output >= 0) sources[output] = source;
      }
    }
  }

  const File& file_;
  const std::filesystem::path& path_;
  const Types& types_;
  Network& network_;
  std::vector<StoredTensor>& stored_;
  std::map<std::string_view, int> numbers_;
  std::vector<std::string> roles_;
};

}  // namespace

Reading::Reading(std::string bytes, const std::filesystem::path& path, const Types& types)
    : bytes_(std::move(bytes)), file_(parse(bytes_)) {
  require(!file_.outputs.empty(), "it has no outputs");
  if (file_.opset > newest_opset) {
    network.refusals.push_back(
        text("operator set ", file_.opset, ": the newest that is supported is ", newest_opset));
  }
  put_in_order(file_);
  Binder(file_, path, types, *this).bind();
}

Values Network::lower(Graph& graph, const Values& given) const {
  Values all(given.begin(), given.begin() + std::ssize(inputs));
  for (Index index = 0; const Weight& weight : weights) {
    all.push_back(graph.add(
        {Kind::weight, weight.type, weight.extents, {}, {.index = index++}, weight.values}));
  }
  all.resize(tensors);
  for (const Step& step : steps) {
    Arguments arguments{graph, {}, step.outputs.size()};
    for (const int input : step.inputs) arguments.all.push_back(input < 0 ? Value() : all[input]);
    graph.origin = {step.title, step.follows_extents};
    const Values made = within([&] { return step.lowering(arguments).all; }, step.title);
    for (std::size_t i = 0; i < step.outputs.size(); ++i) {
      if (step.outputs[i] >= 0) all[step.outputs[i]] = made[i];
    }
  }
  graph.origin = {};
  Values values;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Value value = all[results[i]];
    // With another type for its arithmetic, a model may keep statistics in a wider one.
    require(value->type == outputs[i].type ||
                (is_floating(value->type) && is_floating(outputs[i].type)),
            "the output ", Quoted{outputs[i].name}, " is declared to hold ", outputs[i].type,
            ", but is ", value);
    values.push_back(cast(value, outputs[i].type));
  }
  return values;
}

}  // namespace quern::detail::model::onnx
