// A wrong call throws, says what is wrong, and writes nothing. So does the reference.
#include <limits>

#include "tests/cases/rows.hpp"
#include "tests/harness/refusal.hpp"
#include "tests/harness/samples.hpp"

namespace quern::test {
namespace {

constexpr ElementType float32 = ElementType::float32;

/// A call's inputs and then its output.
using Arguments = std::vector<MutableTensorRef>;
using Phrases = std::vector<std::string>;

/// Whether the library and the reference both refuse `problem`'s call, on tensors of `shapes` to
/// which `spoil` has been applied, and leave them all unchanged. Its integers stay as they are.
testing::AssertionResult both_refuse(
    const Problem& problem, const std::vector<Dims>& shapes, const Phrases& phrases,
    const std::function<void(Arguments&)>& spoil = [](Arguments&) {}) {
  for (const bool reference : {false, true}) {
    const Memory memory = reference ? Memory::host : space_memory();
    std::vector<Operand> operands;
    Arguments arguments;
    for (const Dims& extents : shapes) {
      const bool is_output = &extents == &shapes.back();
      operands.emplace_back(uniform(extents), is_output ? problem.output().type : float32, right,
                            Filler::guard, memory);
      arguments.push_back(operands.back().ref());
    }
    spoil(arguments);
    Inputs inputs(arguments.begin(), arguments.end() - 1);
    for (const Input& input : problem.inputs) {
      if (is_floating(input.type)) continue;
      inputs.emplace_back(
          operands.emplace_back(input.values, input.type, right, Filler::nan, memory).ref());
    }
    testing::AssertionResult result = refuses(problem.operation, phrases, [&] {
      if (reference) return problem.reference(inputs, {arguments.back()});
      return problem.call(executor(), inputs, {arguments.back()});
    });
    if (!result) return result << (reference ? ", in the reference" : "");
    for (const Operand& operand : operands) {
      if (!operand.unchanged()) return testing::AssertionFailure() << "it wrote before it threw";
    }
  }
  return testing::AssertionSuccess();
}

MutableTensorRef retyped(const MutableTensorRef& tensor, ElementType type) {
  return {tensor.data(), type, tensor.memory(), tensor.extents(), tensor.strides()};
}

MutableTensorRef moved(const MutableTensorRef& tensor, void* data, Memory memory) {
  return {data, tensor.type(), memory, tensor.extents(), tensor.strides()};
}

Dims with_first(Dims dims, Index first) {
  dims[0] = first;
  return dims;
}

/// One for each dimension of `tensor`.
Dims each(const TensorRef& tensor, Index value) { return std::vector(tensor.rank(), value); }

class ArgumentErrors : public testing::TestWithParam<Case> {
 protected:
  ArgumentErrors() : problem(sample_problem(GetParam().name, float32)) {
    for (const Input& input : problem.inputs) {
      if (is_floating(input.type)) shapes.push_back(input.values.extents);
    }
    shapes.push_back(problem.output().before.extents);
  }

  std::string named(std::size_t argument, const Dims& extents) const {
    const bool is_input = argument + 1 < shapes.size();
    return std::string(is_input ? problem.inputs[argument].name : problem.output().name) + " " +
           text_of(extents);
  }

  /// Spoils each argument in turn.
  void expect_each_refused(const std::string& phrase,
                           MutableTensorRef (*spoil)(const MutableTensorRef&)) const {
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      const Dims extents = spoil({nullptr, float32, Memory::host, shapes[i], shapes[i]}).extents();
      EXPECT_TRUE(both_refuse(problem, shapes, {named(i, extents), phrase},
                              [&](Arguments& arguments) { arguments[i] = spoil(arguments[i]); }));
    }
  }

