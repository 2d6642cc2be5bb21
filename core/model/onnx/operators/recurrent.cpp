// LSTM, GRU and RNN, unrolled. The inputs of all steps take one product, and each step another.
#include <algorithm>

#include "core/model/onnx/operator.hpp"

namespace quern::detail::model::onnx {
namespace {

enum class Cell : std::uint8_t { plain, gru, lstm };

/// One direction's weights, and its state.
struct Lane {
  Value gate(Value all, Index first, Index count = 1) const {
    return slice(all, -1, first * h.extent(1), count * h.extent(1));
  }

  Value recurrence;  ///< `[hidden, gates * hidden]`
  Value recurrent_bias;
  Value peepholes;
  const Activation* activations;
  Value h;
  Value c;
};

class Recurrent {
  enum Input : std::uint8_t {
    x,
    weights,
    recurrences,
    biases,
    lengths,
    first_h,
    first_c,
    peepholes
  };
  enum Direction : std::uint8_t { forward, reverse, bidirectional };

 public:
  Recurrent(Cell cell, Attributes& attributes)
      : cell_(cell),
        direction_(attributes.choice("direction", {"forward", "reverse", "bidirectional"})),
        is_batch_first_(attributes.flag("layout")),
        resets_late_(cell == Cell::gru && attributes.flag("linear_before_reset")),
        couples_gates_(cell == Cell::lstm && attributes.flag("input_forget")),
        limit_(attributes.real("clip", infinity<double>)) {
    attributes.ignore({"hidden_size"});
    const std::size_t each = static_cast<int>(cell) + 1;
    const std::vector<std::string_view> names = attributes.texts("activations");
    require(names.empty() || names.size() >= each * lanes(), "it has too few activations");
    for (std::size_t i = 0; i < each * lanes(); ++i) {
      const bool is_gate = cell != Cell::plain && i % each == 0;
      activations_.push_back(named(!names.empty() ? names[i] : is_gate ? "Sigmoid" : "Tanh"));
    }
  }

  Values operator()(const Arguments& in) const {
    require(in[x].rank() == 3 && in[weights].rank() == 3 && in[recurrences].rank() == 3,
            "its input and weights must have rank 3");
    const Value sequence = swapped(in[x]);
    const Dims state{lanes(), sequence.extent(1), in[recurrences].extent(2)};
    const Index width = gates() * state[2];
    const auto checked = [&](Value given, const Dims& extents) {
      require(!given || given->extents == extents, given, " must have the extents ", extents);
      return given ? given : expand(beside(sequence, 0), extents);
    };
    Values outputs[3];
    for (int number = 0; number < lanes(); ++number) {
      const auto own = [&](Value given, const Dims& extents) {
        return select_at(checked(given, extents), 0, number);
      };
      const Value bias = own(in[biases], {lanes(), 2 * width});
      Lane lane{transpose(own(in[recurrences], {lanes(), width, state[2]})),
                slice(bias, 0, width, width),
                in[peepholes] ? own(in[peepholes], {lanes(), 3 * state[2]}) : Value(),
                &activations_[number * activations_.size() / lanes()],
                own(swapped(in[first_h]), state),
                own(swapped(in[first_c]), state)};
      const Value input_bias = slice(bias, 0, 0, width);
      const Value inputs =
          matmul(sequence, transpose(own(in[weights], {lanes(), width, sequence.extent(2)}))) +
          (resets_late_ ? input_bias : input_bias + lane.recurrent_bias);
      outputs[0].push_back(
          unsqueeze(unroll(lane, inputs, in[lengths], direction_ == reverse || number == 1), 1));
      outputs[1].push_back(unsqueeze(lane.h, 0));
      outputs[2].push_back(unsqueeze(lane.c, 0));
    }
    const Value y = concat(outputs[0], 1);
    return {is_batch_first_ ? permute(y, {2, 0, 1, 3}) : y, swapped(concat(outputs[1], 0)),
            swapped(concat(outputs[2], 0))};
  }

