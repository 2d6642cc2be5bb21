// Counts and offsets beyond 32 bits. The data repeats a pattern, so that it is quick to make, and
// slices at the start, at the end and around the powers of two stand for the whole.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>

#include <quern/workspace.hpp>

#include "backends/serial/philox.hpp"
#include "core/runtime/schedule.hpp"
#include "tests/cases/attention.hpp"
#include "tests/cases/axpby.hpp"
#include "tests/cases/elementwise.hpp"
#include "tests/cases/folds.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/cases/merge.hpp"
#include "tests/cases/permute.hpp"
#include "tests/cases/rows.hpp"
#include "tests/harness/samples.hpp"

namespace quern::test {
namespace {

constexpr ElementType type = ElementType::bfloat16;
constexpr Index element_bytes = 2;
constexpr Index two_to_31 = Index{1} << 31;
constexpr Index two_to_32 = Index{1} << 32;

/// A prime, so that an offset that wraps around meets other numbers.
constexpr Index period = 1'000'003;

std::byte* address(const MutableTensorRef& tensor, Index offset) {
  return static_cast<std::byte*>(tensor.data()) + offset * element_bytes;
}

/// `length` elements of dimension `dim`, from `first` on.
MutableTensorRef slice(const MutableTensorRef& tensor, int dim, Index first, Index length) {
  Dims extents = tensor.extents();
  extents[dim] = length;
  return {address(tensor, first * tensor.stride(dim)), type, tensor.memory(), extents,
          tensor.strides()};
}

/// Calls `function` with the position and the address of each line along the last dimension, whose
/// stride must be 1.
void for_each_line(const MutableTensorRef& tensor,
                   const std::function<void(Index, std::byte*)>& function) {
  Dims lines = tensor.extents();
  lines[tensor.rank() - 1] = 1;
  Index position = 0;
  for (const Index offset : offsets_of(lines, tensor.strides())) {
    function(position, address(tensor, offset));
    position += tensor.extent(-1);
  }
}

Values download(const MutableTensorRef& tensor) {
  const Operand staging(filled(tensor.extents(), 0), type, right, Filler::guard, Memory::host);
  for_each_line(tensor, [&](Index position, const std::byte* line) {
    copy_bytes(address(staging.ref(), position), Memory::host, line, tensor.memory(),
               tensor.extent(-1) * element_bytes);
  });
  return staging.values();
}

void upload(const Values& values, const MutableTensorRef& tensor) {
  const Operand staging(values, type, right, Filler::guard, Memory::host);
  for_each_line(tensor, [&](Index position, std::byte* line) {
    copy_bytes(line, tensor.memory(), address(staging.ref(), position), Memory::host,
               tensor.extent(-1) * element_bytes);
  });
}

/// Where to take `length` rows of a matrix, or elements of a vector.
std::vector<Index> sampled_rows(const MutableTensorRef& tensor, Index length) {
  const Index last = tensor.extent(0) - length;
  std::vector<Index> rows = {0, last};
  for (const Index offset : {two_to_31 / element_bytes, two_to_31, two_to_32}) {
    rows.push_back(std::min(offset / tensor.stride(0) - length / 2, last));
  }
  return rows;
}

/// Makes a call with `schedule` forced, and expects it to be taken.
void run_by(std::string_view operation, std::string_view schedule,
            const std::function<void()>& call) {
  const detail::ForcedSchedule force(schedule);
  // So many threads may take several launches of each kernel.
  const std::vector<std::string> kernels = trace_of(call).kernels;
  const std::string label = "quern::" + std::string(operation) + "::" + std::string(schedule);
  EXPECT_NE(std::ranges::count(kernels, label), 0) << label << testing::PrintToString(kernels);
}

class Huge : public testing::Test {
 protected:
  void TearDown() override { release_workspace(); }

  MutableTensorRef uninitialised(const Dims& extents) {
    allocations_.push_back(allocate(space_memory(), count_of(extents) * element_bytes));
    return {allocations_.back().get(), type, space_memory(), extents,
            detail::row_major_strides(extents)};
  }

