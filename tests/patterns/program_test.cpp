// Programs of elementwise instructions, put together by hand. A model's tests have each operation.
#include <cmath>

#include "core/patterns/program/problem.hpp"
#include "core/runtime/enqueue.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/solving.hpp"

namespace quern::test {
namespace {

using detail::Instruction;
using detail::Op;
using detail::Word;

constexpr ElementType single = ElementType::float32;
constexpr ElementType wide = ElementType::float64;

/// Of three inputs, in six registers.
auto running(ElementType arithmetic, const std::vector<Instruction>& instructions) {
  return [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
    detail::ProgramProblem program{
        .map = detail::map_of<7, 1>({"model", "program"},
                                    {in[0], in[1], in[2], in[0], in[0], in[0], in[0], out[0]}),
        .type = arithmetic == single ? single : wide,
        .is_integer = !is_floating(arithmetic),
        .inputs = 3,
        .registers = 6};
    for (const Instruction& instruction : instructions)
      program.instructions[program.length++] = instruction;
    arithmetic == single ? detail::enqueue_as<float>(executor, program)
                         : detail::enqueue_as<double>(executor, program);
  };
}

Values integers(const Dims& extents) {
  return tabulated(extents, [](const Dims& /*i*/) { return double(random_integer(-40, 40)); });
}

void expect_in_any_layout(const Problem& problem) {
  for (const Layouts& layouts :
       {Layouts{right}, Layouts{padded}, Layouts{left}, Layouts{left, left, left, right},
        Layouts{strided, left, shifted, reversed}}) {
    const Trial trial(problem, layouts);
    trial.run();
    EXPECT_TRUE(trial.verdict());
  }
}

TEST(Programs, MixTypesAndBroadcast) {
  for (const auto& [arithmetic, a_type, b_type, y_type] :
       std::vector{std::array{single, single, single, single},
                   {single, ElementType::float16, ElementType::int32, ElementType::bfloat16},
                   {wide, wide, single, wide},
                   {ElementType::int64, ElementType::int64, ElementType::int32, single}}) {
    const Word three = is_floating(arithmetic) ? Word::of(3.0) : Word{3};
    const auto call = running(arithmetic, {{.op = Op::immediate, .result = 3, .immediate = three},
                                           {.op = Op::multiply, .result = 4, .operands = {1, 3}},
                                           {.op = Op::abs, .result = 3, .operands = {2}},
                                           {.op = Op::subtract, .result = 5, .operands = {4, 3}},
                                           {.op = Op::select, .result = 1, .operands = {0, 5, 2}}});
    for (const Index length : {1, 77, 96, 1300}) {
      for (const Dims& b_extents : {Dims{3, 5, length}, Dims{length}, Dims{5, 1}}) {
        const Dims extents{3, 5, length};
        const Values mask = random_mask(extents);
        const Values a = integers(extents);
        const Values b = integers(b_extents);
        Values y = expanded(b, extents);
        for (Index i = 0; i < y.size(); ++i) {
          if (mask.elements[i] != 0) y.elements[i] = 3 * a.elements[i] - std::abs(y.elements[i]);
        }
        expect_in_any_layout(
            {"model",
             "no options",
             {{"mask", ElementType::boolean, mask}, {"a", a_type, a}, {"b", b_type, b}},
             {{"y", y_type, poisoned(extents), y, filled(extents, 0)}},
             call,
             {}});
      }
    }
  }
}

TEST(Programs, ActivateAndCountPositions) {
  const Dims extents{2500};
  const Values x = mapped(integers(extents), [](double n) { return n / 8; });
  Values y = x;
  for (Index i = 0; i < y.size(); ++i) {
    const double curve = std::tanh(x.elements[i]);
    y.elements[i] = std::exp(curve) * (1 - curve * curve) + static_cast<double>(i);
  }
  for (const ElementType type : {single, wide}) {
    const auto call = running(type, {{Op::activate, Activation::tanh, 3, {0}},
                                     {.op = Op::exp, .result = 4, .operands = {3}},
                                     {Op::slope, Activation::tanh, 3, {1, 4}},
                                     {.op = Op::position, .result = 4},
                                     {.op = Op::add, .result = 5, .operands = {3, 4}}});
    const Values slack =
        mapped(y, [&](double value) { return (value + 1) * (type == single ? 1e-6 : 1e-14); });
    expect_in_any_layout({"model",
                          "no options",
                          {{"x", type, x}, {"again", type, x}, {"unused", type, x}},
                          {{"y", type, poisoned(extents), y, slack}},
                          call,
                          {}});
  }
}

}  // namespace
}  // namespace quern::test
