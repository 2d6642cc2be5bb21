#include "core/model/onnx/order.hpp"

#include <algorithm>
#include <map>

#include "core/model/onnx/operator.hpp"

namespace quern::detail::model::onnx {
namespace {

/// None for one of strings or a sparse one, which stays a node and is refused.
std::optional<Tensor> as_initializer(const Node& node) {
  if (!is_standard(node) || node.op != "Constant" || node.outputs.size() != 1 ||
      node.attributes.size() != 1)
    return std::nullopt;
  const Attribute& value = node.attributes[0];
  const bool has_reals = value.name.starts_with("value_float");
  Tensor tensor;
  if (value.name == "value" && !value.tensors.empty()) {
    tensor = value.tensors[0];
  } else if (has_reals || value.name.starts_with("value_int")) {
    tensor.type = has_reals ? 1 : 7;
    tensor.reals = value.reals;
    tensor.integers = value.integers;
    if (value.name.ends_with('s'))
      tensor.extents = {std::ssize(value.reals) + std::ssize(value.integers)};
  } else {
    return std::nullopt;
  }
  tensor.name = node.outputs[0];
  return tensor;
}

class Sorter {
 public:
  explicit Sorter(File& file) : file_(file), marks_(file.nodes.size()) {
    for (const Tensor& tensor : file.initializers) define(tensor.name, {.tensor = &tensor});
    // Older exporters list the weights among the inputs.
    std::erase_if(file.inputs,
                  [&](const Declaration& input) { return sources_.contains(input.name); });
    for (const Declaration& input : file.inputs) define(input.name, {});
    for (Node& node : file.nodes) {
      require(!node.op.empty(), "a node has no operator");
      for (const std::string_view output : node.outputs) {
        if (!output.empty()) define(output, {.node = &node});
      }
    }
  }

  /// PyTorch writes `x[mask] = number` as a scatter of that number to the mask's NonZero.
  void merge_masked_fill(Node& node) {
    if (!is_standard(node) || node.op != "ScatterND" || node.inputs.size() != 3) return;
    const auto reduces = [](const Attribute& a) {
      return a.texts != std::vector<std::string_view>{"none"};
    };
    const Node* const turned = maker(node.inputs[1], {"Transpose"});
    const Node* const places = turned != nullptr ? maker(turned->inputs[0], {"NonZero"}) : nullptr;
    if (places == nullptr || std::ranges::any_of(node.attributes, reduces)) return;
    if (!turned->attributes.empty() && turned->attributes[0].integers != Integers{1, 0}) return;

    std::string_view number = node.inputs[2];
    for (int depth = 0; depth < 8; ++depth) {
      if (const Node* spread = maker(number, {"Reshape", "Expand", "Slice", "Unsqueeze"}))
        number = spread->inputs[0];
    }
    const Tensor* const tensor = source_of(number, node).tensor;
    if (tensor == nullptr || std::ranges::any_of(tensor->extents, [](Index n) { return n != 1; }))
      return;
    node.op = masked_fill;
    node.inputs = {node.inputs[0], places->inputs[0], number};
    node.attributes.clear();
  }

  std::vector<Node> sorted() {
    for (const Declaration& output : file_.outputs) {
      const auto found = sources_.find(output.name);
      require(found != sources_.end(), "nothing gives the output ", Quoted{output.name});
      if (found->second.node != nullptr) visit(*found->second.node);
    }
    // The file's own order is the one in which its author kept memory low.
    std::vector<Node*> listed = order_;
    std::ranges::sort(listed);
    if (std::ranges::all_of(listed, [&](const Node* node) { return follows_its_inputs(*node); }))
      order_ = listed;
    std::vector<Node> nodes;
    nodes.reserve(order_.size());
    for (Node* node : order_) nodes.push_back(std::move(*node));
    return nodes;
  }

 private:
  enum class Mark : std::uint8_t { unseen, open, done };

  struct Source {
    Node* node = nullptr;
    const Tensor* tensor = nullptr;
  };

  void define(std::string_view name, const Source& source) {
    require(!name.empty(), "an input or an initializer has no name");
    require(sources_.emplace(name, source).second, Quoted{name}, " is given twice");
  }

  Source source_of(std::string_view name, const Node& reader) const {
    if (name.empty()) return {};
    const auto found = sources_.find(name);
    if (found == sources_.end())
      fail(title_of(reader), " reads ", Quoted{name}, ", which nothing gives");
    return found->second;
  }

  /// The node that gives `name`, if it is one of the `ops`, and has an input.
  const Node* maker(std::string_view name, std::initializer_list<std::string_view> ops) const {
    const auto found = sources_.find(name);
    const Node* const node = found == sources_.end() ? nullptr : found->second.node;
    const bool fits = node != nullptr && is_standard(*node) && !node->inputs.empty();
    return fits && std::ranges::count(ops, node->op) > 0 ? node : nullptr;
  }

  bool follows_its_inputs(const Node& node) const {
    return std::ranges::all_of(node.inputs, [&](std::string_view name) {
      const Node* const earlier = source_of(name, node).node;
      return earlier == nullptr || earlier < &node;
    });
  }

  Mark& mark_of(const Node& node) { return marks_[&node - file_.nodes.data()]; }

  /// Depth first, with a stack of its own.
  void visit(Node& root) {
    if (mark_of(root) == Mark::done) return;
    std::vector<std::pair<Node*, std::size_t>> path{{&root, 0}};
    while (!path.empty()) {
      auto& [node, next] = path.back();
      mark_of(*node) = Mark::open;
      if (next == node->inputs.size()) {
        mark_of(*node) = Mark::done;
        order_.push_back(node);
        path.pop_back();
      } else if (Node* const earlier = source_of(node->inputs[next++], *node).node) {
        if (mark_of(*earlier) == Mark::open) fail(title_of(*earlier), " is part of a cycle");
        if (mark_of(*earlier) == Mark::unseen) path.emplace_back(earlier, 0);
      }
    }
  }

  File& file_;
  std::map<std::string_view, Source> sources_;
  std::vector<Mark> marks_;
  std::vector<Node*> order_;
};

}  // namespace

bool is_standard(const Node& node) { return node.domain.empty() || node.domain == "ai.onnx"; }

std::string title_of(const Node& node) {
  const std::string_view name =
      node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
  const std::string op = is_standard(node) ? std::string(node.op) : text(node.domain, '.', node.op);
  return text("node ", Quoted{name}, " (", Quoted{node.op == masked_fill ? "ScatterND" : op}, ")");
}

void put_in_order(File& file) {
  std::erase_if(file.nodes, [&](const Node& node) {
    std::optional<Tensor> tensor = as_initializer(node);
    if (tensor) file.initializers.push_back(std::move(*tensor));
    return tensor.has_value();
  });
  Sorter sorter(file);
  for (Node& node : file.nodes) sorter.merge_masked_fill(node);
  file.nodes = sorter.sorted();
}

}  // namespace quern::detail::model::onnx