  /// Repeats `pattern` all over a dense tensor.
  static MutableTensorRef fill(const MutableTensorRef& tensor, const Values& pattern) {
    upload(pattern, tensor.with_layout(pattern.extents, {1}));
    for (Index done = pattern.size(); done < tensor.size(); done *= 2) {
      copy_bytes(address(tensor, done), tensor.memory(), tensor.data(), tensor.memory(),
                 std::min(done, tensor.size() - done) * element_bytes);
    }
    return tensor;
  }

  MutableTensorRef random(const Dims& extents) {
    return fill(uninitialised(extents), uniform({std::min(period, count_of(extents))}, 2));
  }

  static MutableTensorRef poison(const MutableTensorRef& tensor) {
    return fill(tensor, poisoned({period}));
  }

  /// Runs `problem` on tensors that lie side by side, with their slices along `dim` so far apart
  /// that the last ones are beyond 2^31 elements. Only the pages in use are ever touched.
  static testing::AssertionResult solves_spread_out(const Problem& problem, int dim) {
    constexpr Index pitch = 256;
    constexpr Index block = pitch * pitch;
    const Index slices =
        std::min(problem.inputs[0].values.extents[dim], problem.output().before.extents[dim]);
    const Index stride = (two_to_31 / (slices - 1) / block + 1) * block;

    std::vector<Values> contents;
    contents.reserve(problem.inputs.size() + 1);
    for (const Input& input : problem.inputs) contents.push_back(input.values);
    contents.push_back(problem.output().before);
    Index most_slices = 0;
    for (const Values& values : contents) most_slices = std::max(most_slices, values.extents[dim]);
    const Allocation memory = allocate(space_memory(), most_slices * stride * element_bytes);

    std::vector<MutableTensorRef> tensors;
    for (const Values& values : contents) {
      const auto first = static_cast<Index>(tensors.size()) * block;
      tensors.emplace_back(memory.get() + first * element_bytes, type, space_memory(),
                           values.extents,
                           dim == 0 ? Dims{stride, pitch, 1} : Dims{pitch, stride, 1});
      upload(values, tensors.back());
    }
    problem.call(executor(), Inputs(tensors.begin(), tensors.end() - 1), {tensors.back()});
    return answers(problem, download(tensors.back()));
  }

  /// In every schedule but `split`, whose partial sums would not fit beside the tensors.
  void expect_product(Index rows, Index cols, Index depth) {
    const MutableTensorRef a = random({rows, depth});
    const MutableTensorRef b = random({depth, cols});
    const MutableTensorRef c = uninitialised({rows, cols});
    for (const std::string_view schedule : matmul_schedules) {
      if (!has_schedule(schedule) || !holds_type(schedule, type) || schedule == "split") continue;
      poison(c);
      run_by("matmul", schedule, [&] { detail::matmul(executor(), a, b, c, {}); });
      for (const Index first : sampled_rows(cols > depth ? c : a, 2)) {
        const Values found = download(slice(c, 0, first, 2));
        EXPECT_TRUE(answers(matmul_problem(type, download(slice(a, 0, first, 2)), download(b),
                                           poisoned(found.extents)),
                            found))
            << schedule << ", from row " << first;
      }
    }
  }

