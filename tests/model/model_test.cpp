// quern::Model on Views, and what it promises of a run. The operators' tests are in Python.
#include <cmath>
#include <filesystem>
#include <fstream>
#include <thread>

#include <gtest/gtest.h>
#include <protozero/pbf_writer.hpp>
#include <unistd.h>

#include <quern/model.hpp>

#include "tests/harness/captured.hpp"
#include "tests/harness/kokkos_space.hpp"
#include "tests/harness/refusal.hpp"
#include "tests/harness/trace.hpp"

namespace quern::test {
namespace {

using Names = std::vector<std::string>;

constexpr int depth = 19;
constexpr int width = 40;

float weight_at(int k, int j) { return static_cast<float>((k * 7 + j * 3) % 11 - 5) / 16; }
double input_at(Index i, Index k) { return std::sin(static_cast<double>(i * depth + k)); }

/// Each has its operator, its inputs and its output.
using Nodes = std::vector<std::tuple<std::string, Names, std::string>>;

/// `y = tanh(x twice)` in floats, for any number of rows, after the `nodes` that make `twice` of
/// `w`.
void write_layer(const std::filesystem::path& path, Nodes nodes) {
  nodes.insert(nodes.end(), {{"MatMul", {"x", "twice"}, "product"}, {"Tanh", {"product"}, "y"}});
  using Writer = protozero::pbf_writer;
  std::string bytes;
  {
    Writer model(bytes);
    Writer(model, 8).add_int64(2, 20);
    Writer graph(model, 7);
    for (const auto& [op, inputs, output] : nodes) {
      Writer node(graph, 1);
      for (const std::string& input : inputs) node.add_string(1, input);
      node.add_string(2, output);
      node.add_string(4, op);
    }
    for (const auto& [field, name, cols] :
         std::vector{std::tuple{11, "x", depth}, {12, "y", width}}) {
      Writer port(graph, field);
      port.add_string(1, name);
      Writer type(port, 2);
      Writer tensor(type, 1);
      tensor.add_int32(1, 1);
      Writer shape(tensor, 2);
      Writer(shape, 1).add_string(2, "rows");
      Writer(shape, 1).add_int64(1, cols);
    }
    Writer weight(graph, 5);
    for (const int extent : {depth, width}) weight.add_int64(1, extent);
    weight.add_int32(2, 1);
    weight.add_string(8, "w");
    for (int i = 0; i < depth * width; ++i) weight.add_float(4, weight_at(i / width, i % width));
  }
  std::ofstream(path, std::ios::binary) << bytes;
}

/// Its file is gone by the time that it runs.
Model layer(const Nodes& nodes = {{"Add", {"w", "w"}, "twice"}}) {
  const auto path = std::filesystem::temp_directory_path() / ("quern" + std::to_string(getpid()));
  write_layer(path, nodes);
  const Model model(instance().state().any, path, {.type = ElementType::float64});
  std::filesystem::remove(path);
  return model;
}

/// The tensors of the layer and its gradient, as LayoutLeft Views.
template <class Space>
struct Batch {
  using Matrix = Kokkos::View<double**, Kokkos::LayoutLeft, Space>;

  Batch(const Space& space, Index rows)
      : exec(space),
        x("x", rows, depth),
        y("y", rows, width),
        ones("ones", rows, width),
        dx("dx", rows, depth) {
    const auto host = Kokkos::create_mirror_view(x);
    for (Index i = 0; i < rows * depth; ++i)
      host(i / depth, i % depth) = input_at(i / depth, i % depth);
    Kokkos::deep_copy(x, host);
    Kokkos::deep_copy(ones, 1);
  }

  void run(const Model& forces) const {
    forces.run(exec, {{"x", x}, {"grad_y", ones}}, {{"y", y}, {"grad_x", dx}});
  }

  double total_error() const {
    const auto values = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), y);
    const auto slopes = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), dx);
    double sum = 0;
    for (Index i = 0; i < x.extent_int(0); ++i) {
      double slope[depth] = {};
      for (int j = 0; j < width; ++j) {
        double product = 0;
        for (int k = 0; k < depth; ++k) product += input_at(i, k) * 2 * weight_at(k, j);
        sum += std::abs(values(i, j) - std::tanh(product));
        for (int k = 0; k < depth; ++k)
          slope[k] += 2 * weight_at(k, j) / std::pow(std::cosh(product), 2);
      }
      for (int k = 0; k < depth; ++k) sum += std::abs(slopes(i, k) - slope[k]);
    }
    return sum;
  }

  Space exec;
  Matrix x, y, ones, dx;
};

template <class Test>
void with_batch(Index rows, const Test& test, const Instance& caller = instance()) {
  std::visit([&](const auto& exec) { test(Batch(exec, rows)); }, caller.state().any);
}

Model forces() { return layer().gradient({.of = {"y"}, .wrt = {"x"}}); }

TEST(Models, RunOnLayoutLeftViewsOfAnyNumberOfRows) {
  const Model model = forces();
  for (const Index rows : {0, 1, 67, 1001, 67}) {
    with_batch(rows, [&](const auto& batch) {
      batch.run(model);
      EXPECT_LT(batch.total_error(), 1e-9) << rows;
    });
  }
}

