// Wrong pages, or wrong parts to merge, throw, say what is wrong, and write nothing. So they do in
// the reference.
#include <utility>

#include "tests/harness/option_fixture.hpp"

namespace quern::test {
namespace {

constexpr ElementType float32 = ElementType::float32;
constexpr ElementType float64 = ElementType::float64;
constexpr ElementType fp16 = ElementType::float16;
constexpr ElementType int32 = ElementType::int32;

class PagedErrors : public RefusalTest {
 protected:
  testing::AssertionResult refused(const Phrases& phrases,
                                   const AttentionOptions& options = {}) const {
    return refuses("attention_paged", phrases, [&] {
      if (GetParam())
        return detail::reference_attention_paged(q, k, v, table, lengths, out, options);
      return detail::attention_paged(executor(), q, k, v, table, lengths, out, options);
    });
  }

  /// With `bad` in place of one argument.
  testing::AssertionResult refused(MutableTensorRef& argument, const MutableTensorRef& bad,
                                   const Phrases& phrases) {
    const MutableTensorRef good = std::exchange(argument, bad);
    const testing::AssertionResult result = refused(phrases);
    argument = good;
    return result;
  }

  MutableTensorRef q = tensor({2, 4, 1, 8});
  MutableTensorRef k = tensor({7, 2, 5, 8});
  MutableTensorRef v = tensor({7, 2, 5, 8});
  MutableTensorRef table = tensor({2, 3}, int32);
  MutableTensorRef lengths = tensor({2}, int32);
  MutableTensorRef out = tensor({2, 4, 1, 8});
};
QUERN_TEST_REFUSALS(PagedErrors);

TEST_P(PagedErrors, TensorsThatDoNotGoTogether) {
  EXPECT_TRUE(refused(q, tensor({8}), {"q [8] must have 2 to 4"}));
  EXPECT_TRUE(refused(k, tensor({2, 5, 8}), {"k_pages [2, 5, 8] must have 4"}));
  EXPECT_TRUE(refused(v, tensor({2, 5, 8}), {"v_pages [2, 5, 8] must have 4"}));
  EXPECT_TRUE(refused(v, tensor({6, 2, 5, 8}), {"v_pages [6, 2, 5, 8]", "number of pages"}));
  EXPECT_TRUE(refused(v, tensor({7, 1, 5, 8}), {"v_pages [7, 1, 5, 8]", "heads"}));
  EXPECT_TRUE(refused(v, tensor({7, 2, 4, 8}), {"v_pages [7, 2, 4, 8]", "length"}));
  EXPECT_TRUE(refused(v, tensor({7, 2, 5, 0}), {"v_pages [7, 2, 5, 0]", "1 to 1024"}));
  EXPECT_TRUE(refused(v, tensor({7, 2, 5, 1025}), {"v_pages [7, 2, 5, 1025]", "1 to 1024"}));
  EXPECT_TRUE(refused(k, tensor({7, 2, 5, 9}), {"k_pages [7, 2, 5, 9]", "dimension"}));
  EXPECT_TRUE(refused(q, tensor({2, 3, 1, 8}), {"q [2, 3, 1, 8]", "multiple"}));
  EXPECT_TRUE(refused(table, tensor({3, 3}, int32), {"page_table [3, 3]", "do not broadcast"}));
  EXPECT_TRUE(refused(table, tensor({1, 2, 3}, int32), {"page_table [1, 2, 3] must have 1 to 2"}));
  EXPECT_TRUE(refused(table, tensor(Dims(), int32), {"page_table [] must have 1 to 2"}));
  EXPECT_TRUE(refused(lengths, tensor({3}, int32), {"kv_lengths [3]", "the batch [2]"}));
}

TEST_P(PagedErrors, TableOrLengthsThatAreNoIntegersWithinReach) {
  for (const auto& [argument, name] :
       std::vector{std::pair{&table, "page_table"}, {&lengths, "kv_lengths"}}) {
    const MutableTensorRef good = *argument;
    for (const auto& [bad, fault] : std::vector{std::pair{tensor(good.extents()), "int32 or int64"},
                                                {out_of_reach(good), "memory"},
                                                {null(good), "null"},
                                                {inside(out, good.extents(), int32), "overlaps"}}) {
      EXPECT_TRUE(
          refused(*argument, bad, {std::string(name) + " " + text_of(good.extents()), fault}));
    }
  }
}

TEST_P(PagedErrors, LengthsAmongTheOptions) {
  EXPECT_TRUE(refused({"the option kv_lengths [2] must be unset"}, {.kv_lengths = lengths}));
}

TEST_P(PagedErrors, OptionsThatDoNotFitTheRoomInTheTable) {
  EXPECT_TRUE(refused({"bias [5]", "the scores [2, 4, 1, 15]"}, {.bias = tensor({5})}));
  EXPECT_TRUE(refused({"mask [35]", "the scores [2, 4, 1, 15]"},
                      {.mask = tensor({35}, ElementType::boolean)}));
  EXPECT_TRUE(refused({"lse [2, 4] must be [2, 4, 1]"}, {.lse = tensor({2, 4})}));
  EXPECT_TRUE(refused({"window.left = -1"}, {.window = {.left = -1}}));
}

TEST_P(PagedErrors, RoomForMoreScoresThanCanBeCounted) {
  k = v = k.with_layout({1, 2, Index{1} << 30, 8}, {0, 0, 0, 1});
  for (const int bits : {28, 40}) {
    EXPECT_TRUE(refused(table, table.with_layout({2, Index{1} << bits}, {0, 0}),
                        {"page_table", "k_pages", "2^60"}));
  }
}

class MergeErrors : public RefusalTest {
 protected:
  testing::AssertionResult refused(const TensorRef& parts, const TensorRef& logarithms,
                                   const MutableTensorRef& result, const Phrases& phrases,
                                   const MergeOptions& options = {}) const {
    return refuses("merge_attention", phrases, [&] {
      if (GetParam()) return detail::reference_merge_attention(parts, logarithms, result, options);
      return detail::merge_attention(executor(), parts, logarithms, result, options);
    });
  }

