// Which tensors of one buffer a call accepts.
#include <quern/tensor_ref.hpp>

#include "tests/cases/attention.hpp"
#include "tests/cases/axpby.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/cases/merge.hpp"
#include "tests/cases/permute.hpp"
#include "tests/cases/rows.hpp"
#include "tests/harness/refusal.hpp"
#include "tests/harness/samples.hpp"

namespace quern::test {
namespace {

constexpr ElementType float32 = ElementType::float32;

class Overlap : public testing::Test {
 protected:
  static constexpr Index side = 8;
  static constexpr Index length = 4 * side * side;

  struct Slice {
    Index first;
    Dims strides;
  };

  MutableTensorRef ref(const Slice& slice) const {
    return {static_cast<float*>(buffer_.ref().data()) + slice.first, space_memory(), square_,
            slice.strides};
  }

  bool buffer_unchanged() const { return buffer_.unchanged(); }

  /// Expects every operation to turn `in`, as each of its inputs, into `out` and nothing else.
  void expect_accepted(const Slice& in, const Slice& out) const {
    const Values x = part(contents_, in);
    const Values y = part(contents_, out);
    for (const Problem& problem :
         {axpby_problem(float32, 2, x, 3, y), softmax_problem(float32, x),
          softmax_problem("log_softmax", float32, x), norm_problem("layer_norm", float32, x),
          norm_problem("rms_norm", float32, x, {.weight = x, .bias = x, .residual = x}),
          transpose_problem(float32, x), permute_problem(float32, x, {1, 0}),
          matmul_problem(float32, x, x, y, {.beta = 1, .bias = x}),
          attention_problem(float32, x, x, x, {.bias = x})}) {
      expect_solved(problem, Inputs(problem.inputs.size(), ref(in)), ref(out), out);
    }
    expect_accepted_by_caches(in, out);
  }

 private:
  /// Their tensors have more dimensions, of extent 1, and their integers lie elsewhere.
  void expect_accepted_by_caches(const Slice& in, const Slice& out) const {
    const auto as = [&](const Dims& extents) {
      return Values{extents, part(contents_, in).elements};
    };
    const Values tokens = as({side, 1, side});
    const Values heads = as({1, 1, side, side});
    const Values lses = filled({1, side}, 0);
    for (const Problem& problem :
         {varlen_problem(float32, tokens, tokens, tokens, {{0, side}, {0, side}}),
          paged_problem(float32, heads, {heads, heads, filled({1, 1}, 0), filled({1}, side)}),
          merge_problem(float32, as({1, side, side}), lses)}) {
      const Trial others(problem, {right});
      Inputs inputs = others.inputs();
      for (TensorRef& input : inputs) {
        if (input.size() == side * side) input = reshaped(ref(in), input.extents());
      }
      expect_solved(problem, inputs, reshaped(ref(out), problem.output().before.extents), out);
    }
  }

  void expect_solved(const Problem& problem, const Inputs& inputs, const MutableTensorRef& output,
                     const Slice& out) const {
    buffer_.restore();
    problem.call(executor(), inputs, {output});
    Values after = buffer_.values();
    EXPECT_TRUE(answers(problem, {output.extents(), part(after, out).elements}))
        << problem.operation;
    for (const Index offset : offsets_of(square_, out.strides)) {
      after.elements[out.first + offset] = contents_.elements[out.first + offset];
    }
    EXPECT_EQ(after.elements, contents_.elements) << problem.operation;
  }

  Values part(const Values& whole, const Slice& slice) const {
    Values result{square_, {}};
    for (const Index offset : offsets_of(square_, slice.strides)) {
      result.elements.push_back(whole.elements[slice.first + offset]);
    }
    return result;
  }

  Dims square_{side, side};
  Values contents_ = rounded(uniform({length}), float32);
  Operand buffer_{contents_, float32};
};

TEST_F(Overlap, AcceptsNeighbours) {
  expect_accepted({0, {side, 1}}, {side * side, {side, 1}});
  expect_accepted({side * side, {side, 1}}, {0, {side, 1}});
}

TEST_F(Overlap, AcceptsBlocksOfColumns) {
  expect_accepted({0, {2 * side, 1}}, {side, {2 * side, 1}});
}

TEST_F(Overlap, AcceptsInterleavedElements) {
  expect_accepted({0, {2 * side, 2}}, {1, {2 * side, 2}});
  expect_accepted({0, {2, 2 * side}}, {length - 1, {-4 * side, -2}});
}

TEST_F(Overlap, AcceptsAnOutputWhoseRowsInterleave) {
  expect_accepted({length - side * side, {side, 1}}, {0, {side, side + 1}});
}

TEST_F(Overlap, RefusesTheSameTensorWhereNotInPlace) {
  const MutableTensorRef both = ref({0, {side, 1}});
  const MutableTensorRef other = ref({side * side, {side, 1}});
  EXPECT_TRUE(
      refuses("transpose", {"overlaps x"}, [&] { detail::transpose(executor(), both, both); }));
  EXPECT_TRUE(refuses("permute", {"overlaps x"}, [&] {
    detail::permute(executor(), both, both, {0, 1});
  }));
  EXPECT_TRUE(refuses("matmul", {"overlaps a"},
                      [&] { detail::matmul(executor(), both, other, both, {}); }));
  EXPECT_TRUE(refuses("attention", {"overlaps q"},
                      [&] { detail::attention(executor(), both, other, other, both, {}); }));
  EXPECT_TRUE(buffer_unchanged());
}

TEST_F(Overlap, RefusesAllButTheVerySameTensorInPlace) {
  const MutableTensorRef y = ref({0, {side, 1}});
  for (const Slice& slice : std::vector<Slice>{{1, {side, 1}},
                                               {side * side - 1, {side, 1}},
                                               {0, {1, side}},
                                               {0, {0, 1}},
                                               {side * side - 1, {-side, -1}}}) {
    const TensorRef x = ref(slice);
    EXPECT_TRUE(refuses("axpby", {"overlaps x"}, [&] { detail::axpby(executor(), 1, x, 1, y); }));
    EXPECT_TRUE(refuses("softmax", {"overlaps x"}, [&] { detail::softmax(executor(), x, y, {}); }));
    EXPECT_TRUE(
        refuses("rms_norm", {"overlaps x"}, [&] { detail::rms_norm(executor(), x, y, {}); }));
  }
  EXPECT_TRUE(buffer_unchanged());
}

TEST_F(Overlap, RefusesAnOutputThatOverlapsItselfEvenInPlace) {
  const MutableTensorRef y = ref({0, {side - 1, 1}});
  EXPECT_TRUE(refuses("axpby", {"itself"}, [&] { detail::axpby(executor(), 1, y, 1, y); }));
  EXPECT_TRUE(refuses("softmax", {"itself"}, [&] { detail::softmax(executor(), y, y, {}); }));
  EXPECT_TRUE(refuses("rms_norm", {"itself"}, [&] { detail::rms_norm(executor(), y, y, {}); }));
  EXPECT_TRUE(buffer_unchanged());
}

TEST_F(Overlap, IgnoresTheStrideOfADimensionOfOne) {
  const Operand row(filled({side}, 1), float32);
  detail::axpby(executor(), 1, row.ref().with_layout({1, side}, {side, 1}), 2,
                row.ref().with_layout({1, side}, {0, 1}));
  EXPECT_EQ(row.values().elements, filled({side}, 3).elements);
}

}  // namespace
}  // namespace quern::test
