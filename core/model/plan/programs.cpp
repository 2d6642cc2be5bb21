#include "core/model/plan/programs.hpp"

#include <algorithm>
#include <bitset>

#include "core/model/graph/known.hpp"
#include "core/model/plan/names.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail::model {
namespace {

/// Its instructions name values, until `step` gives those registers.
class Assembler {
 public:
  explicit Assembler(ElementType arithmetic) : is_integer_(!is_floating(arithmetic)) {
    program_.type = is_integer_ ? ElementType::float64 : arithmetic;
    program_.is_integer = is_integer_;
  }

  std::uint8_t input(const Place& place) {
    tensors_.push_back(place);
    registers_[values_] = static_cast<std::uint8_t>(program_.inputs++);
    return values_++;
  }

  std::uint8_t immediate(Word word, ElementType type) {
    return emit({.op = Op::immediate,
                 .immediate = converted(word, type,
                                        is_integer_ ? ElementType::int64 : ElementType::float64)});
  }

  std::uint8_t emit(Instruction instruction) {
    instruction.result = values_;
    program_.instructions[program_.length++] = instruction;
    return values_++;
  }

  Step step(std::string name, const Place& result, Step::Kind kind) {
    allocate_registers();
    const auto outline = [](const Place& place) {
      return TensorRef(nullptr, place.type, Memory::host, place.extents, place.strides);
    };
    const auto input = [&](int i) { return outline(i < program_.inputs ? tensors_[i] : Place{}); };
    program_.map = map_of<ProgramProblem::most_inputs, 1>(
        {"model", "program"},
        {input(0), input(1), input(2), input(3), input(4), input(5), input(6), outline(result)});
    tensors_.push_back(result);
    const auto launch = [planned = program_](const Executor& executor,
                                             const Step::Tensors& tensors) {
      ProgramProblem program = planned;
      for (int i = 0; i < program.inputs; ++i) program.map.data[i] = tensors[i]->data();
      program.map.data[ProgramProblem::output] = tensors[program.inputs]->data();
      program.type == ElementType::float64 ? enqueue_as<double>(executor, program)
                                           : enqueue_as<float>(executor, program);
    };
    return {std::move(name), std::move(tensors_), program_.inputs, launch, kind};
  }

 private:
  /// A result never takes an operand's register, which may hold a constant for all of a block.
  void allocate_registers() {
    const std::span instructions(program_.instructions, program_.length);
    const Instruction* last_reader[ProgramProblem::most_values] = {};
    for (const Instruction& instruction : instructions) {
      for (const int value : instruction.operands) {
        if (instruction.op > Op::position) last_reader[value] = &instruction;
      }
    }
    std::bitset<ProgramProblem::most_values> is_taken((1U << program_.inputs) - 1);
    program_.registers = program_.inputs;
    for (Instruction& instruction : instructions) {
      std::uint8_t free = 0;
      while (is_taken[free]) ++free;
      is_taken[free] = true;
      program_.registers = max(program_.registers, free + 1);
      for (std::uint8_t& operand : instruction.operands) {
        if (instruction.op <= Op::position) break;
        if (last_reader[operand] == &instruction) is_taken[registers_[operand]] = false;
        operand = registers_[operand];
      }
      instruction.result = registers_[instruction.result] = free;
    }
  }

  bool is_integer_;
  ProgramProblem program_ = {};
  std::vector<Place> tensors_;
  std::uint8_t values_ = 0;
  std::uint8_t registers_[ProgramProblem::most_values] = {};
};

class ChainCompiler {
 public:
  ChainCompiler(Value root, const Chains& chains, const PlaceOf& place_of)
      : chains_(chains), place_of_(place_of), assembler_(chains.arithmetic_of(root)) {
    compute(root);
  }

  Step step(const Place& result) { return assembler_.step(name_, result, Step::Kind::elementwise); }

 private:
  std::uint8_t value_of(Value node) {
    const auto found = std::ranges::find(seen_, node, &std::pair<Value, std::uint8_t>::first);
    if (found != seen_.end()) return found->second;
    const std::optional<Word> word = uniform_word(node);
    const std::uint8_t value = word                       ? assembler_.immediate(*word, node->type)
                               : chains_.is_inlined(node) ? compute(node)
                                                          : assembler_.input(place_of_(node));
    return seen_.emplace_back(node, value).second;
  }

  std::uint8_t compute(Value map) {
    Instruction instruction{.op = map->with.op, .activation = map->with.activation};
    for (std::size_t i = 0; i < std::size(instruction.operands); ++i)
      instruction.operands[i] = value_of(map.operand(map.operand(i) ? i : 0));
    name_.append(" ").append(name_of(map->with.op, map->with.activation));
    return assembler_.emit(instruction);
  }

  const Chains& chains_;
  const PlaceOf& place_of_;
  Assembler assembler_;
  std::vector<std::pair<Value, std::uint8_t>> seen_;
  std::string name_ = "map";
};

}  // namespace

Step program_step(Value root, const Chains& chains, const PlaceOf& place_of, const Place& result) {
  if (root.is(Kind::map)) return ChainCompiler(root, chains, place_of).step(result);
  Assembler assembler(root->type);
  assembler.emit({.op = Op::position});
  return assembler.step("iota", result, Step::Kind::call);
}

Step copy_step(const Place& from, const Place& to) {
  if (to.type == ElementType::boolean) {
    Assembler assembler(ElementType::float32);
    assembler.input(from);
    assembler.emit({.op = Op::copy});
    return assembler.step("copy", to, Step::Kind::copy);
  }
  const auto launch = [](const Executor& executor, const Step::Tensors& tensors) {
    copy(executor, as_bits(*tensors[0]), as_bits(*tensors[1]));
  };
  return {"copy", {from, to}, 1, launch, Step::Kind::copy};
}

Step fill_step(Word word, const Place& to) {
  Assembler assembler(is_floating(to.type) ? real_type_of(to.type) : ElementType::int64);
  assembler.immediate(word, to.type);
  return assembler.step("fill", to, Step::Kind::call);
}

MutableTensorRef as_bits(const MutableTensorRef& tensor) {
  if (is_floating(tensor.type())) return tensor;
  const ElementType type =
      size_of(tensor.type()) == 8 ? ElementType::float64 : ElementType::float32;
  return {tensor.data(), type, tensor.memory(), tensor.extents(), tensor.strides()};
}

}  // namespace quern::detail::model
