// A wrong option of matmul or attention, or wrong offsets, throw, say what is wrong, and write
// nothing. So they do in the reference.
#include <utility>

#include "tests/harness/option_fixture.hpp"

namespace quern::test {
namespace {

constexpr ElementType float32 = ElementType::float32;
constexpr ElementType float64 = ElementType::float64;
constexpr ElementType fp16 = ElementType::float16;
constexpr ElementType boolean = ElementType::boolean;
constexpr ElementType int32 = ElementType::int32;

/// Pairs of a type of data and a type that its bias cannot have.
constexpr std::pair<ElementType, ElementType> mismatches[] = {{float32, fp16},
                                                              {float64, float32},
                                                              {fp16, float64},
                                                              {fp16, ElementType::bfloat16},
                                                              {float32, int32}};

std::string holds(ElementType type) { return " holds " + std::string(name_of(type)); }

class MatmulErrors : public RefusalTest {
 protected:
  testing::AssertionResult refused(const MatmulOptions& options, const Phrases& phrases) const {
    return refuses("matmul", phrases, [&] {
      if (GetParam()) return detail::reference_matmul(a, b, c, options);
      return detail::matmul(executor(), a, b, c, options);
    });
  }

  void set_types(ElementType input, ElementType output) {
    a = tensor({3, 5}, input);
    b = tensor({5, 4}, input);
    c = tensor({3, 4}, output);
  }

  MutableTensorRef a = tensor({3, 5});
  MutableTensorRef b = tensor({5, 4});
  MutableTensorRef c = tensor({3, 4});
};
QUERN_TEST_REFUSALS(MatmulErrors);

TEST_P(MatmulErrors, OutputOrBiasOfAnotherType) {
  for (const auto& [data, wrong] : mismatches) {
    set_types(data, wrong);
    EXPECT_TRUE(refused({}, {"c [3, 4]" + holds(wrong)}));
    set_types(data, data);
    EXPECT_TRUE(refused({.bias = tensor({4}, wrong)}, {"bias [4]" + holds(wrong)}));
  }
}

TEST_P(MatmulErrors, OperandsOfTwoTypesBesideAFloatOutput) {
  a = tensor({3, 5}, fp16);
  EXPECT_TRUE(refused({}, {"b [5, 4] holds float", "a [3, 5] holds float16"}));
}

TEST_P(MatmulErrors, BiasThatDoesNotBroadcastToTheOutputAsGiven) {
  for (const Dims& extents : {Dims{3}, Dims{0}, Dims{2, 4}, Dims{1, 3, 4}}) {
    EXPECT_TRUE(refused({.bias = tensor(extents)},
                        {"bias " + text_of(extents) + " does not broadcast to c [3, 4]"}));
  }
  b = tensor({5});
  c = tensor({3});
  EXPECT_TRUE(refused({.bias = tensor({3, 1})}, {"bias [3, 1] does not broadcast to c [3]"}));
}

TEST_P(MatmulErrors, BiasOutOfReachNullOrUnderTheOutput) {
  EXPECT_TRUE(refused({.bias = out_of_reach(tensor({4}))}, {"bias [4]", "memory"}));
  EXPECT_TRUE(refused({.bias = null(tensor({4}))}, {"bias [4]", "null"}));
  EXPECT_TRUE(refused({.bias = c}, {"c [3, 4] overlaps bias"}));
}

TEST_P(MatmulErrors, ValuesThatAreNoEnumerators) {
  EXPECT_TRUE(refused({.activation = static_cast<Activation>(10)}, {"activation = 10"}));
}

TEST_P(MatmulErrors, PreactivationUnlikeTheOutput) {
  EXPECT_TRUE(refused({.preactivation = tensor({4, 3})}, {"preactivation [4, 3]", "[3, 4]"}));
  EXPECT_TRUE(refused({.preactivation = c}, {"preactivation [3, 4] overlaps c"}));
  set_types(fp16, float32);
  EXPECT_TRUE(refused({.preactivation = tensor({3, 4}, fp16)}, {"preactivation", holds(fp16)}));
  EXPECT_TRUE(refused({.precision = static_cast<Precision>(2)}, {"precision = 2"}));
}

TEST_P(MatmulErrors, MoreProductsThanCanBeCounted) {
  for (const int bits : {57, 60}) {
    a = a.with_layout({3, Index{1} << bits}, {0, 0});
    b = b.with_layout({Index{1} << bits, 4}, {0, 0});
    EXPECT_TRUE(refused({}, {"a [3, ", " times b [", "2^60"}));
  }
}

/// The tensors suit both operations: as one batch of 3 heads with 3 queries and 3 keys, or as one
/// sequence of 3 tokens with 3 heads.
class AttentionErrors : public RefusalTest {
 protected:
  testing::AssertionResult batched_refuses(const AttentionOptions& options,
                                           const Phrases& phrases) const {
    return refuses("attention", phrases, [&] {
      if (GetParam()) return detail::reference_attention(q, k, v, out, options);
      return detail::attention(executor(), q, k, v, out, options);
    });
  }

