// A wrong option throws, says what is wrong, and writes nothing. So it does in the reference.
#include <limits>
#include <utility>

#include "tests/harness/option_fixture.hpp"

namespace quern::test {
namespace {

constexpr ElementType float32 = ElementType::float32;
constexpr ElementType float64 = ElementType::float64;
constexpr ElementType fp16 = ElementType::float16;

class OptionErrors : public RefusalTest {
 protected:
  void set_types(ElementType input, ElementType output) {
    x = tensor({3, 4}, input);
    y = tensor({3, 4}, output);
  }

  testing::AssertionResult refused(std::string_view operation, const SoftmaxOptions& options,
                                   const Phrases& phrases) const {
    const bool plain = operation == "softmax";
    return refuses(operation, phrases, [&] {
      if (GetParam())
        return (plain ? detail::reference_softmax : detail::reference_log_softmax)(x, y, options);
      return (plain ? detail::softmax : detail::log_softmax)(executor(), x, y, options);
    });
  }

  testing::AssertionResult norm_refused(std::string_view operation, const NormOptions& options,
                                        const Phrases& phrases) const {
    const bool layer = operation == "layer_norm";
    return refuses(operation, phrases, [&] {
      if (GetParam())
        return (layer ? detail::reference_layer_norm : detail::reference_rms_norm)(x, y, options);
      return (layer ? detail::layer_norm : detail::rms_norm)(executor(), x, y, options);
    });
  }

  testing::AssertionResult softmaxes_refuse(const SoftmaxOptions& options,
                                            const Phrases& phrases) const {
    const testing::AssertionResult first = refused("softmax", options, phrases);
    return first ? refused("log_softmax", options, phrases) : first;
  }

  testing::AssertionResult norms_refuse(const NormOptions& options, const Phrases& phrases) const {
    const testing::AssertionResult first = norm_refused("layer_norm", options, phrases);
    return first ? norm_refused("rms_norm", options, phrases) : first;
  }