  Problem problem;
  std::vector<Dims> shapes;
};
INSTANTIATE_TEST_SUITE_P(, ArgumentErrors, testing::ValuesIn(all_cases()),
                         testing::PrintToStringParamName());

TEST_P(ArgumentErrors, MixedTypes) {
  if (GetParam().name == "copy" || GetParam().name == "argmax") GTEST_SKIP() << "any type will do";
  expect_each_refused("double", [](const MutableTensorRef& tensor) {
    return retyped(tensor, ElementType::float64);
  });
}

TEST_P(ArgumentErrors, IntegerData) {
  EXPECT_TRUE(both_refuse(problem, shapes, {"int32"}, [](Arguments& arguments) {
    for (MutableTensorRef& tensor : arguments) tensor = retyped(tensor, ElementType::int32);
  }));
}

TEST_P(ArgumentErrors, MemoryOutOfReach) {
  expect_each_refused("memory", [](const MutableTensorRef& tensor) {
    const Memory other = tensor.memory() == Memory::host ? Memory::device : Memory::host;
    return moved(tensor, tensor.data(), other);
  });
}

TEST_P(ArgumentErrors, NullPointer) {
  expect_each_refused("null", [](const MutableTensorRef& tensor) {
    return moved(tensor, nullptr, tensor.memory());
  });
}

TEST_P(ArgumentErrors, PointerIntoTheMiddleOfAnElement) {
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    EXPECT_TRUE(
        both_refuse(problem, shapes, {named(i, shapes[i]), "aligned"}, [&](Arguments& arguments) {
          MutableTensorRef& tensor = arguments[i];
          tensor = moved(tensor, static_cast<std::byte*>(tensor.data()) + 2, tensor.memory());
        }));
  }
}

TEST_P(ArgumentErrors, NegativeExtent) {
  expect_each_refused("negative", [](const MutableTensorRef& tensor) {
    return tensor.with_layout(with_first(tensor.extents(), -2), tensor.strides());
  });
}

TEST_P(ArgumentErrors, CountBeyondSixtyFourBits) {
  expect_each_refused("64 bits", [](const MutableTensorRef& tensor) {
    return tensor.with_layout(with_first(tensor.extents(), Index{1} << 62), each(tensor, 0));
  });
}

TEST_P(ArgumentErrors, StrideBeyondAnyMemory) {
  expect_each_refused("strides", [](const MutableTensorRef& tensor) {
    return tensor.with_layout(tensor.extents(),
                              with_first(each(tensor, 1), std::numeric_limits<Index>::min()));
  });
}

TEST_P(ArgumentErrors, OutputOfOtherExtents) {
  // A table has any number of rows, and the rows of a sum any length.
  const std::string_view name = GetParam().name;
  const int first = name == "scatter_add" || name == "gather_backward" ? 1 : 0;
  const int end =
      shapes.back().size() - (name == "sum_backward" || name == "mean_backward" ? 1 : 0);
  for (int dim = first; dim < end; ++dim) {
    for (const Index extent : {Index{0}, Index{1}, shapes.back()[dim] + 1}) {
      std::vector<Dims> wrong = shapes;
      wrong.back()[dim] = extent;
      EXPECT_TRUE(both_refuse(problem, wrong, {named(shapes.size() - 1, wrong.back())}));
    }
  }
}

TEST_P(ArgumentErrors, OutputWithAZeroStride) {
  const Phrases phrases = {named(shapes.size() - 1, shapes.back()), "overlaps itself"};
  for (int dim = 0; dim < shapes.back().size(); ++dim) {
    EXPECT_TRUE(both_refuse(problem, shapes, phrases, [&](Arguments& arguments) {
      MutableTensorRef& output = arguments.back();
      Dims strides = output.strides();
      strides[dim] = 0;
      output = output.with_layout(output.extents(), strides);
    }));
  }
}

TEST_P(ArgumentErrors, OutputThatBeginsInAnInput) {
  for (std::size_t i = 0; i + 1 < shapes.size(); ++i) {
    const Phrases phrases = {named(shapes.size() - 1, shapes.back()),
                             "overlaps " + named(i, shapes[i])};
    EXPECT_TRUE(both_refuse(problem, shapes, phrases, [&](Arguments& arguments) {
      // The input moves, so that even a call that went ahead would write within the output.
      const MutableTensorRef& output = arguments.back();
      arguments[i] = moved(arguments[i], static_cast<float*>(output.data()) + 1, output.memory())
                         .with_layout(shapes[i], each(arguments[i], 1));
    }));
  }
}