  testing::AssertionResult packed_refuses(const AttentionOptions& options,
                                          const Phrases& phrases) const {
    return refuses("attention_varlen", phrases, [&] {
      if (GetParam())
        return detail::reference_attention_varlen(q, k, v, q_offsets, kv_offsets, out, options);
      return detail::attention_varlen(executor(), q, k, v, q_offsets, kv_offsets, out, options);
    });
  }

  testing::AssertionResult both_refuse(const AttentionOptions& options,
                                       const Phrases& phrases) const {
    const testing::AssertionResult first = batched_refuses(options, phrases);
    return first ? packed_refuses(options, phrases) : first;
  }

  void set_type(ElementType type) {
    for (MutableTensorRef* data : {&q, &k, &v, &out}) *data = tensor({3, 3, 4}, type);
  }

  MutableTensorRef q = tensor({3, 3, 4});
  MutableTensorRef k = tensor({3, 3, 4});
  MutableTensorRef v = tensor({3, 3, 4});
  MutableTensorRef out = tensor({3, 3, 4});
  MutableTensorRef q_offsets = tensor({2}, int32);
  MutableTensorRef kv_offsets = tensor({2}, int32);
};
QUERN_TEST_REFUSALS(AttentionErrors);

TEST_P(AttentionErrors, ValuesOutOfRange) {
  for (const double bad : {not_a_number, infinity, -infinity, 1e39}) {
    EXPECT_TRUE(both_refuse({.scale = bad}, {"scale", "finite"}));
    EXPECT_TRUE(both_refuse({.softcap = bad}, {"softcap", "finite"}));
    EXPECT_TRUE(both_refuse({.dropout = {.p = bad}}, {"dropout.p", "0 to 1"}));
  }
  EXPECT_TRUE(both_refuse({.softcap = -1}, {"softcap = -1", "negative"}));
  EXPECT_TRUE(both_refuse({.window = {.left = -1}}, {"window.left = -1", "negative"}));
  EXPECT_TRUE(both_refuse({.causal = Causal::top_left, .window = {.right = -2}},
                          {"window.right = -2", "negative"}));
  EXPECT_TRUE(both_refuse({.causal = static_cast<Causal>(3)}, {"causal = 3"}));
  EXPECT_TRUE(both_refuse({.precision = static_cast<Precision>(2)}, {"precision = 2"}));
}

TEST_P(AttentionErrors, DropoutWithNeitherSeedNorOffset) {
  EXPECT_TRUE(both_refuse({.dropout = {.p = 0.5}}, {"dropout.p = 0.5", "a seed or an offset"}));
}

TEST_P(AttentionErrors, MoreScoresThanCanBeCounted) {
  const Phrases phrases = {"out [3, 3, 4] over k [", "2^60"};
  const AttentionOptions near = {.window = {.left = 3}};
  const AttentionOptions dropping = {.window = {.left = 3}, .dropout = {.p = 0.5, .seed = 1}};
  k = v = k.with_layout({1, Index{1} << 58, 4}, {0, 0, 1});
  EXPECT_TRUE(batched_refuses({}, phrases));
  EXPECT_TRUE(batched_refuses(dropping, phrases));
  k = v = k.with_layout({1, Index{1} << 59, 4}, {0, 0, 1});
  EXPECT_TRUE(batched_refuses(near, phrases));

  k = v = k.with_layout({Index{1} << 58, 1, 4}, {0, 0, 1});
  EXPECT_TRUE(packed_refuses(dropping, phrases));
  k = v = k.with_layout({Index{1} << 59, 1, 4}, {0, 0, 1});
  EXPECT_TRUE(packed_refuses({}, phrases));
}

TEST_P(AttentionErrors, OptionsOfAnotherType) {
  EXPECT_TRUE(both_refuse({.mask = tensor({3})}, {"mask [3]", "bool"}));
  EXPECT_TRUE(both_refuse({.kv_lengths = tensor({1})}, {"kv_lengths [1]", "int32 or int64"}));
  EXPECT_TRUE(
      both_refuse({.dropout = {.offset = tensor({1})}}, {"dropout.offset [1]", "int32 or int64"}));
  for (const auto& [data, wrong] : mismatches) {
    set_type(data);
    EXPECT_TRUE(both_refuse({.bias = tensor({3}, wrong)}, {"bias [3]" + holds(wrong)}));
    EXPECT_TRUE(both_refuse({.lse = tensor({3, 3}, wrong)}, {"lse [3, 3]" + holds(wrong)}));
  }
  set_type(fp16);
  EXPECT_TRUE(both_refuse({.lse = tensor({3, 3}, fp16)}, {"lse [3, 3] holds float16"}));
  out = tensor({3, 3, 4});
  EXPECT_TRUE(both_refuse({}, {"out [3, 3, 4] holds float,"}));
}

TEST_P(AttentionErrors, OptionsOfOtherExtents) {
  for (const Dims& extents : {Dims{4}, Dims{0}, Dims{2, 3}, Dims{1, 3, 3, 3}}) {
    const std::string rest = text_of(extents) + " does not broadcast to ";
    EXPECT_TRUE(
        batched_refuses({.bias = tensor(extents)}, {"bias " + rest + "the scores [3, 3, 3]"}));
    EXPECT_TRUE(both_refuse({.mask = tensor(extents, boolean)}, {"mask " + rest}));
  }
  EXPECT_TRUE(packed_refuses({.bias = tensor({3, 3, 3})}, {"bias [3, 3, 3]", "key tokens [3, 3]"}));
  for (const Dims& extents : {Dims{0}, Dims{2}, Dims{3}, Dims{1, 1}}) {
    EXPECT_TRUE(both_refuse({.kv_lengths = tensor(extents, int32)},
                            {"kv_lengths " + text_of(extents), "the batch [1]"}));
  }
  for (const Dims& extents : {Dims(), Dims{3}, Dims{1, 3}, Dims{3, 3, 1}, Dims{3, 3, 4}}) {
    EXPECT_TRUE(
        both_refuse({.lse = tensor(extents)}, {"lse " + text_of(extents) + " must be [3, 3]"}));
  }
}

TEST_P(AttentionErrors, OptionsOutOfReachOrNull) {
  for (const auto& [spoil, fault] :
       std::vector{std::pair{&out_of_reach, "memory"}, {&null, "null"}}) {
    EXPECT_TRUE(both_refuse({.bias = spoil(tensor({3}))}, {"bias", fault}));
    EXPECT_TRUE(both_refuse({.mask = spoil(tensor({3}, boolean))}, {"mask", fault}));
    EXPECT_TRUE(both_refuse({.kv_lengths = spoil(tensor({1}, int32))}, {"kv_lengths", fault}));
    EXPECT_TRUE(
        both_refuse({.dropout = {.offset = spoil(tensor({1}, int32))}}, {"dropout.offset", fault}));
    EXPECT_TRUE(both_refuse({.lse = spoil(tensor({3, 3}))}, {"lse", fault}));
  }
}

TEST_P(AttentionErrors, EitherOutputOverAnOption) {
  const MutableTensorRef lse = tensor({3, 3});
  for (const auto& [output, name] :
       std::vector{std::pair{out, "out [3, 3, 4]"}, {lse, "lse [3, 3]"}}) {
    const std::string overlaps = std::string(name) + " overlaps ";
    const TensorRef integer = inside(output, {1}, int32, 8);
    EXPECT_TRUE(both_refuse({.bias = inside(output, {3}), .lse = lse}, {overlaps + "bias"}));
    EXPECT_TRUE(
        both_refuse({.mask = inside(output, {3}, boolean, 8), .lse = lse}, {overlaps + "mask"}));
    EXPECT_TRUE(both_refuse({.kv_lengths = integer, .lse = lse}, {overlaps + "kv_lengths"}));
    EXPECT_TRUE(
        both_refuse({.dropout = {.offset = integer}, .lse = lse}, {overlaps + "dropout.offset"}));
  }
}

TEST_P(AttentionErrors, LseOverAnythingElse) {
  for (const auto& [other, name] :
       std::vector{std::pair{q, "q"}, {k, "k"}, {v, "v"}, {out, "out"}}) {
    EXPECT_TRUE(both_refuse({.lse = inside(other, {3, 3}, float32, 27)},
                            {std::string("lse [3, 3] overlaps ") + name}));
  }
  EXPECT_TRUE(both_refuse({.lse = tensor({3, 3}).with_layout({3, 3}, {1, 1})},
                          {"lse [3, 3] overlaps itself"}));
}

TEST_P(AttentionErrors, OffsetsThatAreNoVectorsOfIntegers) {
  const MutableTensorRef lse = tensor({3, 3});
  for (const auto& [offsets, name] :
       std::vector{std::pair{&q_offsets, "q_offsets"}, {&kv_offsets, "kv_offsets"}}) {
    const MutableTensorRef good = *offsets;
    for (const auto& [bad, fault] : std::vector{std::pair{tensor({2}), "int32 or int64"},
                                                {tensor({2}, boolean), "int32 or int64"},
                                                {tensor(Dims(), int32), "1 dimension"},
                                                {tensor({2, 1}, int32), "1 dimension"},
                                                {tensor({0}, int32), "one entry more"},
                                                {tensor({3}, int32), "must be"},
                                                {out_of_reach(good), "memory"},
                                                {null(good), "null"},
                                                {inside(out, {2}, int32), "out [3, 3, 4] overlaps"},
                                                {inside(lse, {2}, int32), "lse [3, 3] overlaps"}}) {
      *offsets = bad;
      const std::string argument = std::string(name) + " " + text_of(bad.extents());
      EXPECT_TRUE(packed_refuses({.lse = lse}, {argument, fault}));
    }
    *offsets = good;
  }
}

TEST_P(AttentionErrors, PackedTensorsThatDoNotGoTogether) {
  const auto refused = [&](const Dims& queries, const Dims& keys, const Dims& values,
                           const Phrases& phrases) {
    q = tensor(queries);
    k = tensor(keys);
    v = tensor(values);
    return packed_refuses({}, phrases);
  };
  EXPECT_TRUE(refused({3, 4}, {5, 3, 4}, {5, 3, 4}, {"q [3, 4] must have 3 dimensions"}));
  EXPECT_TRUE(refused({3, 3, 4}, {1, 5, 3, 4}, {5, 3, 4}, {"k [1, 5, 3, 4] must have 3"}));
  EXPECT_TRUE(refused({3, 3, 4}, {5, 3, 4}, {5, 4}, {"v [5, 4] must have 3"}));
  EXPECT_TRUE(
      refused({3, 3, 4}, {5, 3, 6}, {5, 3, 4}, {"q [3, 3, 4]", "k [5, 3, 6]", "dimension"}));
  EXPECT_TRUE(refused({3, 3, 4}, {5, 3, 4}, {6, 3, 4}, {"k [5, 3, 4]", "v [6, 3, 4]", "length"}));
  EXPECT_TRUE(refused({3, 3, 4}, {5, 3, 4}, {5, 1, 4}, {"k [5, 3, 4]", "v [5, 1, 4]", "heads"}));
  EXPECT_TRUE(refused({3, 3, 4}, {3, 2, 4}, {3, 2, 4}, {"k [3, 2, 4]", "multiple"}));
  EXPECT_TRUE(refused({3, 3, 1025}, {5, 3, 1025}, {5, 3, 4}, {"k [5, 3, 1025]", "1024"}));
}

}  // namespace
}  // namespace quern::test
