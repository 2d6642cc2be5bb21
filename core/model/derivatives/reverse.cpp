#include "core/model/derivatives/reverse.hpp"

#include <algorithm>
#include <tuple>

#include "core/model/derivatives/rules.hpp"
#include "core/model/graph/build.hpp"

namespace quern::detail::model {
namespace {

/// What has come back to a node. The gradients of its slices are kept apart, so that those which
/// lie side by side can be joined rather than padded and added.
class Sum {
 public:
  void add(Value term) { whole_ = whole_ ? whole_ + term : term; }

  void add_slice(const Parameters& slice, Value term) {
    const int dim = slice.dim;
    const Index count = term.extent(dim);
    const Index gap = std::abs(slice.step) - 1;
    if (slice.step < 0) term = flip(term, dim);
    if (gap > 0) {
      const Value spaced = pad(unsqueeze(term, dim + 1), dim + 1, 0, gap, beside(term, 0));
      term = model::slice(reshape(spaced, with_extent(term->extents, dim, count * (gap + 1))), dim,
                          0, count * (gap + 1) - gap);
    }
    pieces_.push_back({dim, slice.index + min(slice.step, 0) * (count - 1), term});
  }

  /// None, if nothing has come.
  Value total(Value node) {
    std::ranges::sort(pieces_, {}, [](const Piece& piece) {
      return std::tuple(piece.dim, piece.first, piece.term->id);
    });
    while (!pieces_.empty()) add(join_some(node));
    return whole_;
  }

 private:
  struct Piece {
    int dim;
    Index first;
    Value term;
  };

  /// Takes out pieces that do not overlap.
  Value join_some(Value node) {
    const int dim = pieces_[0].dim;
    Values row;
    Index end = 0;
    const auto fill_up_to = [&](Index position) {
      row.push_back(expand(beside(node, 0), with_extent(node->extents, dim, position - end)));
    };
    std::erase_if(pieces_, [&](const Piece& piece) {
      if (piece.dim != dim || piece.first < end) return false;
      if (piece.first > end) fill_up_to(piece.first);
      row.push_back(piece.term);
      end = piece.first + piece.term.extent(dim);
      return true;
    });
    fill_up_to(node.extent(dim));
    return concat(row, dim);
  }

  Value whole_;
  std::vector<Piece> pieces_;
};

/// What is known of the nodes from the first input on.
class Tape {
 public:
  Tape(Graph& graph, const Values& inputs) : first_(graph.size()), end_(graph.size()) {
    for (const Value input : inputs) first_ = input ? min(first_, input->id) : first_;
    entries_.resize(end_ - first_);
    for (const Value input : inputs) {
      if (input) at(input).varies = true;
    }
    for (int id = first_; id < end_; ++id) {
      const Value node = graph.at(id);
      at(node).varies |= is_floating(node->type) &&
                         std::ranges::any_of(node->operands, [&](Value x) { return varies(x); });
    }
  }

  void give(Value node, Value gradient) {
    if (gradient && varies(node)) at(node).sum.add(gradient);
  }

  void unwind(const Graph& graph) {
    for (int id = end_ - 1; id >= first_; --id) step_back(graph.at(id));
  }

  Value gradient_of(Value input) {
    const Value total = at(input).sum.total(input);
    return total ? total : filled(input, 0);
  }

 private:
  struct Entry {
    bool varies = false;
    Sum sum;
    Values of_parts;
  };

  Entry& at(Value node) { return entries_[node->id - first_]; }
  bool varies(Value node) { return node && node->id >= first_ && at(node).varies; }

  void step_back(Value node) {
    node->graph->origin = {node->origin.title};
    const Value gradient = at(node).sum.total(node);
    if (!gradient && at(node).of_parts.empty()) return;
    for (std::size_t i = 0; i < node->operands.size(); ++i) {
      const Value operand = node.operand(i);
      if (!varies(operand)) continue;
      if (node.is(Kind::slice)) {
        at(operand).sum.add_slice(node->with, gradient);
      } else if (node.is(Kind::part)) {
        at(operand).of_parts.resize(most_parts);
        at(operand).of_parts[node->with.index] = gradient;
      } else {
        const Values gradients =
            operand_gradients(node, is_call(node->kind) ? at(node).of_parts : Values{gradient},
                              [&](std::size_t number) { return varies(node.operand(number)); });
        for (std::size_t j = 0; j < gradients.size(); ++j) give(node.operand(j), gradients[j]);
        return;
      }
    }
  }

  int first_;
  int end_;
  std::vector<Entry> entries_;
};

}  // namespace

Values pull_back(const Values& outputs, const Values& upstream, const Values& inputs) {
  Graph& graph = *outputs[0]->graph;
  Tape tape(graph, inputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) tape.give(outputs[i], upstream[i]);
  tape.unwind(graph);
  Values gradients;
  for (const Value input : inputs) gradients.push_back(input ? tape.gradient_of(input) : input);
  return gradients;
}

}  // namespace quern::detail::model