  MutableTensorRef x = tensor({3, 4});
  MutableTensorRef y = tensor({3, 4});
};
QUERN_TEST_REFUSALS(OptionErrors);

TEST_P(OptionErrors, SoftmaxDimOutOfRange) {
  for (const int dim : {2, -3, std::numeric_limits<int>::min()}) {
    EXPECT_TRUE(softmaxes_refuse({.dim = dim}, {"dim", std::to_string(dim), "x [3, 4]"}));
  }
}

TEST_P(OptionErrors, ScaleOrEpsThatIsNoFiniteFloat) {
  for (const double bad : {not_a_number, infinity, -infinity, 1e39}) {
    EXPECT_TRUE(softmaxes_refuse({.scale = bad}, {"scale", "finite"}));
    EXPECT_TRUE(norms_refuse({.eps = bad}, {"eps", "finite"}));
  }
  EXPECT_TRUE(norms_refuse({.eps = -1e-9}, {"eps", "negative"}));
}

TEST_P(OptionErrors, OutputThatIsNotFloatBesideSixteenBits) {
  set_types(fp16, float64);
  EXPECT_TRUE(softmaxes_refuse({}, {"y [3, 4]", "double"}));
  set_types(fp16, ElementType::bfloat16);
  EXPECT_TRUE(softmaxes_refuse({}, {"y [3, 4]", "bfloat16"}));
  set_types(float32, fp16);
  EXPECT_TRUE(softmaxes_refuse({}, {"y [3, 4]", "float16"}));
  set_types(fp16, float32);
  EXPECT_TRUE(norms_refuse({}, {"y [3, 4]", "float16"}));
}

TEST_P(OptionErrors, FloatOutputOverItsInput) {
  x = inside(y, {3, 4}, fp16);
  EXPECT_TRUE(softmaxes_refuse({}, {"y [3, 4] overlaps x [3, 4]"}));
}

TEST_P(OptionErrors, WeightOrBiasOfAnotherType) {
  for (const auto& [data, wrong] : std::vector{std::pair{float32, fp16},
                                               {float64, float32},
                                               {fp16, float64},
                                               {fp16, ElementType::bfloat16},
                                               {float32, ElementType::int32}}) {
    set_types(data, data);
    const std::string holds = " [4] holds " + std::string(name_of(wrong));
    EXPECT_TRUE(softmaxes_refuse({.bias = tensor({4}, wrong)}, {"bias" + holds}));
    EXPECT_TRUE(norms_refuse({.weight = tensor({4}, wrong)}, {"weight" + holds}));
    EXPECT_TRUE(norms_refuse({.bias = tensor({4}, wrong)}, {"bias" + holds}));
  }
}

TEST_P(OptionErrors, MaskThatIsNotBool) {
  for (const ElementType wrong : {float32, ElementType::int32}) {
    EXPECT_TRUE(softmaxes_refuse({.mask = tensor({4}, wrong)}, {"mask [4]", "bool"}));
  }
}

TEST_P(OptionErrors, ExtentsThatDoNotBroadcast) {
  for (const Dims& extents : {Dims{3}, Dims{0}, Dims{2, 4}, Dims{1, 3, 4}}) {
    const std::string rest = text_of(extents) + " does not broadcast to x [3, 4]";
    EXPECT_TRUE(softmaxes_refuse({.bias = tensor(extents)}, {"bias " + rest}));
    EXPECT_TRUE(
        softmaxes_refuse({.mask = tensor(extents, ElementType::boolean)}, {"mask " + rest}));
    EXPECT_TRUE(norms_refuse({.weight = tensor(extents)}, {"weight " + rest}));
    EXPECT_TRUE(norms_refuse({.bias = tensor(extents)}, {"bias " + rest}));
  }
}

TEST_P(OptionErrors, MemoryOutOfReachOrNull) {
  for (const std::string fault : {"memory", "null"}) {
    const auto bad = [&](const Dims& extents, ElementType type) {
      return fault == "null" ? null(tensor(extents, type)) : out_of_reach(tensor(extents, type));
    };
    const MutableTensorRef whole = bad({3, 4}, float32);
    const MutableTensorRef column = bad({3}, float32);
    EXPECT_TRUE(softmaxes_refuse({.bias = whole}, {"bias", fault}));
    EXPECT_TRUE(softmaxes_refuse({.mask = bad({4}, ElementType::boolean)}, {"mask", fault}));
    EXPECT_TRUE(refused("softmax", {.dropout = {.p = 0.5, .offset = bad({1}, ElementType::int64)}},
                        {"dropout.offset", fault}));
    EXPECT_TRUE(norms_refuse({.weight = whole}, {"weight", fault}));
    EXPECT_TRUE(norms_refuse({.bias = whole}, {"bias", fault}));
    EXPECT_TRUE(norms_refuse({.residual = whole}, {"residual", fault}));
    EXPECT_TRUE(norms_refuse({.residual = x, .sum = whole}, {"sum", fault}));
    EXPECT_TRUE(norm_refused("layer_norm", {.mean = column}, {"mean", fault}));
    EXPECT_TRUE(norms_refuse({.rstd = column}, {"rstd", fault}));
  }
}

TEST_P(OptionErrors, DropoutThatIsNoProbability) {
  for (const double p : {-0.1, 1.1, not_a_number}) {
    EXPECT_TRUE(refused("softmax", {.dropout = {.p = p}}, {"dropout.p", "0 to 1"}));
  }
}

TEST_P(OptionErrors, DropoutWithNeitherSeedNorOffset) {
  EXPECT_TRUE(refused("softmax", {.dropout = {.p = 0.5}}, {"dropout.p", "a seed or an offset"}));
}

TEST_P(OptionErrors, DropoutOfALogarithm) {
  EXPECT_TRUE(refused("log_softmax", {.dropout = {.p = 0.5}}, {"dropout", "only softmax"}));
}

TEST_P(OptionErrors, DropoutOffsetThatIsNotOneInteger) {
  const auto offset = [](const TensorRef& value) {
    return SoftmaxOptions{.dropout = {.p = 0.5, .offset = value}};
  };
  EXPECT_TRUE(refused("softmax", offset(tensor({1})), {"dropout.offset [1]", "int32 or int64"}));
  for (const Index count : {0, 2}) {
    EXPECT_TRUE(refused("softmax", offset(tensor({count}, ElementType::int32)), {"one integer"}));
  }
}

TEST_P(OptionErrors, ResidualOrSumUnlikeX) {
  EXPECT_TRUE(norms_refuse({.residual = tensor({4})}, {"residual [4]", "x [3, 4]"}));
  EXPECT_TRUE(norms_refuse({.residual = x, .sum = tensor({1, 4})}, {"sum [1, 4]", "x [3, 4]"}));
  set_types(fp16, fp16);
  EXPECT_TRUE(norms_refuse({.residual = tensor({3, 4})}, {"residual [3, 4] holds float"}));
  EXPECT_TRUE(norms_refuse({.residual = x, .sum = tensor({3, 4})}, {"sum [3, 4] holds float"}));
}

TEST_P(OptionErrors, SumWithoutAResidual) {
  EXPECT_TRUE(norms_refuse({.sum = tensor({3, 4})}, {"sum [3, 4]", "residual"}));
}

TEST_P(OptionErrors, MeanOfARootMeanSquare) {
  EXPECT_TRUE(norm_refused("rms_norm", {.mean = tensor({3})}, {"mean [3]", "layer_norm"}));
}

TEST_P(OptionErrors, StatisticsOfOtherExtents) {
  for (const Dims& extents : {Dims(), Dims{4}, Dims{1}, Dims{3, 4}, Dims{1, 3}, Dims{3, 1, 1}}) {
    EXPECT_TRUE(
        norm_refused("layer_norm", {.mean = tensor(extents)}, {"mean " + text_of(extents)}));
    EXPECT_TRUE(norms_refuse({.rstd = tensor(extents)}, {"rstd " + text_of(extents), "x [3, 4]"}));
  }
}

TEST_P(OptionErrors, StatisticsOfAnotherType) {
  for (const auto& [data, wrong] :
       std::vector{std::pair{fp16, fp16}, {float32, float64}, {float64, float32}}) {
    set_types(data, data);
    EXPECT_TRUE(norm_refused("layer_norm", {.mean = tensor({3}, wrong)}, {"mean [3] holds"}));
    EXPECT_TRUE(norms_refuse({.rstd = tensor({3}, wrong)}, {"rstd [3] holds"}));
  }
}

TEST_P(OptionErrors, OutputOverAnOption) {
  EXPECT_TRUE(softmaxes_refuse({.bias = y}, {"y [3, 4] overlaps bias"}));
  EXPECT_TRUE(
      softmaxes_refuse({.mask = inside(y, {4}, ElementType::boolean, 11)}, {"overlaps mask"}));
  EXPECT_TRUE(refused("softmax",
                      {.dropout = {.p = 0.5, .offset = inside(y, {1}, ElementType::int32, 5)}},
                      {"overlaps dropout.offset"}));
  EXPECT_TRUE(norms_refuse({.weight = y}, {"y [3, 4] overlaps weight"}));
  EXPECT_TRUE(norms_refuse({.bias = inside(y, {4})}, {"y [3, 4] overlaps bias"}));
  EXPECT_TRUE(
      norms_refuse({.residual = y.with_layout({3, 4}, {1, 3})}, {"y [3, 4] overlaps residual"}));
}

TEST_P(OptionErrors, OptionalOutputOverAnythingElse) {
  const MutableTensorRef other = tensor({3, 4});
  const MutableTensorRef column = inside(other, {3}, float32, 9);
  const MutableTensorRef swapped = other.with_layout({3, 4}, {1, 3});
  EXPECT_TRUE(norms_refuse({.residual = x, .sum = y}, {"sum [3, 4] overlaps y"}));
  EXPECT_TRUE(norms_refuse({.residual = other, .sum = swapped}, {"sum [3, 4] overlaps residual"}));
  EXPECT_TRUE(norms_refuse({.residual = other, .sum = x.with_layout({3, 4}, {1, 3})},
                           {"sum [3, 4] overlaps x"}));
  EXPECT_TRUE(
      norms_refuse({.weight = other, .residual = x, .sum = other}, {"sum [3, 4] overlaps weight"}));
  EXPECT_TRUE(norms_refuse({.rstd = inside(x, {3})}, {"rstd [3] overlaps x"}));
  EXPECT_TRUE(norms_refuse({.rstd = inside(y, {3})}, {"overlaps", "rstd [3]", "y [3, 4]"}));
  EXPECT_TRUE(norms_refuse({.residual = other, .rstd = column}, {"rstd [3] overlaps residual"}));
  EXPECT_TRUE(norms_refuse({.bias = other, .rstd = column}, {"rstd [3] overlaps bias"}));
  EXPECT_TRUE(norms_refuse({.rstd = column.with_layout({3}, {0})}, {"rstd [3] overlaps itself"}));
  EXPECT_TRUE(
      norm_refused("layer_norm", {.mean = column, .rstd = column}, {"rstd [3] overlaps mean"}));
}

TEST_P(OptionErrors, OrderThatIsNoPermutation) {
  y = tensor({4, 3});
  for (const Dims& order : {Dims(), Dims{1}, Dims{1, 1}, Dims{1, -1}, Dims{2, 0}, Dims{1, -4},
                            Dims{1, 0, 2}, Dims{1, Index{1} << 32}}) {
    EXPECT_TRUE(refuses("permute", {"order " + text_of(order), "x [3, 4]"}, [&] {
      if (GetParam()) return detail::reference_permute(x, y, order);
      return detail::permute(executor(), x, y, order);
    }));
  }
}

}  // namespace
}  // namespace quern::test