  MutableTensorRef outs = tensor({2, 3, 4});
  MutableTensorRef lses = tensor({2, 3});
  MutableTensorRef out = tensor({3, 4});
};
QUERN_TEST_REFUSALS(MergeErrors);

TEST_P(MergeErrors, TensorsOfOtherExtents) {
  EXPECT_TRUE(refused(tensor({2}), tensor(Dims()), tensor(Dims()), {"partial_outs [2] must have"}));
  EXPECT_TRUE(refused(outs, lses, tensor({2, 4}), {"out [2, 4] must be [3, 4]"}));
  EXPECT_TRUE(refused(tensor({2, 3, 0}), lses, tensor({3, 0}), {"[2, 3, 0]", "at least 1"}));
  for (const Dims& extents : {Dims{3}, Dims{1, 3}, Dims{3, 2}, Dims{2, 3, 1}}) {
    EXPECT_TRUE(refused(outs, tensor(extents), out,
                        {"partial_lses " + text_of(extents) + " must be [2, 3]"}));
  }
}

TEST_P(MergeErrors, TensorsOfOtherTypes) {
  const MutableTensorRef halves = tensor({2, 3, 4}, fp16);
  EXPECT_TRUE(refused(halves, lses, out, {"partial_outs [2, 3, 4] holds float16"}));
  EXPECT_TRUE(refused(halves, lses, tensor({3, 4}, ElementType::bfloat16), {"holds float16"}));
  EXPECT_TRUE(refused(halves, tensor({2, 3}, fp16), tensor({3, 4}, fp16),
                      {"partial_lses [2, 3] holds float16"}));
  EXPECT_TRUE(refused(tensor({2, 3, 4}, float64), lses, tensor({3, 4}, float64),
                      {"partial_lses [2, 3] holds float,", "double"}));
}

TEST_P(MergeErrors, LseThatIsWrongOrOverAnythingElse) {
  for (const auto& [lse, fault] :
       std::vector{std::pair{tensor({3}, float64), "holds double"},
                   {tensor({3, 1}), "must be [3]"},
                   {out_of_reach(tensor({3})), "memory"},
                   {null(tensor({3})), "null"},
                   {tensor({3}).with_layout({3}, {0}), "overlaps itself"},
                   {inside(outs, {3}, float32, 21), "overlaps partial_outs"},
                   {inside(lses, {3}), "overlaps partial_lses"},
                   {inside(out, {3}), "overlaps out"}}) {
    EXPECT_TRUE(refused(outs, lses, out, {"lse " + text_of(lse.extents()), fault}, {.lse = lse}));
  }
}

}  // namespace
}  // namespace quern::test