TEST(Models, ListTheirPortsAndTellExtents) {
  const Model model = forces();
  ASSERT_EQ(model.outputs().size(), 2U);
  const Port& port = model.outputs()[1];
  EXPECT_EQ(port.name, "grad_x");
  EXPECT_EQ(port.type, ElementType::float64);
  EXPECT_EQ(port.extents.at(0).name, "rows");
  EXPECT_EQ(port.extents.at(1).size, depth);
  with_batch(5, [&](const auto& batch) {
    const Dims extents = model.extents_of("y", {{"x", batch.x}, {"grad_y", batch.ones}});
    EXPECT_EQ(extents, TensorRef(batch.y).extents());
  });
}

void expect_only_kernels_when_warm(const Model& model) {
  with_batch(300, [&](const auto& large) {
    large.run(model);
    for (Index rows = 260; rows <= 300; ++rows) {
      with_batch(rows, [&](const auto& batch) {
        const Trace trace = trace_of([&] { batch.run(model); });
        EXPECT_EQ(trace.allocations, Names());
        EXPECT_EQ(trace.fences, Names());
        EXPECT_FALSE(trace.kernels.empty());
        EXPECT_EQ(trace.instances, std::vector(trace.kernels.size(), instance().tools_id()));
      });
    }
  });
}

TEST(Models, NeitherAllocateNorFenceWhenWarm) { expect_only_kernels_when_warm(forces()); }

TEST(Models, StoreNothingThatChangesWithTheExtents) {
  const Nodes times_a_count{{"Size", {"x"}, "count"},
                            {"CastLike", {"count", "w"}, "factor"},
                            {"Mul", {"w", "factor"}, "twice"}};
  expect_only_kernels_when_warm(layer(times_a_count).gradient({.of = {"y"}, .wrt = {"x"}}));
}

#ifdef KOKKOS_ENABLE_CUDA
TEST(Models, ReplayFromAGraphWhateverRunsInBetween) {
  if (!on_gpu()) GTEST_SKIP() << "only CUDA has graphs";
  const Model model = forces();
  const Instance caller = instance().sibling();
  const auto test = [&](const auto& batch) {
    batch.run(model);
    const Captured graph(caller, [&] { batch.run(model); });
    for (Index rows = 1000; rows <= 20'000; rows += 1000) {  // enough to evict its plan
      with_batch(
          rows, [&](const auto& larger) { larger.run(model); }, caller);
    }
    Kokkos::deep_copy(batch.y, 0);
    Kokkos::deep_copy(batch.dx, 0);
    graph.replay();
    EXPECT_LT(batch.total_error(), 1e-9);
  };
  with_batch(67, test, caller);
}
#endif

TEST(Models, FoldConstantsOnceAndFuseALayer) {
  const Model model = layer();
  with_batch(8, [&](const auto& batch) {
    const auto run = [&] { model.run(batch.exec, {{"x", batch.x}}, {{"y", batch.y}}); };
    EXPECT_EQ(trace_of(run).kernels.size(), 2U);
    EXPECT_EQ(trace_of(run).kernels.size(), 1U);
  });
}

TEST(Models, RefuseWrongTensorsBeforeAnyKernel) {
  const Model model = forces();
  with_batch(4, [&](const auto& batch) {
    const auto refused = [&](const std::string& phrase, ModelInputs inputs, ModelOutputs outputs) {
      const Trace trace = trace_of([&] {
        EXPECT_TRUE(refuses("Model", {phrase}, [&] { model.run(batch.exec, inputs, outputs); }));
      });
      EXPECT_EQ(trace.kernels, Names());
    };
    const ModelInput x{"x", batch.x};
    const ModelInput ones{"grad_y", batch.ones};
    const ModelOutput y{"y", batch.y};
    const TensorRef floats(x.tensor.data(), ElementType::float32, space_memory(), {4, depth},
                           {1, 4});
    refused("\"grad_y\" is missing", {x}, {y});
    refused("no input \"z\"", {x, ones, {"z", batch.x}}, {y});
    refused("no output \"x\"", {x, ones}, {y, {"x", batch.dx}});
    refused("given twice", {x, x, ones}, {y});
    refused("must hold double", {{"x", floats}, ones}, {y});
    refused("must be double [\"rows\", 19]", {{"x", batch.ones}, ones}, {y});
    refused("\"grad_y\" has the extents [3, 40]", {x, {"grad_y", sliced(batch.ones, 0, 0, 3)}},
            {y});
    refused("these inputs give [4, 19]", {x, ones}, {y, {"grad_x", sliced(batch.dx, 0, 0, 3)}});
    refused("\"x\"", {x, ones}, {y, {"grad_x", batch.x}});
  });
}

TEST(Models, RunFromSeveralThreadsAtOnce) {
  const Model model = forces();
  with_batch(50, [&](const auto& first) {
    const std::remove_cvref_t<decltype(first)> second(first.exec, 90);
    const auto repeat = [&](const auto& batch) {
      for (int round = 0; round < 50; ++round) batch.run(model);
    };
    std::thread other([&] { repeat(second); });
    repeat(first);
    other.join();
    EXPECT_LT(first.total_error() + second.total_error(), 1e-9);
  });
}

}  // namespace
}  // namespace quern::test