testing::AssertionResult refuses_shapes(std::string_view operation, const std::vector<Dims>& shapes,
                                        const Phrases& phrases) {
  return both_refuse(sample_problem(operation, float32), shapes, phrases);
}

TEST(ShapeErrors, Axpby) {
  EXPECT_TRUE(refuses_shapes("axpby", {{3}, {3, 4}}, {"x [3]", "y [3, 4]"}));
  EXPECT_TRUE(refuses_shapes("axpby", {{1, 3, 4}, {3, 4}}, {"x [1, 3, 4]", "y [3, 4]"}));
}

TEST(ShapeErrors, SoftmaxesAndNorms) {
  for (const std::string_view operation : row_operations) {
    const bool takes_rank_0 = operation.ends_with("softmax");
    EXPECT_TRUE(refuses_shapes(operation, {Dims(), takes_rank_0 ? Dims{1} : Dims()}, {"x []"}));
    EXPECT_TRUE(refuses_shapes(operation, {{3, 4}, {12}}, {"x [3, 4]", "y [12]"}));
  }
}

TEST(ShapeErrors, Permute) {
  EXPECT_TRUE(refuses_shapes("permute", {{2, 3, 4}, {3, 4, 2}}, {"y [3, 4, 2]", "[4, 2, 3]"}));
  EXPECT_TRUE(refuses_shapes("permute", {{2, 3, 4}, {4, 6}}, {"y [4, 6]", "x [2, 3, 4]"}));
}

TEST(ShapeErrors, Transpose) {
  EXPECT_TRUE(refuses_shapes("transpose", {{3}, {3}}, {"x [3]"}));
  EXPECT_TRUE(refuses_shapes("transpose", {{3, 4}, {3, 4}}, {"x [3, 4]", "y [3, 4]", "[4, 3]"}));
}

TEST(ShapeErrors, Matmul) {
  EXPECT_TRUE(refuses_shapes("matmul", {Dims(), {3}, {3}}, {"a []"}));
  EXPECT_TRUE(refuses_shapes("matmul", {{3}, Dims(), {3}}, {"b []"}));
  EXPECT_TRUE(refuses_shapes("matmul", {{2, 3}, {4, 5}, {2, 5}}, {"a [2, 3]", "b [4, 5]"}));
  EXPECT_TRUE(refuses_shapes("matmul", {{2, 1}, {4, 5}, {2, 5}}, {"a [2, 1]", "b [4, 5]"}));
  EXPECT_TRUE(refuses_shapes("matmul", {{0, 3}, {4, 5}, {0, 5}}, {"a [0, 3]", "b [4, 5]"}));
  EXPECT_TRUE(refuses_shapes("matmul", {{2, 3}, {3}, {2, 1}}, {"c [2, 1]", "[2]"}));
  EXPECT_TRUE(refuses_shapes("matmul", {{2, 3}, {3, 4}, {5, 2, 4}}, {"c [5, 2, 4]", "[2, 4]"}));
  EXPECT_TRUE(
      refuses_shapes("matmul", {{2, 3, 4}, {3, 4, 5}, {3, 3, 5}}, {"a [2, 3, 4]", "b [3, 4, 5]"}));
}

TEST(ShapeErrors, AttentionRanks) {
  const Dims rank_5{1, 1, 1, 3, 4};
  EXPECT_TRUE(refuses_shapes("attention", {Dims(), {5, 4}, {5, 4}, {4}}, {"q []"}));
  EXPECT_TRUE(refuses_shapes("attention", {{4}, {4}, {1, 4}, {4}}, {"k [4]"}));
  EXPECT_TRUE(refuses_shapes("attention", {{4}, {1, 4}, {4}, {4}}, {"v [4]"}));
  EXPECT_TRUE(refuses_shapes("attention", {{4}, {2, 5, 4}, {2, 5, 4}, {2, 4}}, {"q [4]"}));
  EXPECT_TRUE(refuses_shapes("attention", {rank_5, {5, 4}, {5, 4}, rank_5}, {"[1, 1, 1, 3, 4]"}));
}

