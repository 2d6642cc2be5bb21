// A program. A thread owns a few packs of a line, and has those of all inputs in flight before it
// runs the first instruction, which it decodes once for them all. The program's registers are its
// column of scratch, so no thread waits for another.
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
  static constexpr int width = has_lanes ? pack_width<Number> : 32;
  static constexpr int output = ProgramProblem::output;
  using Values = Pack<Number, width>;

 public:
  static constexpr int threads = has_lanes ? 128 : 1;
  static constexpr int resident_teams = std::is_same_v<Number, double> ? 2 : 6;
  using Scratch = Values;

  Interpreter(const ProgramProblem& program, int processors)
      : program_(program),
        packs_(has_lanes ? packs_for(program, processors) : 1),
        slots_(divide_up(program.map.along.extent, width * packs_)) {}

  Index teams() const { return divide_up(slots_ * program_.map.starts.count, threads); }
  double work() const { return program_.map.elements() * (program_.inputs + program_.length); }
  TeamShape shape() const {
    return {threads, Index{sizeof(Values)} * threads * packs_ * program_.registers};
  }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const auto& map = program_.map;
    Index line = team.rank() * threads + team.thread();
    const Column column{&scratch + team.thread(), divmod(line, slots_) * width};
    if (line >= map.starts.count) return;
    const auto start = map.starts[line];

    QUERN_UNROLL
    for (int input = 0; input < ProgramProblem::most_inputs; ++input) {
      if (input < program_.inputs) load(input, start[input], column);
    }
    Backend::commit_staging();
    Backend::template await_staging<0>();
    for (int step = 0; step < program_.length; ++step) run(program_.instructions[step], column);
    store(program_.instructions[program_.length - 1].result, start[output], column);
  }

 private:
  struct Column {
    Values* registers;
    Index first;  ///< in the line, of its first pack
  };

  /// As many as leave the device enough teams, and its lanes whole cache lines.
  static int packs_for(const ProgramProblem& program, int processors) {
    const auto spare =
        static_cast<Index>(program.map.elements()) / (Index{processors} * 2048 * width);
    const Index wanted =
        min(min(spare, program.map.along.extent / (8 * width)), 16 / program.registers);
    return PowerOfTwo(wanted / 2 + 1, 4).value();
  }

  QUERN_INLINE Values* register_at(const Column& column, int number) const {
    return column.registers + number * packs_ * threads;
  }

  /// Calls `visit(values, element, count)` for each pack of a register, with its place in `line`.
  template <class T, class Visit>
  QUERN_INLINE void for_each_pack(const Column& column, int number, T* line, Index stride,
                                  const Visit& visit) const {
    Values* values = register_at(column, number);
    T* element = line + column.first * stride;
    Index left = program_.map.along.extent - column.first;
    QUERN_UNROLL_BY(1)
    for (int p = 0; p < packs_; ++p, values += threads, left -= slots_ * width) {
      visit(*values, element, clamp_to(left, width));
      if (left > slots_ * width) element += slots_ * width * stride;
    }
  }

  QUERN_INLINE static bool is_packed(const Number* line, Index stride) {
    return has_lanes && stride == 1 && misalignment<width>(line) == 0;
  }

  QUERN_INLINE void load(int input, Index start, const Column& column) const {
    const Index stride = program_.map.along.strides[input];
    const auto take = [&]<class T>(T /*tag*/) {
      const T* const line = static_cast<const T*>(program_.map.data[input]) + start;
      if constexpr (std::is_same_v<T, Number>) {
        if (is_packed(line, stride)) {
          return for_each_pack(column, input, line, 1,
                               [](Values& values, const T* from, int count) {
                                 Backend::stage(values.words, from, count);
                               });
        }
      }
      for_each_pack(column, input, line, stride, [&](Values& values, const T* from, int count) {
        if constexpr (std::is_same_v<T, Number>) {
          QUERN_UNROLL
          for (int i = 0; i < width; ++i)
            Backend::stage_element(i < count, values.words + i, from + i * stride);
        } else {
          values = Values::generate(
              [&](int i) { return i < count ? number_at<Number>(from + i * stride) : 0; });
        }
      });
    };
    with_any_element(program_.map.types[input], take);
  }

  QUERN_INLINE void store(int number, Index start, const Column& column) const {
    const Index stride = program_.map.along.strides[output];
    with_any_element(program_.map.types[output], [&]<class T>(T /*tag*/) {
      T* const line = static_cast<T*>(program_.map.data[output]) + start;
      for_each_pack(column, number, line, stride, [&](const Values& values, T* to, int count) {
        if constexpr (std::is_same_v<T, Number>) {
          if (count == width && is_packed(line, stride)) return Backend::store_global(to, values);
        }
        QUERN_UNROLL_BY(1)
        for (int i = 0; i < count; ++i) to[i * stride] = converted<T>(values[i]);
      });
    });
  }

  QUERN_INLINE void run(const Instruction& instruction, const Column& column) const {
    const Op op = instruction.op;
    const Values* const a = register_at(column, instruction.operands[0]);
    const Values* const b = register_at(column, instruction.operands[1]);
    const Values* const c = register_at(column, instruction.operands[2]);
    Values* const result = register_at(column, instruction.result);
    const auto each = [&](const auto& function) {
      QUERN_UNROLL_BY(1)
      for (int at = 0; at < packs_ * threads; at += threads)
        result[at] =
            Values::generate([&](int i) { return function(a[at][i], b[at][i], c[at][i]); });
    };
    if (op == Op::immediate)
      return each([&](Number, Number, Number) { return instruction.immediate.as<Number>(); });
    if constexpr (!std::is_integral_v<Number>) {
      if (op >= Op::copy && op <= Op::select) return with_plain<Number>(op, each);
      if (op >= Op::activate) return with_activating<Backend, Number>(instruction, each);
    }
    QUERN_UNROLL_BY(1)
    for (int n = 0; n < packs_ * width; ++n) {
      const int at = n / width * threads;
      const int i = n % width;
      const Index position = column.first + n / width * slots_ * width + i;
      result[at].words[i] = op == Op::position ? static_cast<Number>(position)
                                               : evaluate(op, a[at][i], b[at][i], c[at][i]);
    }
  }

  ProgramProblem program_;
  int packs_;    ///< of a thread, which lie `slots_` packs apart
  Index slots_;  ///< of a line
};

}  // namespace quern::detail
