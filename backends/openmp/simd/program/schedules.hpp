// A program. A task is a patch of a plane, small enough that all the program's registers stay in
// the first cache. Each instruction is one loop over the patch, and a tensor with rows of whole
// vectors is used where it lies.
#pragma once

#include <cstdlib>
#include <numbers>
#include <type_traits>

#include "backends/openmp/simd/vector/blocks.hpp"
#include "backends/openmp/simd/vector/math.hpp"
#include "backends/openmp/simd/vector/positions.hpp"
#include "core/patterns/program/instructions.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// With `x = k log(2) + r`, it is `2^k exp(r)`. That power comes in two halves, so that the result
/// may be subnormal or infinite.
template <class V>
HWY_INLINE V full_range_exp(V x) {
  using Real = ScalarOf<V>;
  using Limits = std::numeric_limits<Real>;
  constexpr Real rounder = 1.5 * (Index{1} << (Limits::digits - 1));
  constexpr Real log2_leading = 0.693145751953125;  // so short that its multiples are exact
  constexpr auto log2_rest = static_cast<Real>(1.42860682030941723212e-6);
  const V near = at_most(at_least(x, Real{-Limits::max_exponent}), Real{Limits::max_exponent});
  const V whole = near * std::numbers::log2e_v<Real> + rounder;
  const V k = whole - rounder;
  const V r = (near - k * log2_leading) - k * log2_rest;
  const auto power = [&](IntegersOf<V> exponent) {
    return __builtin_bit_cast(V, (exponent + (Limits::max_exponent - 1)) << (Limits::digits - 1));
  };
  const auto exponent = __builtin_bit_cast(IntegersOf<V>, is_nan(x) ? rounder : whole) -
                        __builtin_bit_cast(IntegersOf<V>, spread<V>(rounder));
  const auto half = exponent >> 1;
  return Math::exp2(r * std::numbers::log2e_v<Real>) * power(half) * power(exponent - half);
}

template <class V>
HWY_INLINE V full_range_log(V x) {
  using Real = ScalarOf<V>;
  const auto is_subnormal = x < std::numeric_limits<Real>::min();
  return Math::log(is_subnormal ? x * Real{0x1p64} : x) -
         (is_subnormal ? 64 * std::numbers::ln2_v<Real> : V{});
}

/// `Number` is float, double or `Index`.
template <class Number>
class ProgramSchedule {
  static constexpr bool is_real = std::is_floating_point_v<Number>;
  static constexpr int output = ProgramProblem::output;
  static constexpr Index area = 4096 / sizeof(Number);

  struct Registers {
    alignas(cache_line) Number of[ProgramProblem::most_values][area + 2 * lanes<Number>];
  };

  /// Rows of whole vectors. With a mask of 0, one vector stands for all.
  struct Rows {
    HWY_INLINE Number* at(Index row, Index col) const {
      return data + row * pitch + (col & col_mask);
    }

    Number* data;
    Index pitch;
    Index col_mask = -1;
  };

 public:
  static void run(const Threads& threads, const ProgramProblem& program) {
    const auto& map = program.map;
    const auto& across = map.starts.axes[0];
    const auto planes = without_axis(map.starts, 0);
    bool transposes = false;
    for (int i = 0; i < program.inputs; ++i)
      transposes |= is_finer(across.strides[i], map.along.strides[i]);
    const Index width = min(map.along.extent, transposes ? area / 16 : area);
    const Index height = area / width;
    const Index patches_along = divide_up(map.along.extent, width);
    const Index patches = patches_along * divide_up(across.extent, height);

    const auto work = [&](Index first, Index last, Scratch& scratch) {
      for_each_piece(planes, patches, first, last, [&](const auto& start, Index patch) {
        const Index col = divmod(patch, patches_along) * width;
        run_patch(program, col, scratch.as<Registers>(), [&](int i) {
          const Matrix<void> plane{map.data[i], across.extent, map.along.extent, across.strides[i],
                                   map.along.strides[i]};
          return Sink{plane, map.types[i]}.moved(start[i]).part(patch * height, col, height, width);
        });
      });
    };
    threads.share(map.label, planes.count * patches,
                  map.elements() * (program.inputs + program.length) / 8, work);
  }

