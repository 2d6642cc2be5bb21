#include "core/model/plan/constants.hpp"

#include <algorithm>

#include "core/model/graph/known.hpp"
#include "core/model/plan/fusion.hpp"
#include "core/runtime/errands.hpp"
#include "core/runtime/rearrange.hpp"

namespace quern::detail::model {
namespace {

Index bytes_of_weight(ElementType type, const Dims& extents) {
  const Index count = count_of(extents);
  return (count <= 1 ? count : extents[0] * strides_of_weight(type, extents)[0]) * size_of(type);
}

/// In pieces, so that the host holds little of it at a time.
void upload_weight(const Executor& executor, std::byte* target, const onnx::StoredTensor& weight) {
  constexpr Index piece = 1 << 20;
  const Index size = size_of(weight.type());
  const bool is_matrix = weight.extents().size() == 2;
  const Index length = is_matrix ? weight.extents()[1] : weight.size();
  const Index gap = is_matrix ? strides_of_weight(weight.type(), weight.extents())[0] - length : 0;
  const auto place_of = [&](Index element) { return (element + element / length * gap) * size; };
  for (Index first = 0; first < weight.size(); first += piece) {
    const Index end = min(first + piece, weight.size());
    const std::vector<std::byte> dense = weight.read(first, end - first);
    std::vector<std::byte> spaced(place_of(end) - place_of(first));
    for (Index next = first, count = 0; next < end; next += count) {
      count = min(length - next % length, end - next);
      std::copy_n(&dense[(next - first) * size], count * size,
                  &spaced[place_of(next) - place_of(first)]);
    }
    upload(executor, target + place_of(first), spaced.data(), std::ssize(spaced));
  }
}

/// Whether it is worth storing, if its operands are fixed. One that outgrows them is not: its
/// extents are probably the inputs'.
bool may_be_fixed(Value node) {
  if (node.is(Kind::weight) || node.is(Kind::literal)) return true;
  if (node.is(Kind::input) || node.is(Kind::expand) || node->kind >= Kind::alias ||
      node->origin.follows_extents)
    return false;
  double operands = 0;
  for (const Value operand : node->operands)
    operands += operand ? static_cast<double>(operand.size()) : 0;
  return static_cast<double>(node.size()) <= 2 * operands;
}

bool may_need_copy(Value view) {
  const Node& x = *view.operand(0);
  return view.is(Kind::reshape) &&
         (is_view(x.kind) ||
          !strides_after_reshape(x.extents, strides_of_weight(x.type, x.extents), view->extents));
}

/// What a view reads, unless it needs a copy.
Value source_of(Value value) {
  while (is_view(value->kind) && !may_need_copy(value)) value = value.operand(0);
  return value;
}

}  // namespace

/// Turns the values that follow from constants alone, and that others read, into further weights.
class Constants::Folding {
 public:
  Folding(Constants& constants, const Executor& executor, Graph& graph)
      : constants_(constants),
        executor_(executor),
        graph_(graph),
        prints_(graph.size()),
        addresses_(constants.addresses_) {}

  void fold(const Values& outputs) {
    const Values all = frontier(outputs);
    std::vector<SharedBlock> blocks;
    Values missing;
    std::vector<void*> targets;
    for (const Value value : all) {
      blocks.push_back(constants_.derived_[*prints_[value->id]].lock());
      if (blocks.back()) continue;
      blocks.back() = allocate(executor_, bytes_of_weight(value->type, value->extents));
      missing.push_back(value);
      targets.push_back(blocks.back()->data);
    }
    if (!missing.empty()) {
      std::vector<Dims> strides;
      for (const Value value : missing)
        strides.push_back(strides_of_weight(value->type, value->extents));
      schedule(graph_, missing, surroundings(strides)).run(executor_, targets);
      fence(executor_);
    }
    held = blocks;
    for (std::size_t i = 0; i < all.size(); ++i) {
      constants_.derived_[*prints_[all[i]->id]] = blocks[i];
      Node& node = graph_.edit(all[i]);
      node.kind = Kind::weight;
      node.operands.clear();
      node.with = {.index = std::ssize(addresses_)};
      addresses_.push_back(blocks[i]->data);
    }
  }