 private:
  std::vector<Allocation> allocations_;
};

TEST_F(Huge, StridesInEverySchedule) {
  const auto cube = [] { return uniform({2, 35, 35}); };
  for (const Problem& problem :
       {axpby_problem(type, 0.3, cube(), 2, cube()), softmax_problem(type, cube()),
        gate_problem(type, cube(), cube(), Activation::silu),
        reduce_problem("sum", type, cube(), {.keeps_dim = true}),
        softmax_problem(type, cube(), {.dim = 1}),
        softmax_problem(type, uniform({2, 35, 32}), {.dim = 1}),
        softmax_problem("log_softmax", type, cube(), {.bias = cube()}),
        norm_problem("layer_norm", type, cube(), {.weight = cube(), .residual = cube()}),
        norm_problem("rms_norm", type, cube()), transpose_problem(type, cube()),
        permute_problem(type, cube(), {0, 1, 2}),
        permute_problem(type, uniform({35, 35, 35}), {2, 0, 1}),
        matmul_problem(type, cube(), cube(), cube(), {.beta = 2, .bias = cube()}),
        attention_problem(type, cube(), cube(), cube(), {.bias = cube()}),
        attention_problem(type, cube(), cube(), cube())}) {
    for (const Sample& sample : available_samples(type)) {
      if (sample.operation != problem.operation) continue;
      const detail::ForcedSchedule force(sample.schedule);
      EXPECT_TRUE(solves_spread_out(problem, 0)) << sample << ", batches apart";
      EXPECT_TRUE(solves_spread_out(problem, 1)) << sample << ", rows apart";
    }
  }
}

TEST_F(Huge, Axpby) {
  constexpr Index length = 4099;
  const MutableTensorRef x = random({two_to_32 + 100'003});
  const MutableTensorRef y = uninitialised(x.extents());
  for (const std::string_view schedule : {"packed", "scalar"}) {
    fill(y, uniform({period}));
    std::map<Index, Values> before;
    for (const Index first : sampled_rows(x, length))
      before[first] = download(slice(y, 0, first, length));
    run_by("axpby", schedule, [&] { detail::axpby(executor(), 0.3, x, 2, y); });
    for (const auto& [first, old] : before) {
      EXPECT_TRUE(answers(axpby_problem(type, 0.3, download(slice(x, 0, first, length)), 2, old),
                          download(slice(y, 0, first, length))))
          << schedule << ", from " << first;
    }
  }
}

TEST_F(Huge, Reductions) {
  const Index length = two_to_32 + 100'003;
  const MutableTensorRef x = fill(uninitialised({length}), filled({period}, 1));
  const Operand position(filled(Dims(), 0), ElementType::int64);
  for (const Index place : {length - 2, two_to_31 + 17}) {
    upload(filled({1}, 2), slice(x, 0, place, 1));
    detail::reduce(executor(), detail::Reduction::argmax, x, position.ref(), {});
    EXPECT_EQ(position.values().elements[0], place);
  }
  const Operand sum(filled(Dims(), 0), ElementType::float32);
  detail::reduce(executor(), detail::Reduction::sum, x, sum.ref(), {});
  EXPECT_EQ(sum.values().elements[0], static_cast<float>(length + 2));
}

TEST_F(Huge, RowsOfATable) {
  const Index rows = two_to_32 + 3;
  const MutableTensorRef table = fill(uninitialised({rows}), filled({period}, 1));
  const Values some{{3}, {double(rows - 1), 2, double(rows - 1)}};
  const Operand indices(some, ElementType::int64);
  const Operand list(Values{{3}, {2, 4, 8}}, type);
  {
    const detail::ForcedSchedule force("sorted");
    detail::scatter_add(executor(), list.ref(), indices.ref(), table);
  }
  detail::gather(executor(), table, indices.ref(), list.ref());
  EXPECT_EQ(list.values().elements, (std::vector<double>{11, 5, 11}));
}

TEST_F(Huge, ManyRows) {
  const MutableTensorRef x = random({two_to_32 / 1000 + 50, 1000});
  const MutableTensorRef y = uninitialised(x.extents());
  for (const Sample& sample : available_samples(type)) {
    if (sample.operation != "softmax" && sample.operation != "layer_norm") continue;
    if (holds_strips(sample.schedule)) continue;
    const Index length = sample.schedule == "spans" ? 250 : 1000;
    const MutableTensorRef in = x.with_layout({x.size() / length, length}, {length, 1});
    const MutableTensorRef out = poison(y).with_layout(in.extents(), in.strides());
    run_by(sample.operation, sample.schedule,
           [&] { sample.problem().call(executor(), {in}, {out}); });
    for (const Index first : sampled_rows(in, 4)) {
      EXPECT_TRUE(answers(row_problem(sample.operation, type, download(slice(in, 0, first, 4))),
                          download(slice(out, 0, first, 4))))
          << sample << ", from row " << first;
    }
  }
}

TEST_F(Huge, ManyRowsSideBySide) {
  constexpr Index length = 200;
  constexpr Index rows = (two_to_32 / length / 8 + 100'003) * 8;
  const MutableTensorRef x = random({length, rows});
  const MutableTensorRef y = uninitialised(x.extents());
  const auto rows_from = [](const MutableTensorRef& tensor, Index first) {
    return transpose_problem(type, download(slice(tensor, 1, first, 4))).output().exact;
  };
  for (const Sample& sample : available_samples(type)) {
    if (sample.operation != "log_softmax" && sample.operation != "rms_norm") continue;
    if (!sample.schedule.starts_with("strided")) continue;
    const MutableTensorRef out = poison(y).with_layout({rows, length}, {1, rows});
    run_by(sample.operation, sample.schedule, [&] {
      sample.problem().call(executor(), {x.with_layout(out.extents(), out.strides())}, {out});
    });
    for (const Index first : {Index{0}, rows - 4}) {
      EXPECT_TRUE(
          answers(row_problem(sample.operation, type, rows_from(x, first)), rows_from(y, first)))
          << sample << ", from row " << first;
    }
  }
}

TEST_F(Huge, DropoutCountsEveryElement) {
  constexpr Index length = 1024;
  const MutableTensorRef x =
      fill(uninitialised({two_to_32 / length + 50, length}), filled({period}, 0));
  detail::softmax(executor(), x, x, {.dropout = {.p = 0.5, .seed = 0}});
  for (const Index row : sampled_rows(x, 1)) {
    const Values expected = tabulated({length}, [&](const Dims& i) {
      const auto block = static_cast<std::uint32_t>((row * length + i[0]) / 4);
      return detail::serial::philox({block, 0, 0, 0}, {0, 0})[i[0] % 4] >> 31 == 1 ? 2.0 / length
                                                                                   : 0;
    });
    EXPECT_EQ(download(slice(x, 0, row, 1)).elements, expected.elements) << "row " << row;
  }
}

TEST_F(Huge, NormsOfOneRow) {
  const MutableTensorRef row = uninitialised({two_to_32 + 100'003});
  const std::vector<Index> peaks = {7, two_to_31 + 1, two_to_32 + 3, row.size() - 2};
  const double height = rounded(std::sqrt(static_cast<double>(row.size()) / 4), type);
  for (const auto norm : {detail::layer_norm, detail::rms_norm}) {
    fill(row, filled({period}, 0));
    for (const Index peak : peaks) upload(filled({1}, 10), slice(row, 0, peak, 1));
    norm(executor(), row, row, {.eps = 0});
    for (const Index peak : peaks) {
      const Values near = download(slice(row, 0, peak - 1, 2));
      EXPECT_NEAR(near.elements[0], 0, 1e-4);
      EXPECT_EQ(near.elements[1], height);
    }
  }
}

TEST_F(Huge, SoftmaxOfOneRow) {
  const MutableTensorRef row =
      fill(uninitialised({two_to_32 + 100'003}), filled({period}, -infinity));
  const std::vector<Index> peaks = {7, two_to_31 + 1, two_to_32 + 3, row.size() - 2};
  for (const Index peak : peaks) upload(filled({1}, 10), slice(row, 0, peak, 1));
  detail::softmax(executor(), row, row, {});
  for (const Index peak : peaks) {
    EXPECT_EQ(download(slice(row, 0, peak - 1, 3)).elements, (std::vector<double>{0, 0.25, 0}));
  }
}

TEST_F(Huge, Transpose) {
  constexpr Index side = 40;
  const MutableTensorRef x = random({65'544, 65'560});
  const MutableTensorRef y = uninitialised({65'560, 65'544});
  for (const std::string_view schedule : {"packed_tiles", "boxes"}) {
    poison(y);
    run_by("transpose", schedule, [&] { detail::transpose(executor(), x, y); });
    for (const Index i : sampled_rows(x, side)) {
      for (const Index j : sampled_rows(y, side)) {
        const Values block = download(slice(slice(x, 0, i, side), 1, j, side));
        EXPECT_TRUE(answers(transpose_problem(type, block),
                            download(slice(slice(y, 0, j, side), 1, i, side))))
            << schedule << ", from " << text_of({i, j});
      }
    }
  }
}

TEST_F(Huge, PermuteOfSmallMatrices) {
  const MutableTensorRef x = random({two_to_32 / 105 + 50, 3, 5, 7});
  const MutableTensorRef y = poison(uninitialised({x.extent(0), 7, 5, 3}));
  detail::permute(executor(), x, y, {0, 3, 2, 1});
  for (const Index first : sampled_rows(x, 4)) {
    EXPECT_TRUE(answers(permute_problem(type, download(slice(x, 0, first, 4)), {0, 3, 2, 1}),
                        download(slice(y, 0, first, 4))))
        << "from " << first;
  }
}

TEST_F(Huge, MatmulsOutput) { expect_product(65'544, 65'560, 8); }

TEST_F(Huge, MatmulsOperand) { expect_product(two_to_32 / 64 + 50, 8, 64); }

TEST_F(Huge, Attention) {
  const MutableTensorRef q = random({two_to_32 / 128 + 50, 128});
  const MutableTensorRef k = random({3, 128});
  const MutableTensorRef v = random({3, 128});
  const MutableTensorRef out = poison(uninitialised(q.extents()));
  detail::attention(executor(), q, k, v, out, {});
  for (const Index first : sampled_rows(q, 4)) {
    EXPECT_TRUE(
        answers(attention_problem(type, download(slice(q, 0, first, 4)), download(k), download(v)),
                download(slice(out, 0, first, 4))))
        << "from query " << first;
  }
}

TEST_F(Huge, AttentionAtTheFarEndOfACache) {
  constexpr Index seen = 700;
  const MutableTensorRef wide = random({two_to_32 / 128 + seen / 2, 128});
  const MutableTensorRef narrow = slice(wide, 1, 8, 8);
  const auto last_of = [](const MutableTensorRef& cache) {
    return download(slice(cache, 0, cache.extent(0) - seen, seen));
  };
  for (const auto& [k, v] : std::vector{std::pair{wide, narrow}, {narrow, wide}}) {
    const Problem problem = attention_problem(type, uniform({4, 1, k.extent(1)}), last_of(k),
                                              last_of(v), {.window = {.left = seen - 1}});
    for (const std::string_view schedule : attention_schedules) {
      if (!has_schedule(schedule)) continue;
      const Trial trial(problem, {right});
      const Inputs in = {trial.inputs()[0], k, v};
      run_by("attention", schedule, [&] { problem.call(executor(), in, trial.outputs()); });
      EXPECT_TRUE(trial.verdict()) << schedule;
    }
  }
}

TEST_F(Huge, Merge) {
  const MutableTensorRef parts = random({2, two_to_31 / 128 + 50, 128});
  const MutableTensorRef out = poison(uninitialised({parts.extent(1), 128}));
  const Values lses{{2, 1}, {0.25, -0.5}};
  const Operand same_for_all(lses, ElementType::float32);
  detail::merge_attention(executor(), parts,
                          same_for_all.ref().with_layout({2, out.extent(0)}, {1, 0}), out, {});
  for (const Index first : sampled_rows(out, 4)) {
    EXPECT_TRUE(
        answers(merge_problem(type, download(slice(parts, 1, first, 4)), expanded(lses, {2, 4})),
                download(slice(out, 0, first, 4))))
        << "from " << first;
  }
}

TEST_F(Huge, MatmulOfOneLongSum) {
  const MutableTensorRef x = fill(uninitialised({two_to_32 + 100'003}), filled({period}, 0));
  double height = 1;
  for (const Index peak : {Index{7}, two_to_31 + 1, two_to_32 + 3, x.size() - 1}) {
    upload(filled({1}, height), slice(x, 0, peak, 1));
    height *= 2;
  }
  const Operand dot(poisoned(Dims()), type);
  detail::matmul(executor(), x, x, dot.ref(), {});
  EXPECT_EQ(dot.values().elements[0], 1 + 4 + 16 + 64);
}

TEST_F(Huge, AttentionWithABiasForEveryScore) {
  constexpr Index length = 65'544;
  constexpr Index left_side = 20;
  const MutableTensorRef x = random({length, 8});
  const MutableTensorRef bias = random({length, length});
  const MutableTensorRef out = uninitialised(x.extents());
  for (const std::string_view schedule : attention_schedules) {
    if (!has_schedule(schedule)) continue;
    fill(out, poisoned({8}));
    run_by("attention", schedule, [&] {
      detail::attention(executor(), x, x, x, out, {.window = {left_side, 0}, .bias = bias});
    });
    for (const Index query : {length / 2 + 100, length - 1}) {
      const auto seen = [&](const MutableTensorRef& tensor, int dim) {
        return download(slice(tensor, dim, query - left_side, left_side + 1));
      };
      EXPECT_TRUE(
          answers(attention_problem(type, download(slice(x, 0, query, 1)), seen(x, 0), seen(x, 0),
                                    {.bias = seen(slice(bias, 0, query, 1), 1)}),
                  download(slice(out, 0, query, 1))))
          << schedule << ", query " << query;
    }
  }
}

TEST_F(Huge, PackedSequences) {
  constexpr Index length = 19;
  const MutableTensorRef x = random({two_to_32 / 128 + 50, 1, 128});
  const MutableTensorRef out = uninitialised(x.extents());
  const Index first = x.extent(0) - length;
  const Operand offsets({{2}, offsets_for({length}, first)}, ElementType::int32);
  const Values tokens = download(slice(x, 0, first, length));
  const Problem alone = varlen_problem(type, tokens, tokens, tokens, {{0, length}, {0, length}});
  for (const std::string_view schedule : {"tiles", "short_tiles", "warpgroups", "groups"}) {
    if (!has_schedule("attention_varlen", schedule)) continue;
    upload(poisoned(tokens.extents), slice(out, 0, first, length));
    run_by("attention_varlen", schedule, [&] {
      detail::attention_varlen(executor(), x, x, x, offsets.ref(), offsets.ref(), out, {});
    });
    EXPECT_TRUE(answers(alone, download(slice(out, 0, first, length)))) << schedule;
  }
}

TEST_F(Huge, PagesAtTheFarEndOfAPool) {
  const MutableTensorRef pool = random({two_to_32 / 2048 + 50, 1, 16, 128});
  const Index first = pool.extent(0) - 3;
  const Values pages = download(slice(pool, 0, first, 3));
  const Values order{{1, 3}, {2, 0, 1}};
  const PagedCache near{pages, pages, order, filled({1}, 41)};
  const Problem problem = paged_problem(type, uniform({1, 4, 1, 128}), near);
  const Operand table(mapped(order, [&](double page) { return page + double(first); }),
                      ElementType::int32);
  for (const std::string_view schedule : paged_schedules) {
    const Trial trial(problem, {right});
    const Inputs in = trial.inputs();
    run_by(problem.operation, schedule, [&] {
      problem.call(executor(), {in[0], pool, pool, table.ref(), in[4]}, trial.outputs());
    });
    EXPECT_TRUE(trial.verdict()) << schedule;
  }
}

}  // namespace
}  // namespace quern::test