 private:
  template <class BlockOf>
  HWY_INLINE static void run_patch(const ProgramProblem& program, Index col, Registers& registers,
                                   const BlockOf& block_of) {
    const Sink sink = block_of(output);
    // Rows that end within a vector make one long row.
    const bool has_rows = sink.cols % lanes<Number> == 0;
    const Index rows = has_rows ? sink.rows : 1;
    const Index cols = sink.rows * sink.cols / rows;
    const auto place_for = [&](const Sink& block, int number) -> Rows {
      const bool stays = block.holds<Number>() && cols % lanes<Number> == 0 &&
                         (has_rows ? block.col_stride == 1 : block.is_gapless());
      if (stays) return {static_cast<Number*>(block.data), block.row_stride};
      return {registers.of[number], cols};
    };
    Rows values[ProgramProblem::most_values];
    for (int i = 0; i < program.inputs; ++i) {
      const Sink block = block_of(i);
      values[i] = place_for(block, i);
      if (values[i].data != block.data) load_any(block.readable(), values[i].data);
    }
    Rows result = {};
    for (int step = 0; step < program.length; ++step) {
      const Instruction& instruction = program.instructions[step];
      const bool is_last = step + 1 == program.length;
      result = is_last ? place_for(sink, instruction.result)
                       : Rows{registers.of[instruction.result], cols};
      if (instruction.op == Op::position) {
        for (Index i = 0; i < cols; ++i) result.data[i] = static_cast<Number>(col + i);
      } else if (instruction.op == Op::immediate) {
        if (!is_last) result = {result.data, 0, 0};
        for (Index row = 0; row < (is_last ? rows : 1); ++row)
          std::fill_n(result.at(row, 0), is_last ? cols : lanes<Number>,
                      instruction.immediate.as<Number>());
      } else {
        const auto* const from = instruction.operands;
        compute(instruction, values[from[0]], values[from[1]], values[from[2]], result, rows, cols);
      }
      values[instruction.result] = result;
    }
    if (result.data != sink.data) store_any(result.data, sink);
  }

  HWY_NOINLINE HWY_FLATTEN static void compute(const Instruction& instruction, Rows a, Rows b,
                                               Rows c, Rows result, Index rows, Index cols) {
    const Op op = instruction.op;
    if constexpr (is_real) {
      using V = Lanes<Number>;
      const auto each = [&](const auto& function) {
        for (Index row = 0; row < rows; ++row) {
          const auto from = [&](const Rows& x, Index col) {
            return lanes_of(load(x.at(row, col)));
          };
          HWY_UNROLL(2)
          for (Index col = 0; col < cols; col += lanes<Number>)
            store(vector_of(function(from(a, col), from(b, col), from(c, col))),
                  result.at(row, col));
        }
      };
      if (is_plain(op)) return with_plain<V>(op, each);
      if (op >= Op::activate) return with_activating<Math, V>(instruction, each);
      if (op == Op::abs) return each([&](V x, V, V) { return Math::abs(x); });
      if (op == Op::sqrt) return each([&](V x, V, V) { return lanes_of(hn::Sqrt(vector_of(x))); });
      if (op == Op::exp) return each([&](V x, V, V) { return full_range_exp(x); });
      if (op == Op::log) return each([&](V x, V, V) { return full_range_log(x); });
    }
    for (Index row = 0; row < rows; ++row) {
      for (Index col = 0; col < cols; ++col)
        *result.at(row, col) = evaluate(op, *a.at(row, col), *b.at(row, col), *c.at(row, col));
    }
  }

  HWY_NOINLINE static void load_any(const Source& block, Number* to) {
    if constexpr (is_real) {
      if (block.type <= ElementType::boolean)
        return load_block<Number, true>(block, {to, block.cols});
    }
    with_any_element(block.type, [&]<class T>(T /*tag*/) {
      for_each_element(block.as<const T>(0),
                       [&](const T* element) { *to++ = number_at<Number>(element); });
    });
  }

  HWY_NOINLINE static void store_any(const Number* from, const Sink& block) {
    if constexpr (is_real) {
      if (is_floating(block.type)) return store_block<Number, true>({from, block.cols}, block);
    }
    with_any_element(block.type, [&]<class T>(T /*tag*/) {
      for_each_element(block.as<T>(0), [&](T* element) { *element = converted<T>(*from++); });
    });
  }

  template <class T, class Visit>
  HWY_INLINE static void for_each_element(const Matrix<T>& block, const Visit& visit) {
    for (Index row = 0; row < block.rows; ++row) {
      for (Index col = 0; col < block.cols; ++col) visit(block.from(row, col).data);
    }
  }
};

template <class Real>
void schedule(const Threads& threads, const ProgramProblem& program) {
  program.is_integer ? ProgramSchedule<Index>::run(threads, program)
                     : ProgramSchedule<Real>::run(threads, program);
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