  Surroundings surroundings(std::vector<Dims> strides) {
    const auto address_of = [this](Value value) {
      return value.is(Kind::weight) ? addresses_[value->with.index] : stored(value);
    };
    return {std::move(strides), address_of, constants_.precision_};
  }

  std::vector<SharedBlock> held;

 private:
  Values frontier(const Values& outputs) {
    const std::vector<int> uses = count_uses(graph_, outputs);
    Values all;
    const auto note_read = [&](Value value) {
      if (value && prints_[value->id] && source_of(value)->kind > Kind::literal)
        all.push_back(source_of(value));
    };
    for (int id = 0; id < std::ssize(uses); ++id) {
      if (uses[id] == 0) continue;
      prints_[id] = fingerprint_of(graph_.at(id));
      if (!prints_[id]) std::ranges::for_each(graph_.at(id)->operands, note_read);
    }
    std::ranges::for_each(outputs, note_read);
    std::ranges::sort(all, {}, [](Value value) { return value->id; });
    all.erase(std::unique(all.begin(), all.end()), all.end());
    return all;
  }

  /// None, unless it is fixed.
  std::optional<Fingerprint> fingerprint_of(Value node) const {
    if (!may_be_fixed(node)) return std::nullopt;
    Fingerprint print{hash_of(*node, 1), hash_of(*node, 2)};
    for (const Value operand : node->operands) {
      if (!prints_[operand->id]) return std::nullopt;
      for (int i = 0; i < 2; ++i) print[i] = mixed(print[i], (*prints_[operand->id])[i]);
    }
    return print;
  }

  const void* stored(Value literal) {
    std::weak_ptr<const Block>& entry = constants_.derived_[*prints_[literal->id]];
    if (const SharedBlock block = entry.lock()) return held.emplace_back(block)->data;
    std::vector<std::byte> bytes(literal.size() * size_of(literal->type));
    for (Index i = 0; i < literal.size(); ++i)
      write_word((*literal->values)[i], bytes.data(), literal->type, i);
    const SharedBlock block = allocate(executor_, std::ssize(bytes));
    upload(executor_, block->data, bytes.data(), std::ssize(bytes));
    entry = block;
    return held.emplace_back(block)->data;
  }

  Constants& constants_;
  const Executor& executor_;
  Graph& graph_;
  std::vector<std::optional<Fingerprint>> prints_;
  std::vector<const void*> addresses_;
};

Constants::Constants(const Executor& executor, const std::vector<onnx::StoredTensor>& weights,
                     Precision precision)
    : memory_(executor.memory), precision_(precision) {
  const auto room_for = [](const onnx::StoredTensor& weight) {
    return aligned(bytes_of_weight(weight.type(), weight.extents()));
  };
  Index bytes = 0;
  for (const onnx::StoredTensor& weight : weights) {
    bytes += room_for(weight);
    require(bytes <= most_elements, "its weights take more than 2^48 bytes");
  }
  weights_ = allocate(executor, bytes);
  auto* next = static_cast<std::byte*>(weights_->data);
  for (const onnx::StoredTensor& weight : weights) {
    addresses_.push_back(next);
    upload_weight(executor, next, weight);
    next += room_for(weight);
  }
}

void Constants::check_reachable(const Executor& executor) const {
  int device = 0;
  run_errand_on(executor,
                [&](const Allocator& allocator) { device = std::get<int>(allocator.queue()); });
  require(executor.memory == memory_ && device == weights_->device,
          "its weights are on another device than this instance: load it there too");
}

Plan Constants::plan(const Executor& executor, Graph& graph, const Values& outputs,
                     std::vector<Dims> strides) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(derived_, [](const auto& entry) { return entry.second.expired(); });
  Folding folding(*this, executor, graph);
  folding.fold(outputs);
  Plan plan = schedule(graph, outputs, folding.surroundings(std::move(strides)));
  plan.constants = std::move(folding.held);
  plan.constants.push_back(weights_);
  return plan;
}

}  // namespace quern::detail::model
