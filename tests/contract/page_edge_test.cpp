// NaN beside an input shows a stray read only if its value is used. Here any such read faults.
#include <cstdint>
#include <iterator>
#include <list>
#include <new>

#include <sys/mman.h>
#include <unistd.h>

#include "core/runtime/schedule.hpp"
#include "tests/cases/attention.hpp"
#include "tests/cases/axpby.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/cases/merge.hpp"
#include "tests/cases/permute.hpp"
#include "tests/cases/rows.hpp"
#include "tests/harness/samples.hpp"
#include "tests/harness/tags.hpp"

namespace quern::test {
namespace {

enum class Edge : std::uint8_t { first, last };

/// A tensor whose first or last element touches a page that cannot be accessed.
class WalledTensor {
 public:
  WalledTensor(const Values& values, ElementType type, const Layout& layout, Edge edge)
      : extents_(values.extents),
        strides_(place(values, type, layout).strides),
        offsets_(offsets_of(extents_, strides_)),
        type_(type) {
    const Index page = sysconf(_SC_PAGESIZE);
    const Index used = (offsets_.back() + 1) * size_of(type);
    const Index open = (used + page - 1) / page * page;
    mapped_ = open + 2 * page;
    mapping_ = mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping_ == MAP_FAILED) throw std::bad_alloc();
    data_ = static_cast<std::byte*>(mapping_) + page;
    if (mprotect(data_, open, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
    if (edge == Edge::last) data_ += open - used;
    for (Index i = 0; i < values.size(); ++i) store(values.elements[i], type, element(i));
  }
  ~WalledTensor() { munmap(mapping_, mapped_); }
  WalledTensor(const WalledTensor&) = delete;
  WalledTensor& operator=(const WalledTensor&) = delete;

  MutableTensorRef ref() const { return {data_, type_, Memory::host, extents_, strides_}; }

  Values values() const {
    Values result = filled(extents_, 0);
    for (Index i = 0; i < result.size(); ++i) result.elements[i] = load(element(i), type_);
    return result;
  }

 private:
  std::byte* element(Index i) const { return data_ + offsets_[i] * size_of(type_); }

  Dims extents_;
  Dims strides_;
  std::vector<Index> offsets_;
  ElementType type_;
  Index mapped_ = 0;
  void* mapping_ = nullptr;
  std::byte* data_ = nullptr;
};

/// A tensor that ends at the wall may start misaligned, and then a packed schedule gives way to
/// another. That loses nothing: an aligned pack never straddles a page.
void expect_solved_between_walls(const Problem& problem,
                                 const Layouts& layouts = {right, left, padded, padded_columns}) {
  if (on_gpu()) GTEST_SKIP() << "the walls are pages of host memory";
  for (const Edge edge : {Edge::first, Edge::last}) {
    for (const Layout& layout : layouts) {
      std::list<WalledTensor> tensors;
      Inputs inputs;
      for (const Input& input : problem.inputs) {
        inputs.emplace_back(tensors.emplace_back(input.values, input.type, layout, edge).ref());
      }
      Outputs outputs;
      for (const Output& output : problem.outputs) {
        outputs.push_back(tensors.emplace_back(output.before, output.type, layout, edge).ref());
      }
      problem.call(executor(), inputs, outputs);
      instance().fence();
      auto result = std::next(tensors.begin(), std::ssize(inputs));
      for (const Output& output : problem.outputs) {
        EXPECT_TRUE(answers(output, (result++)->values())) << layout.name;
      }
    }
  }
}

using PageEdge = SampleTest;
QUERN_TEST_SAMPLES(PageEdge);

TEST_P(PageEdge, IsNeverCrossed) {
  const detail::ForcedSchedule force(GetParam().schedule);
  const auto& [operation, schedule, type] = GetParam();
  if (!is_row_operation(operation)) return expect_solved_between_walls(GetParam().problem());

  // One of each pair of operations has the options that need the general kernels, where it can.
  const bool general = operation == "softmax" || operation == "rms_norm";
  const Extras extras = general && !holds_strips(schedule) ? Extras::general : Extras::common;
  const Layout layout = schedule.starts_with("strided") ? left : right;
  const Index rows = holds_strips(schedule) ? 8 : 3;
  for (const Index wanted : {40, 141}) {
    const Index length = std::min(wanted, longest_row_held_by(schedule, type) - 1);
    expect_solved_between_walls(row_problem(operation, type, uniform({rows, length}), extras),
                                {layout});
  }
}

TEST(PageEdgeOfOptions, IsNeverCrossed) {
  for (const ElementType type : {ElementType::float32, ElementType::bfloat16}) {
    for (const std::string_view schedule : {"elements", "vector", "few_rows", "tiles"}) {
      const detail::ForcedSchedule force(schedule);
      expect_solved_between_walls(random_product(
          type, 19, 21, 9,
          {.beta = 1, .bias = uniform({21}), .wide_bias = true, .wide_output = true}));
    }
    const AttentionSetup common{.kv_lengths = filled({1}, 72), .lse = true};
    expect_solved_between_walls(
        random_head(type, 19, 72, 8, with_general_options(common, {19, 72})));
    const Values x = uniform({72, 2, 8});
    expect_solved_between_walls(varlen_problem(type, x, x, x, {{0, 69, 72}, {0, 7, 72}},
                                               with_general_options({.lse = true}, {2, 72})));
    expect_solved_between_walls(random_merge(type, {3, 5, 8}, {.lse = true, .wide_parts = true}));
    for (const std::string_view schedule : paged_schedules) {
      const detail::ForcedSchedule force(schedule);
      PagedCache cache = random_cache({72, 72, 72}, 4);
      cache.table.at({0, 3}) = -1;
      cache.table.at({1, 17}) = static_cast<double>(cache.k.extents[0]);
      expect_solved_between_walls(paged_problem(type, uniform({3, 2, 3, 8}), cache,
                                                with_general_options({.lse = true}, {2, 3, 72})));
    }
  }
}

TEST(PageEdgeOfManyRows, IsNotCrossedByAThinTranspose) {
  QUERN_SLOW(tag::many_tasks);
  for (const Dims& extents : {Dims{2'097'152, 2}, Dims{2, 2'097'152}}) {
    expect_solved_between_walls(transpose_problem(ElementType::float16, uniform(extents)), {right});
  }
}

TEST(PageEdgeAfterWholePacks, IsNotCrossedByARaggedTile) {
  constexpr ElementType type = ElementType::float16;
  expect_solved_between_walls(transpose_problem(type, uniform({462, 1024})));
  expect_solved_between_walls(transpose_problem(type, uniform({72, 40})));
  expect_solved_between_walls(axpby_problem(type, 2, uniform({72, 40}), 3, uniform({72, 40})));
  expect_solved_between_walls(softmax_problem(type, uniform({72, 40})));
  expect_solved_between_walls(
      matmul_problem(type, uniform({72, 40}), uniform({40, 24}), poisoned({72, 24})));
  expect_solved_between_walls(
      attention_problem(type, uniform({72, 24}), uniform({40, 24}), uniform({40, 24})));
}

}  // namespace
}  // namespace quern::test
