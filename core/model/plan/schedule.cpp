// A pass from the outputs backwards offers each value the place in which a reader wants it: in the
// caller's tensor, in a concatenation, or laid out so that a reshape is a view. A pass forwards
// makes the steps, and copies what is not there by then.
#include "core/model/plan/schedule.hpp"

#include <unordered_map>

#include "core/base/pack.hpp"
#include "core/model/graph/build.hpp"
#include "core/model/graph/known.hpp"
#include "core/model/plan/calls.hpp"
#include "core/model/plan/programs.hpp"
#include "core/runtime/rearrange.hpp"

namespace quern::detail::model {
namespace {

/// None, if that needs a copy.
Place reshaped(Place place, const Dims& extents) {
  const std::optional<Dims> strides = strides_after_reshape(place.extents, place.strides, extents);
  if (!strides) return {};
  place.extents = extents;
  place.strides = *strides;
  return place;
}

Place viewed(Place place, const Node& view) {
  if (view.kind == Kind::reshape) return reshaped(place, view.extents);
  const auto [offset, strides] = strides_of_view(view, place.strides);
  return {place.buffer, place.offset + offset, place.type, view.extents, strides};
}

bool lie_alike(const Place& a, Place b) {
  for (int dim = 0; dim < b.extents.size(); ++dim) {
    if (b.extents[dim] == 1) b.strides[dim] = a.strides[dim];
  }
  return a == b;
}

/// Whether all but the last dimension can be walked as one.
bool has_plain_rows(const Place& place) {
  const int last = place.extents.size() - 1;
  return static_cast<bool>(
      reshaped(place, {count_of(leading(place.extents, last)), place.extents[last]}));
}

/// Such a product is fast only if its batches are further rows.
bool shares_right_factor(Value node) {
  return node.is(Kind::matmul) && node.operand(1).rank() == 2;
}

class Scheduler {
 public:
  Scheduler(const Graph& graph, const Values& outputs, const Surroundings& surroundings)
      : surroundings_(surroundings),
        uses_(count_uses(graph, outputs)),
        chains_(graph, outputs, uses_),
        places_(graph.size()) {
    std::vector<Place> targets;
    for (std::size_t number = surroundings.strides.size() - outputs.size();
         const Value output : outputs) {
      targets.push_back(callers(output, static_cast<Index>(number++)));
      offer(output, targets.back());
    }
    for (int id = graph.size() - 1; id >= 0; --id) {
      if (uses_[id] > 0) make_offers(graph.at(id));
    }
    for (int id = 0; id < graph.size(); ++id) {
      if (uses_[id] > 0) compute(graph.at(id));
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) deliver(outputs[i], targets[i]);
    plan.plan_memory();
  }

  Plan plan;

 private:
  Place in_new_buffer(const Buffer& buffer, ElementType type, const Dims& extents) {
    plan.buffers.push_back(buffer);
    return {static_cast<int>(plan.buffers.size()) - 1, 0, type, extents,
            row_major_strides(extents)};
  }

  Place fresh(ElementType type, const Dims& extents) {
    return in_new_buffer({.bytes = aligned(count_of(extents) * size_of(type))}, type, extents);
  }

  Place callers(Value value, Index number) {
    Place place = in_new_buffer({Buffer::Owner::caller, number}, value->type, value->extents);
    place.strides = surroundings_.strides[number];
    return place;
  }

  /// Of a value that is computed: the one that it has accepted, or else a new one.
  const Place& home_of(Value value) {
    Place& home = places_[value->id];
    if (!home) home = fresh(value->type, value->extents);
    return home;
  }

  /// Of any value whose turn has come. A constant takes memory only once it is asked for.
  Place place_of(Value value) {
    if (!value) return {};
    Place& place = places_[value->id];
    if (place) return place;
    if (value.is(Kind::expand)) return place = viewed(place_of(value.operand(0)), *value);
    place = in_new_buffer({.owner = Buffer::Owner::model, .data = surroundings_.address_of(value)},
                          value->type, value->extents);
    if (value.is(Kind::weight)) place.strides = strides_of_weight(value->type, value->extents);
    return place;
  }

  void offer(Value value, Place place) {
    for (; place && is_view(value->kind); value = value.operand(0)) {
      const Node& source = *value.operand(0);
      if (value.is(Kind::slice) || value.is(Kind::expand)) return;
      place = value.is(Kind::permute) ? viewed(place, {Kind::permute,
                                                       source.type,
                                                       source.extents,
                                                       {},
                                                       {.order = inverse(value->with.order)}})
                                      : reshaped(place, source.extents);
    }
    if (place && value->kind >= Kind::iota && !places_[value->id] && suits(value, place))
      places_[value->id] = place;
  }

