// A program. A thread owns one pack of a line, and loads it from every input before it runs the
// first instruction. The program's registers are its column of scratch, so no thread waits for
// another.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/base/team.hpp"
#include "core/patterns/program/instructions.hpp"

namespace quern::detail {

/// `Number` is float, double or `Index`.
template <class Backend, class Number>
class Interpreter {
  static constexpr bool has_lanes = Backend::subgroup_width > 1;
  static constexpr int width = has_lanes ? 16 / sizeof(Number) : 32;
  static constexpr int output = ProgramProblem::output;

  struct alignas(16) Values {
    Number of[width];
  };

 public:
  static constexpr int threads = has_lanes ? 128 : 1;
  static constexpr int resident_teams = std::is_same_v<Number, double> ? 2 : 4;
  using Scratch = Values;

  explicit Interpreter(const ProgramProblem& program)
      : program_(program), packs_of_line_(divide_up(program.map.along.extent, width)) {}

  Index teams() const { return divide_up(packs_of_line_ * program_.map.starts.count, threads); }
  double work() const { return program_.map.elements() * (program_.inputs + program_.length); }
  TeamShape shape() const {
    return {threads, Index{sizeof(Values)} * threads * program_.registers};
  }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const auto& map = program_.map;
    Index line = team.rank() * threads + team.thread();
    const Index first = divmod(line, packs_of_line_) * width;
    if (line >= map.starts.count) return;
    const int count = clamp_to(map.along.extent - first, width);
    const auto start = map.starts[line];
    Values* const registers = &scratch + team.thread();

    QUERN_UNROLL
    for (int input = 0; input < ProgramProblem::most_inputs; ++input) {
      if (input < program_.inputs)
        registers[input * threads] = load(input, start[input], first, count);
    }
    for (int step = 0; step < program_.length; ++step)
      run(program_.instructions[step], registers, first);
    const int last = program_.instructions[program_.length - 1].result;
    store(registers[last * threads], start[output], first, count);
  }

 private:
  template <class T>
  QUERN_INLINE static bool moves_whole(const T* elements, Index stride, int count) {
    return std::is_same_v<T, Number> && stride == 1 && count == width &&
           reinterpret_cast<std::uintptr_t>(elements) % alignof(Values) == 0;
  }

  QUERN_INLINE Values load(int input, Index start, Index first, int count) const {
    const Index stride = program_.map.along.strides[input];
    Values values = {};
    with_any_element(program_.map.types[input], [&]<class T>(T /*tag*/) {
      const T* const from =
          static_cast<const T*>(program_.map.data[input]) + start + first * stride;
      if (moves_whole(from, stride, count)) {
        values = *reinterpret_cast<const Values*>(from);
        return;
      }
      QUERN_UNROLL
      for (int i = 0; i < width; ++i) {
        if (i < count) values.of[i] = number_at<Number>(from + i * stride);
      }
    });
    return values;
  }

  QUERN_INLINE void store(const Values& values, Index start, Index first, int count) const {
    const Index stride = program_.map.along.strides[output];
    with_any_element(program_.map.types[output], [&]<class T>(T /*tag*/) {
      T* const to = static_cast<T*>(program_.map.data[output]) + start + first * stride;
      if (moves_whole(to, stride, count)) {
        *reinterpret_cast<Values*>(to) = values;
        return;
      }
      for (int i = 0; i < count; ++i) to[i * stride] = converted<T>(values.of[i]);
    });
  }

  QUERN_INLINE static void run(const Instruction& instruction, Values* registers, Index first) {
    const Op op = instruction.op;
    const Values& a = registers[instruction.operands[0] * threads];
    const Values& b = registers[instruction.operands[1] * threads];
    const Values& c = registers[instruction.operands[2] * threads];
    Values& result = registers[instruction.result * threads];
    const auto each = [&](const auto& function) {
      Values values;
      QUERN_UNROLL
      for (int i = 0; i < width; ++i) values.of[i] = function(a.of[i], b.of[i], c.of[i]);
      result = values;
    };
    if (op <= Op::position) {
      for (int i = 0; i < width; ++i) {
        result.of[i] = op == Op::position ? static_cast<Number>(first + i)
                                          : instruction.immediate.as<Number>();
      }
      return;
    }
    if constexpr (!std::is_integral_v<Number>) {
      if (op <= Op::select) return with_plain<Number>(op, each);
      if (op >= Op::activate) return with_activating<Backend, Number>(instruction, each);
    }
    QUERN_UNROLL_BY(1)
    for (int i = 0; i < width; ++i) result.of[i] = evaluate(op, a.of[i], b.of[i], c.of[i]);
  }

  ProgramProblem program_;
  Index packs_of_line_;
};

}  // namespace quern::detail
