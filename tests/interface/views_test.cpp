// The public calls, on real Views.
#include <type_traits>
#include <utility>

#include <Kokkos_Core.hpp>
#include <gtest/gtest.h>

#include <quern/quern.hpp>

#include "tests/cases/attention.hpp"
#include "tests/cases/axpby.hpp"
#include "tests/cases/elementwise.hpp"
#include "tests/cases/folds.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/cases/merge.hpp"
#include "tests/cases/permute.hpp"
#include "tests/cases/rope.hpp"
#include "tests/cases/rows.hpp"
#include "tests/cases/segments.hpp"
#include "tests/harness/kokkos_space.hpp"
#include "tests/harness/refusal.hpp"
#include "tests/harness/trace.hpp"
#include "tests/harness/trial.hpp"

namespace quern::test {
namespace {

constexpr ElementType float32 = ElementType::float32;

/// The square matrices of these tests.
constexpr int side = 19;

/// A host View over `storage`, with the layout of `view`, to index as a user would.
template <class View, class T>
auto twin_of(const View& view, std::vector<T>& storage) {
  return Kokkos::View<T**, Kokkos::LayoutStride, Kokkos::HostSpace>(
      storage.data(),
      Kokkos::LayoutStride(view.extent(0), view.stride(0), view.extent(1), view.stride(1)));
}

template <class View>
Values download(const View& view) {
  std::vector<typename View::non_const_value_type> storage(view.span());
  copy_bytes(storage.data(), Memory::host, view.data(), space_memory(),
             static_cast<Index>(view.span() * sizeof(storage[0])));
  const auto twin = twin_of(view, storage);
  return tabulated({view.extent(0), view.extent(1)},
                   [&](const Dims& i) { return static_cast<double>(twin(i[0], i[1])); });
}

/// Fills a View with random numbers, and returns them.
template <class View>
Values randomise(const View& view) {
  using T = typename View::value_type;
  const Values numbers = uniform({view.span()});
  std::vector<T> storage(view.span());
  for (std::size_t i = 0; i < storage.size(); ++i) storage[i] = static_cast<T>(numbers.elements[i]);
  copy_bytes(view.data(), space_memory(), storage.data(), Memory::host,
             static_cast<Index>(view.span() * sizeof(T)));
  return download(view);
}

/// Runs every operation from the square View `x` into `y`. `exec` is one instance, or nothing.
template <class X, class Y, class... Exec>
void expect_every_operation(ElementType type, const X& writable_x, const Y& y,
                            const Exec&... exec) {
  const Values in = randomise(writable_x);
  const Values old = randomise(y);
  const typename X::const_type x = writable_x;

  quern::axpby(exec..., 0.5, x, 0.7, y);
  EXPECT_TRUE(answers(axpby_problem(type, 0.5, in, 0.7, old), download(y)));
  quern::softmax(exec..., x, y, {.dim = 0});
  EXPECT_TRUE(answers(softmax_problem(type, in, {.dim = 0}), download(y)));
  quern::log_softmax(exec..., x, y, {.scale = 2, .bias = x});
  EXPECT_TRUE(
      answers(softmax_problem("log_softmax", type, in, {.scale = 2, .bias = in}), download(y)));
  quern::layer_norm(exec..., x, y, {.weight = x, .bias = writable_x});
  EXPECT_TRUE(
      answers(norm_problem("layer_norm", type, in, {.weight = in, .bias = in}), download(y)));
  quern::rms_norm(exec..., x, y, {.residual = x});
  EXPECT_TRUE(answers(norm_problem("rms_norm", type, in, {.residual = in}), download(y)));
  quern::activate(exec..., x, y, Activation::tanh);
  EXPECT_TRUE(answers(activate_problem(type, in, Activation::tanh), download(y)));
  quern::gate(exec..., x, writable_x, y);
  EXPECT_TRUE(answers(gate_problem(type, in, in, Activation::silu), download(y)));
  quern::copy(exec..., selected(x, 0, 0), y);
  const Values first{{side}, {in.elements.begin(), in.elements.begin() + side}};
  EXPECT_EQ(download(y).elements, expanded(first, in.extents).elements);
  quern::permute(exec..., x, y, {0, -1});
  EXPECT_EQ(download(y).elements, in.elements);
  quern::transpose(exec..., x, y);
  EXPECT_TRUE(answers(transpose_problem(type, in), download(y)));
  quern::matmul(exec..., x, writable_x, y, {.alpha = 2});
  EXPECT_TRUE(answers(matmul_problem(type, in, in, old, {.alpha = 2}), download(y)));
  quern::attention(exec..., x, x, writable_x, y, {.causal = Causal::top_left});
  EXPECT_TRUE(
      answers(attention_problem(type, in, in, in, {.causal = Causal::top_left}), download(y)));
}

template <class T, class Layout, class Space>
Kokkos::View<T**, Layout, Space> matrix(const Space& /*space*/, int extent = side) {
  return Kokkos::View<T**, Layout, Space>(Kokkos::view_alloc("matrix", Kokkos::WithoutInitializing),
                                          extent, extent);
}

template <class T, class Space>
void expect_element_type(ElementType type, const Space& space) {
  expect_every_operation(type, matrix<T, Kokkos::LayoutLeft>(space),
                         matrix<T, Kokkos::LayoutLeft>(space), space);
}

TEST(Views, MayHoldIndices) {
  with_space([]<class Space>(const Space& space) {
    const auto x = matrix<float, Kokkos::LayoutLeft>(space, 20);
    const auto y = matrix<float, Kokkos::LayoutLeft>(space, 20);
    const Kokkos::View<int**, Kokkos::LayoutLeft, Space> column("indices", 20, 1);
    const Kokkos::View<float**, Kokkos::LayoutLeft, Space> results("results", 20, 1);
    const auto indices = Kokkos::subview(column, Kokkos::ALL, 0);
    const Values in = randomise(x);

    quern::argmax(space, x, indices);
    Values chosen = download(column);
    EXPECT_TRUE(answers(reduce_problem("argmax", float32, in, {.keeps_dim = true}), chosen));
    chosen.extents = {20};
    quern::gather(space, x, indices, y);
    const Values gathered = download(y);
    EXPECT_TRUE(answers(gather_problem(float32, in, chosen), gathered));
    quern::scatter_add(space, x, indices, y);
    EXPECT_TRUE(answers(scatter_problem(float32, in, chosen, gathered), download(y)));
    quern::rope(space, x, indices, y, {.base = 100});
    EXPECT_TRUE(answers(rope_problem(float32, in, chosen, {.base = 100}), download(y)));
    quern::cross_entropy(space, x, indices, Kokkos::subview(results, Kokkos::ALL, 0));
    EXPECT_TRUE(
        answers(cross_entropy_problem(float32, in, chosen), {{20}, download(results).elements}));

    const auto expect_reduction = [&](std::string_view name) {
      EXPECT_TRUE(
          answers(reduce_problem(name, float32, in, {.keeps_dim = true}), download(results)));
    };
    quern::sum(x, results);
    expect_reduction("sum");
    quern::mean(x, results);
    expect_reduction("mean");
    quern::max(x, results);
    expect_reduction("max");
  });
}

TEST(Views, MayBeLeftOrRight) {
  with_space([](const auto& space) {
    const auto by_rows = matrix<float, Kokkos::LayoutRight>(space);
    const auto by_columns = matrix<float, Kokkos::LayoutLeft>(space);
    expect_every_operation(float32, by_rows, by_columns, space);
    expect_every_operation(float32, by_columns, by_rows, space);
  });
}

TEST(Views, MayBeSubviews) {
  with_space([](const auto& space) {
    const auto whole = matrix<float, Kokkos::LayoutRight>(space, 2 * side + 3);
    const auto part = [&](int first) {
      return Kokkos::subview(whole, std::pair(first, first + side), std::pair(1, 1 + side));
    };
    expect_every_operation(float32, part(1), part(side + 2), space);
  });
}

TEST(Views, MayBeStridedUnmanagedOrOfStaticExtents) {
  with_space([]<class Space>(const Space& space) {
    using Unmanaged = Kokkos::MemoryTraits<Kokkos::Unmanaged>;
    const auto owner = matrix<float, Kokkos::LayoutRight>(space, 2 * side);
    const Kokkos::View<float**, Kokkos::LayoutStride, Space, Unmanaged> x(
        owner.data() + 1, Kokkos::LayoutStride(side, 2, side, 3 * side));
    const auto other = matrix<float, Kokkos::LayoutRight>(space);
    expect_every_operation(float32, x, Kokkos::View<float[side][side], Space>(other.data()), space);
  });
}

TEST(Views, MayHoldEveryElementType) {
  with_space([](const auto& space) {
    expect_element_type<double>(ElementType::float64, space);
    expect_element_type<float16>(ElementType::float16, space);
    expect_element_type<bfloat16>(ElementType::bfloat16, space);
  });
}

TEST(Views, OfKokkosHalfTypesCountAsWhatTheyAre) {
  using Half = Kokkos::Experimental::half_t;
  using BrainHalf = Kokkos::Experimental::bhalf_t;
  with_space([](const auto& space) {
    expect_element_type<Half>(std::is_same_v<Half, float> ? float32 : ElementType::float16, space);
    expect_element_type<BrainHalf>(
        std::is_same_v<BrainHalf, float> ? float32 : ElementType::bfloat16, space);
  });
}

/// An unmanaged View of a dense row-major operand.
template <class Data, class Space>
auto view_of(const Space& /*space*/, const TensorRef& tensor) {
  using View = Kokkos::View<Data, Kokkos::LayoutRight, Space>;
  Kokkos::LayoutRight layout;
  for (int dim = 0; dim < static_cast<int>(View::rank()); ++dim)
    layout.dimension[dim] = tensor.extent(dim);
  return View(static_cast<typename View::pointer_type>(const_cast<void*>(tensor.data())), layout);
}

TEST(Views, OfRankZeroAreOneRowOfASoftmax) {
  with_space([]<class Space>(const Space& space) {
    const Kokkos::View<float, Space> x("x"), y("y");
    const Kokkos::View<bool, Space> hidden("hidden");
    const Kokkos::View<float, Kokkos::HostSpace> host("host");
    const auto result = [&] {
      Kokkos::deep_copy(host, y);
      return host();
    };
    Kokkos::deep_copy(x, -7);
    for (const int dim : {-1, 0}) {
      quern::softmax(space, x, y, {.dim = dim});
      EXPECT_EQ(result(), 1);
      quern::reference::log_softmax(host, host, {.dim = dim});
      EXPECT_EQ(host(), 0);
      quern::log_softmax(space, x, y, {.dim = dim, .bias = x});
      EXPECT_EQ(result(), 0);
      quern::reference::softmax(host, host, {.dim = dim});
      EXPECT_EQ(host(), 1);
    }
    quern::log_softmax(space, x, y, {.mask = hidden});
    EXPECT_EQ(result(), -infinity);
    EXPECT_THROW(quern::softmax(space, x, y, {.dim = 1}), std::invalid_argument);
  });
}

TEST(Views, MayBeTheOptionsOfASoftmax) {
  const Problem problem = softmax_problem(
      ElementType::bfloat16, uniform({3, 5}),
      {.bias = uniform({5}),
       .mask = random_mask({3, 5}),
       .dropout = {.p = 0.5, .seed = 9, .offset = 4, .offset_type = ElementType::int32},
       .wide_bias = true,
       .wide_output = true});
  const Trial trial(problem, {right});
  const Inputs in = trial.inputs();
  with_space([&](const auto& space) {
    quern::softmax(space, view_of<const bfloat16**>(space, in[0]),
                   view_of<float**>(space, trial.output().ref()),
                   {.bias = view_of<float*>(space, in[1]),
                    .mask = view_of<const bool**>(space, in[2]),
                    .dropout = {.p = 0.5, .seed = 9, .offset = view_of<int>(space, in[3])}});
  });
  EXPECT_TRUE(trial.verdict());
}

TEST(Views, MayBeTheOptionsOfANorm) {
  const Problem problem =
      in_place(row_problem("layer_norm", ElementType::float16, uniform({3, 5}), Extras::common),
               "sum", "residual");
  const Trial trial(problem, {right});
  const Inputs in = trial.inputs();
  const Outputs out = trial.outputs();
  with_space([&](const auto& space) {
    const auto stream = view_of<float16**>(space, in[3]);
    quern::layer_norm(space, view_of<float16**>(space, in[0]), view_of<float16**>(space, out[0]),
                      {.weight = view_of<const float16*>(space, in[1]),
                       .bias = view_of<float16*>(space, in[2]),
                       .residual = stream,
                       .sum = stream,
                       .mean = view_of<float*>(space, out[2]),
                       .rstd = view_of<float**>(space, out[3])});
  });
  EXPECT_TRUE(trial.verdict());
}

TEST(Views, MayBeTheOptionsOfAMatmul) {
  const Problem problem =
      random_product(ElementType::bfloat16, 3, 5, 7,
                     {.bias = uniform({5}), .activation = Activation::silu, .wide_output = true});
  const Trial trial(problem, {right});
  const Inputs in = trial.inputs();
  with_space([&](const auto& space) {
    quern::matmul(space, view_of<const bfloat16**>(space, in[0]), view_of<bfloat16**>(space, in[1]),
                  view_of<float**>(space, trial.output().ref()),
                  {.bias = view_of<bfloat16*>(space, in[2]), .activation = Activation::silu});
  });
  EXPECT_TRUE(trial.verdict());
}

TEST(Views, MayBeTheOffsetsAndOptionsOfPackedSequences) {
  const Problem problem = varlen_problem(float32, uniform({5, 2, 3}), uniform({9, 2, 3}),
                                         uniform({9, 2, 3}), {{0, 2, 5}, {0, 4, 9}},
                                         {.window = {.left = 2},
                                          .mask = random_mask({9}),
                                          .kv_lengths = Values{{2}, {4, 3}},
                                          .lse = true});
  const Trial trial(problem, {right});
  const Inputs in = trial.inputs();
  with_space([&](const auto& space) {
    const auto call = [&](const auto&... exec) {
      trial.output().restore();
      quern::attention_varlen(exec..., view_of<const float***>(space, in[0]), in[1],
                              view_of<float***>(space, in[2]), view_of<const int*>(space, in[3]),
                              view_of<std::int64_t*>(space, in[4]),
                              view_of<float***>(space, trial.output().ref()),
                              {.window = {.left = 2},
                               .mask = view_of<bool*>(space, in[5]),
                               .kv_lengths = view_of<int*>(space, in[6]),
                               .lse = view_of<float**>(space, trial.output(1).ref())});
      EXPECT_TRUE(trial.verdict());
    };
    call(space);
    call();
  });
}

TEST(Views, MayBePagesWithTheirTableAndLengths) {
  const Problem problem = paged_problem(float32, uniform({2, 4, 1, 8}), random_cache({9, 2}, 4, 2));
  const Trial trial(problem, {right});
  const Inputs in = trial.inputs();
  with_space([&](const auto& space) {
    const auto call = [&](const auto&... exec) {
      trial.output().restore();
      quern::attention_paged(exec..., view_of<float****>(space, in[0]),
                             view_of<const float****>(space, in[1]), in[2],
                             view_of<const int**>(space, in[3]), view_of<int*>(space, in[4]),
                             view_of<float****>(space, trial.output().ref()));
      EXPECT_TRUE(trial.verdict());
    };
    call(space);
    call();
  });
}

TEST(Views, MayBeFloatPartsOfASixteenBitMerge) {
  const Problem problem =
      random_merge(ElementType::float16, {3, 5, 8}, {.lse = true, .wide_parts = true});
  const Trial trial(problem, {right});
  const Inputs in = trial.inputs();
  with_space([&](const auto& space) {
    const auto call = [&](const auto&... exec) {
      trial.output().restore();
      quern::merge_attention(exec..., view_of<const float***>(space, in[0]),
                             view_of<float**>(space, in[1]),
                             view_of<float16**>(space, trial.output().ref()),
                             {.lse = view_of<float*>(space, trial.output(1).ref())});
      EXPECT_TRUE(trial.verdict());
    };
    call(space);
    call();
  });
}

TEST(Views, MayBeAnUnallocatedTableOrNoParts) {
  with_space([]<class Space>(const Space& space) {
    const Operand q(uniform({1, 3, 4}), float32);
    const Kokkos::View<float* [1][2][4], Space> no_pages;
    const Operand out(poisoned({1, 3, 4}), float32);
    const Trace trace = trace_of([&] {
      quern::attention_paged(space, q.ref(), no_pages, no_pages, Kokkos::View<int*, Space>(),
                             Kokkos::View<int, Space>("length"), out.ref());
    });
    EXPECT_EQ(trace.kernels.back(), "quern::attention_paged::groups");
    EXPECT_EQ(out.values().elements, filled({3, 4}, 0).elements);
    out.restore();
    quern::merge_attention(space, Kokkos::View<float* [1][3][4], Space>(),
                           Kokkos::View<float* [1][3], Space>(), out.ref());
    EXPECT_EQ(out.values().elements, filled({3, 4}, 0).elements);
  });
}

TEST(Views, MayBeUnallocatedWhereThereAreNoKeys) {
  with_space([]<class Space>(const Space& space) {
    const Operand q(uniform({3, 4}), float32);
    const Operand out(poisoned({3, 4}), float32);
    const Kokkos::View<float* [4], Space> no_keys;
    quern::attention(space, q.ref(), no_keys, no_keys, out.ref(),
                     {.bias = Kokkos::View<float*, Space>(), .mask = Kokkos::View<bool*, Space>()});
    EXPECT_EQ(out.values().elements, filled({3, 4}, 0).elements);
  });
}

TEST(Views, MayBeOfRankZero) {
  with_space([]<class Space>(const Space& space) {
    const Operand vector({{3}, {1, 2, 3}}, float32);
    const Operand result(poisoned(Dims()), float32);
    const Kokkos::View<float*, Space> x(static_cast<float*>(vector.ref().data()), 3);
    const Kokkos::View<float, Space> dot(static_cast<float*>(result.ref().data()));
    quern::matmul(space, x, x, dot);
    quern::axpby(space, 1, dot, 1, x);
    EXPECT_EQ(vector.values().elements, (std::vector<double>{15, 16, 17}));
  });
}

TEST(Views, MayBeEmptyAndUnallocated) {
  with_space([]<class Space>(const Space& space) {
    const Kokkos::View<float**, Space> none;
    const Trace trace = trace_of([&] {
      quern::axpby(space, 1, none, 1, none);
      quern::softmax(space, none, none);
      quern::log_softmax(space, none, none, {.bias = none});
      quern::layer_norm(space, none, none, {.weight = none});
      quern::rms_norm(space, none, none);
      quern::transpose(space, none, none);
      quern::permute(space, none, none, {1, 0});
      quern::matmul(space, none, none, none, {.bias = none});
    });
    EXPECT_TRUE(trace.kernels.empty());
  });
}

TEST(Views, MixWithRearrangedReferences) {
  with_space([](const auto& space) {
    const auto x = matrix<float, Kokkos::LayoutLeft>(space);
    const auto y = matrix<float, Kokkos::LayoutRight>(space);
    const Values in = randomise(x);
    quern::axpby(space, 1, x, 0, quern::transposed(y));
    EXPECT_TRUE(answers(transpose_problem(float32, in), download(y)));
    quern::axpby(space, 1, quern::reshaped(quern::permuted(x, {1, 0}), {-1}), -1,
                 quern::reshaped(y, {y.size()}));
    EXPECT_EQ(download(y).elements, filled({side, side}, 0).elements);
  });
}

TEST(Views, OfWrongExtentsAreRefused) {
  with_space([](const auto& space) {
    const auto x = matrix<float, Kokkos::LayoutLeft>(space, 2);
    const auto y = matrix<float, Kokkos::LayoutLeft>(space, 3);
    EXPECT_TRUE(refuses("softmax", {"x [2, 2]", "y [3, 3]"}, [&] { quern::softmax(space, x, y); }));
  });
}

TEST(CallsWithoutAnInstance, RunOnTheSpaceOfTheOutputView) {
  with_space([](const auto& space) {
    const auto x = matrix<float, Kokkos::LayoutLeft>(space);
    const auto y = matrix<float, Kokkos::LayoutLeft>(space);
    expect_every_operation(float32, x, y);
    EXPECT_EQ(trace_of([&] { quern::softmax(x, y); }).instances,
              std::vector<std::uint32_t>{instance().tools_id()});
  });
}

TEST(CallsWithoutAnInstance, FindASpaceThatReachesAReference) {
  const Problem problem = softmax_problem(float32, uniform({3, 5}));
  const Trial trial(problem, {right});
  quern::softmax(trial.inputs()[0], trial.output().ref());
  EXPECT_TRUE(trial.verdict());
}

TEST(CallsWithAnyInstance, RunOnIt) {
  const Problem problem = softmax_problem(float32, uniform({3, 5}));
  const Trial trial(problem, {right});
  const Instance caller = instance().sibling();
  const Trace trace = trace_of(
      [&] { quern::softmax(caller.state().any, trial.inputs()[0], trial.output().ref()); });
  EXPECT_EQ(trace.instances, std::vector<std::uint32_t>{caller.tools_id()});
  EXPECT_TRUE(trial.verdict());
}

TEST(ReferenceCalls, TakeHostViews) {
  using Matrix = Kokkos::View<double[2][2], Kokkos::LayoutRight, Kokkos::HostSpace>;
  using Numbers = std::vector<double>;
  Numbers in = {1, 2, 3, 4};
  Numbers out = {1, 1, 1, 1};
  const Matrix x(in.data());
  const Matrix y(out.data());

  reference::axpby(2, x, 1, y);
  EXPECT_EQ(out, (Numbers{3, 5, 7, 9}));
  reference::transpose(x, y);
  EXPECT_EQ(out, (Numbers{1, 3, 2, 4}));
  reference::matmul(x, x, y, {.alpha = -1});
  EXPECT_EQ(out, (Numbers{-7, -10, -15, -22}));
  reference::attention(x, x, x, y, {.scale = 0.0});
  EXPECT_EQ(out, (Numbers{2, 3, 2, 3}));
  const int offsets[] = {0, 1};
  const TensorRef one_sequence(offsets, Memory::host, {2});
  const TensorRef tokens = reshaped(x, {2, 1, 2});
  reference::attention_varlen(tokens, tokens, tokens, one_sequence, one_sequence,
                              reshaped(y, {2, 1, 2}));
  EXPECT_EQ(out, (Numbers{1, 2, 2, 3}));
  const TensorRef pages = reshaped(x, {2, 1, 1, 2});
  reference::attention_paged(x, pages, pages, one_sequence,
                             TensorRef(offsets + 1, Memory::host, {1}), reshaped(y, {1, 2, 2}));
  EXPECT_EQ(out, (Numbers{1, 2, 1, 2}));
  reference::merge_attention(reshaped(x, {1, 2, 2}), TensorRef(x).with_layout({1, 2}, {0, 1}), y);
  EXPECT_EQ(out, in);
  reference::softmax(x, y, {.dim = 0, .scale = 0});
  EXPECT_EQ(out, (Numbers{0.5, 0.5, 0.5, 0.5}));
  reference::rms_norm(y, y, {.weight = x, .eps = 0});
  EXPECT_EQ(out, in);
  reference::layer_norm(x, y, {.bias = x, .eps = 0});
  EXPECT_EQ(out, (Numbers{0, 3, 2, 5}));
  reference::log_softmax(x, y, {.scale = 1000});
  EXPECT_EQ(out, (Numbers{-1000, 0, -1000, 0}));
  reference::permute(x, y, {1, 0});
  EXPECT_EQ(out, (Numbers{1, 3, 2, 4}));
}

}  // namespace
}  // namespace quern::test
