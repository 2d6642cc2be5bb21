#include "core/model/runner.hpp"

#include "core/model/graph/known.hpp"
#include "core/runtime/checks.hpp"
#include "core/runtime/errands.hpp"

namespace quern::detail::model {
namespace {

constexpr const char* subject = "quern::Model";

}  // namespace

void CapturedPlans::keep(const Allocator& capturing, std::shared_ptr<const Plan> plan) {
  const auto token = std::make_shared<char>();
  capturing.attach_to_graph(token);
  const std::scoped_lock lock(mutex_);
  entries_.emplace_back(token, std::move(plan));
}

void CapturedPlans::drop_unused() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_, [](const auto& entry) { return entry.first.expired(); });
}

/// A call's tensors in the order of the ports: the inputs, and then the outputs, which are null
/// unless wanted. Each thread keeps one, so that a warm run allocates nothing.
class Runner::Binding {
 public:
  static const Binding& of(const Runner& runner, ModelInputs inputs, ModelOutputs outputs,
                           bool has_strides) {
    thread_local Binding binding;
    within([&] { binding.bind(runner.definition_, inputs, outputs); }, subject);
    for (std::size_t i = 0; i < binding.tensors.size(); ++i) {
      const bool is_read = i < inputs.size() && runner.definition_.inputs()[i].decides_extents;
      if (is_read) binding.add_values_to_key(runner.labels_[i], *binding.tensors[i]);
      binding.add_layout_to_key(binding.tensors[i], has_strides);
    }
    return binding;
  }

  std::span<const TensorRef* const> inputs() const { return {tensors.data(), inputs_}; }

  std::vector<const TensorRef*> tensors;
  std::vector<void*> addresses;  ///< of those that are there
  Key key;

 private:
  void bind(const Definition& definition, ModelInputs inputs, ModelOutputs outputs) {
    inputs_ = definition.inputs().size();
    tensors.assign(inputs_ + definition.outputs().size(), nullptr);
    written_.clear();
    for (const ModelOutput& output : outputs) written_.emplace_back(output.tensor);
    for (const ModelInput& input : inputs)
      put(definition.inputs(), "input", 0, input.name, input.tensor);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      put(definition.outputs(), "output", inputs_, outputs[i].name, written_[i]);
    for (std::size_t i = 0; i < inputs_; ++i)
      require(tensors[i] != nullptr, "the input ", Quoted{definition.inputs()[i].name},
              " is missing");
    key.clear();
    addresses.clear();
    for (const TensorRef* tensor : tensors) {
      if (tensor != nullptr) addresses.push_back(const_cast<void*>(tensor->data()));
    }
  }

  void put(const std::vector<Port>& ports, const char* kind, std::size_t first,
           std::string_view name, const TensorRef& tensor) {
    const int number = find_port(ports, name, kind);
    require(tensors[first + number] == nullptr, "the ", kind, ' ', Quoted{name}, " is given twice");
    const ElementType type = ports[number].type;
    require(tensor.type() == type, Quoted{name}, " holds ", tensor.type(), ", but must hold ", type,
            is_floating(type) && is_floating(tensor.type())
                ? ", unless the model is loaded with another type"
                : "");
    tensors[first + number] = &tensor;
  }

  void add_layout_to_key(const TensorRef* tensor, bool has_strides) {
    key.push_back(tensor == nullptr ? -1 : tensor->rank());
    if (tensor == nullptr) return;
    key.insert(key.end(), tensor->extents().begin(), tensor->extents().end());
    if (has_strides) key.insert(key.end(), tensor->strides().begin(), tensor->strides().end());
  }

  void add_values_to_key(const std::string& label, const TensorRef& tensor) {
    const Checks checks("Model");
    if (tensor.memory() == Memory::device)
      checks.fail(label, " decides extents, so it must be on the host");
    checks.addressable({label, tensor});
    if (tensor.size() > most_known)
      checks.fail(label, " decides extents, so it may have ", most_known, " elements");
    key.push_back(tensor.size());
    for (Index i = 0; i < tensor.size(); ++i)
      key.push_back(
          read_word(tensor.data(), tensor.type(), offset_of(i, tensor.extents(), tensor.strides()))
              .bits);
  }

  std::size_t inputs_ = 0;
  std::vector<TensorRef> written_;
};