  /// Whether computing it there is no slower than a copy would be.
  bool suits(Value value, const Place& place) const {
    if (shares_right_factor(value)) return has_plain_rows(place);
    const int last = value.rank() - 1;
    return value->kind <= Kind::concat || last < 0 || place.strides[last] == 1 ||
           place.extents[last] == 1 || plan.buffers[place.buffer].owner == Buffer::Owner::caller;
  }

  /// Calls `visit(piece, place)`.
  template <class Visit>
  void for_each_piece(Value concat, const Visit& visit) {
    Place place = home_of(concat);
    for (const Value piece : concat->operands) {
      place.extents = piece->extents;
      visit(piece, place);
      place.offset += piece.extent(concat->with.dim) * place.strides[concat->with.dim];
    }
  }

  void make_offers(Value node) {
    if (node.is(Kind::part)) {
      parts_[node.operand(0)->id].push_back(node);
    } else if (node.is(Kind::concat)) {
      for_each_piece(node, [&](Value piece, const Place& place) { offer(piece, place); });
    } else if (node.is(Kind::reshape) && node.operand(0).is(Kind::permute)) {
      offer(node, fresh(node->type, node->extents));
    }
  }

  void deliver(Value value, const Place& target) {
    if (value.size() == 0) return;
    if (const std::optional<Word> word = uniform_word(value)) return add(fill_step(*word, target));
    const Place place = place_of(value);
    if (place.extents != target.extents || !lie_alike(place, target)) add(copy_step(place, target));
  }

  Place dense_copy_of(Value value) {
    const Place copy = fresh(value->type, value->extents);
    deliver(value, copy);
    return copy;
  }

  void compute(Value node) {
    if (node.is(Kind::input)) {
      places_[node->id] = callers(node, node->with.index);
    } else if (node->kind <= Kind::literal || node.is(Kind::expand) || node.is(Kind::part)) {
      return;
    } else if (is_view(node->kind)) {
      const Place view = viewed(place_of(node.operand(0)), *node);
      places_[node->id] = view ? view : viewed(dense_copy_of(node.operand(0)), *node);
    } else if (node.is(Kind::concat)) {
      for_each_piece(node, [&](Value piece, const Place& place) { deliver(piece, place); });
    } else if (node->kind > Kind::map) {
      compute_by_call(node);
    } else if (!chains_.is_inlined(node)) {
      add(program_step(
          node, chains_, [&](Value leaf) { return place_of(leaf); }, home_of(node)));
    }
  }

  void compute_by_call(Value node) {
    std::vector<Place> tensors;
    for (const Value operand : node->operands) {
      const bool is_table = node.is(Kind::scatter) && tensors.empty();
      tensors.push_back(is_table ? Place() : place_of(operand));
    }
    if (node.is(Kind::scatter)) deliver(node.operand(0), home_of(node));
    if (node.is(Kind::matmul)) prepare_product(node, tensors);

    const std::size_t first = tensors.size();
    tensors.resize(first + results_of(node->kind));
    if (!is_call(node->kind)) tensors[first] = home_of(node);
    for (const Value part : parts_[node->id]) tensors[first + part->with.index] = home_of(part);
    // A backward call may need only a statistic, but the call has its result all the same.
    if (!tensors[first] && (node.is(Kind::norm) || node.is(Kind::attention))) {
      const Index last = node.operand(node.is(Kind::norm) ? 0 : 2).extent(-1);
      tensors[first] = fresh(node->type, with_extent(node.operand(0)->extents, -1, last));
    }
    add(call_step(node, std::move(tensors), surroundings_.precision));
  }

  /// The residual takes the place of a bias if it can, and otherwise starts out in the result.
  void prepare_product(Value node, std::vector<Place>& tensors) {
    tensors.resize(4);
    const auto is_slow = [&](const Place& place) {
      return shares_right_factor(node) && !has_plain_rows(place);
    };
    if (is_slow(tensors[0])) tensors[0] = dense_copy_of(node.operand(0));
    if (tensors[3] && (tensors[2] || is_slow(tensors[3]))) {
      deliver(node.operand(3), home_of(node));
      tensors[3] = {};
    }
  }

  void add(Step step) { plan.steps.push_back(std::move(step)); }

  const Surroundings& surroundings_;
  std::vector<int> uses_;
  Chains chains_;
  std::vector<Place> places_;
  std::unordered_map<int, Values> parts_;
};

}  // namespace

Dims strides_of_weight(ElementType type, const Dims& extents) {
  if (extents.size() != 2 || extents[1] < 64) return row_major_strides(extents);
  const Index width = pack_bytes / size_of(type);
  return {divide_up(extents[1], width) * width, 1};
}

Plan schedule(Graph& graph, const Values& outputs, const Surroundings& surroundings) {
  fuse_into_products(graph, outputs);
  return std::move(Scheduler(graph, outputs, surroundings).plan);
}

}  // namespace quern::detail::model
