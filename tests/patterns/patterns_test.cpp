// What the patterns offer beyond the library's own formulas: tensors of mixed types in a map, and
// sums across rows. The numbers are small integers, so every sum is exact in any order.
#include <functional>

#include "core/patterns/rows/canonical.hpp"
#include "core/runtime/enqueue.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/solving.hpp"
#include "tests/patterns/blend/formula.hpp"
#include "tests/patterns/reflect/formula.hpp"

namespace quern::test {
namespace {

constexpr ElementType brain = ElementType::bfloat16;
constexpr ElementType single = ElementType::float32;

Values integers(const Dims& extents, Index most) {
  return tabulated(extents, [&](const Dims& /*i*/) { return double(random_integer(-most, most)); });
}

Output output_of(std::string_view name, ElementType type, const Values& exact,
                 const Values& before) {
  return {name, type, before, exact, filled(exact.extents, 0)};
}

testing::AssertionResult is_right(const Problem& problem, const Layouts& layouts,
                                  std::string_view forced = any_schedule) {
  const Trial trial(problem, layouts);
  const detail::ForcedSchedule force(forced);
  trial.run();
  return trial.verdict() << " with '" << forced << "' forced";
}

/// The types are those of `a`, `b`, `chosen` and `total`.
Problem blend_problem(const std::array<ElementType, 4>& types, const Dims& extents,
                      const Dims& b_extents) {
  const Values mask = random_mask(extents);
  const Values a = integers(extents, 40);
  const Values b = integers(b_extents, 40);
  const Values before = integers(extents, 40);
  Values chosen = expanded(b, extents);
  for (Index i = 0; i < chosen.size(); ++i) {
    if (mask.elements[i] != 0) chosen.elements[i] = a.elements[i];
  }
  const Values total = combined(combined(before, a, std::plus<>()), b, std::plus<>());
  const auto call = [](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
    const detail::BlendProblem blend{
        detail::map_of<3, 2>({"blend"}, {in[0], in[1], in[2], out[0], out[1]})};
    if (blend.type == ElementType::float64) return detail::enqueue_as<double>(executor, blend);
    detail::enqueue_as<bfloat16>(executor, blend);
  };
  return {"blend",
          "no options",
          {{"mask", ElementType::boolean, mask}, {"a", types[0], a}, {"b", types[1], b}},
          {output_of("chosen", types[2], chosen, poisoned(extents)),
           output_of("total", types[3], total, before)},
          call,
          {}};
}

TEST(MapPattern, MixesTypesInAnyLayout) {
  constexpr ElementType half = ElementType::float16;
  constexpr ElementType wide = ElementType::float64;
  for (const std::array<ElementType, 4>& types : std::vector{std::array{brain, brain, brain, brain},
                                                             {half, single, brain, single},
                                                             {single, brain, single, half},
                                                             {wide, half, single, brain},
                                                             {brain, single, wide, wide}}) {
    for (const Dims& b : {Dims{3, 5, 77}, Dims{77}, Dims{5, 1}}) {
      const Problem problem = blend_problem(types, {3, 5, 77}, b);
      for (const Layouts& layouts : {Layouts{right}, Layouts{padded}, Layouts{left},
                                     Layouts{strided, left, shifted, padded, reversed}}) {
        EXPECT_TRUE(is_right(problem, layouts));
      }
    }
  }
}

TEST(MapPattern, RoundsDoubleOnce) {
  constexpr double above_a_tie = 1 + 0x1p-8 + 0x1p-40;
  Problem problem =
      blend_problem({ElementType::float64, brain, brain, ElementType::float64}, {9}, {9});
  problem.inputs[0].values = filled({9}, 1);
  problem.inputs[1].values = problem.outputs[1].exact = filled({9}, above_a_tie);
  problem.inputs[2].values = problem.outputs[1].before = filled({9}, 0);
  problem.outputs[0].exact = filled({9}, 1 + 0x1p-7);
  EXPECT_TRUE(is_right(problem, {right}));
}

Problem reflect_problem(const Values& x, const Values& g, ElementType g_type = brain) {
  const Values scaled = combined(x, folded(combined(x, g, std::multiplies<>()), -1, std::plus<>()),
                                 std::multiplies<>());
  const Dims row{x.extents[1]};
  const auto total_of = [&](const Values& terms) {
    return Values{row, folded(terms, 0, std::plus<>()).elements};
  };
  const auto call = [](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
    const auto total = [&](int i) {
      return detail::Total{out[i].data(), out[i].type(), out[i].strides()[0]};
    };
    const TensorRef y = out[0];
    detail::enqueue_as<bfloat16>(
        executor,
        detail::ReflectProblem{
            {detail::rows_of<2, 1>("reflect", {in.data(), &in[1], &y}, -1), {total(1), total(2)}}});
  };
  return {"reflect",
          "no options",
          {{"x", brain, x}, {"g", g_type, g}},
          {output_of("y", brain, combined(g, scaled, std::minus<>()), poisoned(x.extents)),
           output_of("scaled", single, total_of(scaled), poisoned(row)),
           output_of("plain", brain, total_of(g), poisoned(row))},
          call,
          {}};
}

Problem reflect_problem(const Dims& extents, ElementType g_type = brain) {
  const Values x = integers(extents, 2);
  return reflect_problem(x, integers(extents, 2), g_type);
}

TEST(RowsPattern, SumsAcrossRowsOnEverySchedule) {
  for (const Dims& extents :
       {Dims{1, 1}, Dims{300, 7}, Dims{72, 64}, Dims{41, 333}, Dims{3, 9000}}) {
    const Problem problem = reflect_problem(extents);
    for (const std::string_view schedule : {"", "spans", "registers", "online", "strided"}) {
      for (const Layout& layout : {right, shifted, left})
        EXPECT_TRUE(is_right(problem, {layout}, schedule));
    }
  }
}

TEST(RowsPattern, MixesTypesAndLayouts) {
  const Problem problem = reflect_problem({37, 141}, single);
  for (const Layouts& layouts :
       {Layouts{right}, Layouts{left}, Layouts{left, padded, reversed, strided}}) {
    EXPECT_TRUE(is_right(problem, layouts));
  }
}

TEST(RowsPattern, SumsAcrossRowsInLittleWorkspace) {
  const detail::ForcedWorkspaceLimit limit(4096);
  const Problem problem = reflect_problem({200, 136});
  for (const Layout& layout : {right, left}) EXPECT_TRUE(is_right(problem, {layout}));
}

TEST(RowsPattern, SumsAcrossRowsInTheSameOrderEachTime) {
  const Values x = uniform({is_emulated() ? 100 : 5000, 96});
  const Problem problem = reflect_problem(x, uniform(x.extents));
  const Trial trial(problem, {right});
  trial.run();
  const std::vector<Bytes> first = trial.results();
  for (int repeat = 0; repeat < 3; ++repeat) {
    trial.restore();
    trial.run();
    EXPECT_EQ(trial.results(), first);
  }
}

}  // namespace
}  // namespace quern::test