 private:
  static Activation named(std::string_view name) {
    if (name == "Sigmoid") return Activation::sigmoid;
    if (name == "Tanh") return Activation::tanh;
    require(name == "Relu", "the activation ", Quoted{name}, " is not supported");
    return Activation::relu;
  }

  int lanes() const { return direction_ == bidirectional ? 2 : 1; }
  int gates() const { return cell_ == Cell::plain ? 1 : cell_ == Cell::gru ? 3 : 4; }
  Value swapped(Value tensor) const {
    return tensor && is_batch_first_ ? permute(tensor, {1, 0, 2}) : tensor;
  }

  /// `[steps, batch, hidden]`. Beyond its length a sequence keeps its state, and gives zeros.
  Value unroll(Lane& lane, Value inputs, Value counts, bool is_reversed) const {
    const Index steps = inputs.extent(0);
    require(steps <= most_nodes, "it has more than ", most_nodes, " steps");
    if (steps == 0) return lane.gate(inputs, 0);
    Values all(steps);
    for (Index i = 0; i < steps; ++i) {
      const Index time = is_reversed ? steps - 1 - i : i;
      const Lane before = lane;
      step(lane, select_at(inputs, 0, time));
      Value y = lane.h;
      if (counts) {
        const Value goes_on = time < reshape(counts, {y.extent(0), 1});
        lane.h = where(goes_on, y, before.h);
        lane.c = where(goes_on, lane.c, before.c);
        y = where(goes_on, y, 0);
      }
      all[time] = unsqueeze(y, 0);
    }
    return concat(all, 0);
  }

  Value activated(const Lane& lane, int which, Value sum) const {
    return activate(limit_ < infinity<double> ? clamp(sum, -limit_, limit_) : sum,
                    lane.activations[which]);
  }

  void step(Lane& lane, Value input) const {
    if (cell_ == Cell::gru) return step_gru(lane, input);
    const Value sums = matmul(lane.h, lane.recurrence) + input;
    if (cell_ == Cell::lstm) return step_lstm(lane, sums);
    lane.h = activated(lane, 0, sums);
  }

  void step_lstm(Lane& lane, Value sums) const {
    const auto gate = [&](Index number) {
      const Value sum = lane.gate(sums, number);
      return activated(lane, 0,
                       lane.peepholes ? sum + lane.gate(lane.peepholes, number) * lane.c : sum);
    };
    const Value enters = gate(0);
    const Value stays = couples_gates_ ? 1 - enters : gate(2);
    lane.c = stays * lane.c + enters * activated(lane, 1, lane.gate(sums, 3));
    lane.h = gate(1) * activate(lane.c, lane.activations[2]);
  }

  void step_gru(Lane& lane, Value input) const {
    const auto recurrent = [&](Value h, Index first, Index count) {
      const Value product = matmul(h, lane.gate(lane.recurrence, first, count));
      return resets_late_ ? product + lane.gate(lane.recurrent_bias, first, count) : product;
    };
    const Value both = activated(lane, 0, recurrent(lane.h, 0, 2) + lane.gate(input, 0, 2));
    const Value stays = lane.gate(both, 0);
    const Value reset = lane.gate(both, 1);
    const Value memory =
        resets_late_ ? reset * recurrent(lane.h, 2, 1) : recurrent(reset * lane.h, 2, 1);
    lane.h = (1 - stays) * activated(lane, 1, memory + lane.gate(input, 2)) + stays * lane.h;
  }

  Cell cell_;
  int direction_;
  bool is_batch_first_;
  bool resets_late_;
  bool couples_gates_;
  double limit_;
  std::vector<Activation> activations_;
};

Operator recurrent(std::string_view name, Cell cell) {
  const bool is_lstm = cell == Cell::lstm;
  return {name, is_lstm ? "xxx?xxxxx" : "xxx?xxx",
          [=](Attributes& attributes) { return Recurrent(cell, attributes); }, is_lstm ? 3U : 2U,
          7};
}

}  // namespace

Operators recurrent_operators() {
  return {recurrent("LSTM", Cell::lstm), recurrent("GRU", Cell::gru),
          recurrent("RNN", Cell::plain)};
}

}  // namespace quern::detail::model::onnx