Runner::Runner(Definition definition, std::shared_ptr<Constants> constants)
    : definition_(std::move(definition)), constants_(std::move(constants)) {
  for (const auto* ports : {&definition_.inputs(), &definition_.outputs()}) {
    for (const Port& port : *ports) labels_.push_back(text(Quoted{port.name}));
  }
}

std::shared_ptr<const Runner> Runner::load(const Executor& executor,
                                           const std::filesystem::path& file,
                                           const ModelOptions& options) {
  const Checks checks("Model");
  checks.enumerator("precision", options.precision, "Precision", Precision::tf32);
  if (options.type && !is_floating(*options.type))
    checks.fail("the option type must be a floating one");
  const auto read = [&] {
    onnx::Reading reading(onnx::contents_of(file), file, {options.type});
    Definition definition(std::move(reading.network));
    return std::make_shared<const Runner>(
        std::move(definition),
        std::make_shared<Constants>(executor, reading.stored, options.precision));
  };
  return within(read, subject, ": ", file);
}

std::shared_ptr<const Runner> Runner::gradient(const GradientOptions& options) const {
  return std::make_shared<const Runner>(
      within([&] { return definition_.gradient(options); }, subject), constants_);
}

Dims Runner::extents_of(std::string_view output, ModelInputs inputs) const {
  const int number =
      within([&] { return find_port(definition_.outputs(), output, "output"); }, subject);
  return (*output_extents(inputs))[number];
}

std::shared_ptr<const std::vector<Dims>> Runner::output_extents(ModelInputs inputs) const {
  const Binding& binding = Binding::of(*this, inputs, {}, false);
  const auto trace = [&] {
    Graph graph;
    std::vector<Dims> all;
    for (const Value output : definition_.trace(graph, binding.inputs()))
      all.push_back(output->extents);
    return all;
  };
  return within([&] { return extents_.get(binding.key, trace); }, subject);
}

std::shared_ptr<const Plan> Runner::plan(const Executor& executor, const Binding& binding) const {
  const Checks checks("Model");
  const std::size_t inputs = binding.inputs().size();
  for (std::size_t i = 0; i < binding.tensors.size(); ++i) {
    if (binding.tensors[i] == nullptr || (i < inputs && definition_.inputs()[i].decides_extents))
      continue;
    const Named tensor{labels_[i], *binding.tensors[i]};
    checks.reachable(executor.memory, tensor);
    if (i < inputs) continue;
    checks.distinct(tensor);
    for (std::size_t j = 0; j < i; ++j) {
      if (binding.tensors[j] != nullptr)
        checks.separate(tensor, {labels_[j], *binding.tensors[j]}, false);
    }
  }
  const auto make = [&] {
    run_errand_on(executor, [](const Allocator& allocator) {
      require(!allocator.capture(), "run it once on these extents before a graph captures it");
    });
    captured_.drop_unused();
    Graph graph;
    const Values all = definition_.trace(graph, binding.inputs());
    Values wanted;
    std::vector<Dims> strides;
    for (std::size_t i = 0; i < binding.tensors.size(); ++i) {
      const TensorRef* const tensor = binding.tensors[i];
      if (tensor != nullptr) strides.push_back(tensor->strides());
      if (tensor == nullptr || i < inputs) continue;
      const Value output = wanted.emplace_back(all[i - inputs]);
      require(tensor->extents() == output->extents, labels_[i], " has the extents ",
              tensor->extents(), ", but these inputs give ", output->extents);
    }
    return constants_->plan(executor, graph, wanted, std::move(strides));
  };
  const auto find = [&] {
    constants_->check_reachable(executor);
    return plans_.get(binding.key, make);
  };
  return within(find, subject);
}

std::shared_ptr<const Plan> Runner::plan(const Executor& executor, ModelInputs inputs,
                                         ModelOutputs outputs) const {
  return plan(executor, Binding::of(*this, inputs, outputs, true));
}

void Runner::run(const Executor& executor, ModelInputs inputs, ModelOutputs outputs,
                 const std::function<void(const Step&)>& after) const {
  const Binding& binding = Binding::of(*this, inputs, outputs, true);
  const std::shared_ptr<const Plan> found = plan(executor, binding);
  run_errand_on(executor, [&](const Allocator& allocator) {
    if (allocator.capture()) captured_.keep(allocator, found);
  });
  found->run(executor, binding.addresses, after);
}

}  // namespace quern::detail::model