TEST(ShapeErrors, AttentionExtents) {
  EXPECT_TRUE(
      refuses_shapes("attention", {{3, 4}, {5, 6}, {5, 4}, {3, 4}}, {"q [3, 4]", "k [5, 6]"}));
  EXPECT_TRUE(
      refuses_shapes("attention", {{3, 4}, {5, 4}, {6, 4}, {3, 4}}, {"k [5, 4]", "v [6, 4]"}));
  EXPECT_TRUE(refuses_shapes("attention", {{3, 1, 4}, {2, 5, 4}, {2, 5, 4}, {3, 1, 4}},
                             {"q [3, 1, 4]", "k [2, 5, 4]"}));
  EXPECT_TRUE(refuses_shapes("attention", {{3, 1, 4}, {0, 5, 4}, {0, 5, 4}, {3, 1, 4}},
                             {"q [3, 1, 4]", "k [0, 5, 4]"}));
  EXPECT_TRUE(refuses_shapes("attention", {{6, 1, 4}, {2, 5, 4}, {3, 5, 4}, {6, 1, 4}},
                             {"k [2, 5, 4]", "v [3, 5, 4]"}));
  EXPECT_TRUE(refuses_shapes("attention", {{2, 1, 1, 4}, {3, 1, 5, 4}, {3, 1, 5, 4}, {3, 1, 1, 4}},
                             {"q [2, 1, 1, 4]", "k [3, 1, 5, 4]"}));
}

TEST(ShapeErrors, AttentionHeadDimensions) {
  for (const Index dim : {0, 1025}) {
    EXPECT_TRUE(refuses_shapes("attention", {{3, dim}, {5, dim}, {5, 4}, {3, 4}},
                               {"k " + text_of({5, dim}), "1024"}));
    EXPECT_TRUE(refuses_shapes("attention", {{3, 4}, {5, 4}, {5, dim}, {3, dim}},
                               {"v " + text_of({5, dim}), "1024"}));
  }
}

class ScalarErrors : public testing::Test {
 protected:
  void TearDown() override { EXPECT_TRUE(output.unchanged()); }

  Operand input{uniform({4, 4}), float32};
  Operand output{uniform({4, 4}), float32};
  TensorRef x = input.ref();
  MutableTensorRef y = output.ref();
};

TEST_F(ScalarErrors, FactorsThatAreNotFiniteFloats) {
  for (const double bad : {not_a_number, infinity, -infinity, 1e39}) {
    EXPECT_TRUE(refuses("axpby", {"alpha"}, [&] { detail::axpby(executor(), bad, x, 1, y); }));
    EXPECT_TRUE(refuses("axpby", {"beta"}, [&] { detail::axpby(executor(), 1, x, bad, y); }));
    EXPECT_TRUE(
        refuses("matmul", {"alpha"}, [&] { detail::matmul(executor(), x, x, y, {.alpha = bad}); }));
    EXPECT_TRUE(
        refuses("matmul", {"beta"}, [&] { detail::matmul(executor(), x, x, y, {.beta = bad}); }));
    EXPECT_TRUE(refuses("attention", {"scale"},
                        [&] { detail::attention(executor(), x, x, x, y, {.scale = bad}); }));
  }
}

TEST_F(ScalarErrors, CausalityThatIsNoEnumerator) {
  EXPECT_TRUE(refuses("attention", {"causal"}, [&] {
    detail::attention(executor(), x, x, x, y, {.causal = static_cast<Causal>(9)});
  }));
}

}  // namespace
}  // namespace quern::test
