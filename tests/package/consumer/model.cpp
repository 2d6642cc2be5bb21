// The gradient of the model `y = x * x`, whose file it leaves in the current folder.

#include <cstdlib>
#include <fstream>

#include <quern/model.hpp>

// The graph, with its node, its input and its output of one double each; then the operator set.
constexpr char square[] =
    "\x3a\x32"
    "\x0a\x0e\x0a\x01x\x0a\x01x\x12\x01y\x22\x03Mul"
    "\x5a\x0f\x0a\x01x\x12\x0a\x0a\x08\x08\x0b\x12\x04\x0a\x02\x08\x01"
    "\x62\x0f\x0a\x01y\x12\x0a\x0a\x08\x08\x0b\x12\x04\x0a\x02\x08\x01"
    "\x42\x02\x10\x14";

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const Kokkos::DefaultExecutionSpace exec;
  std::ofstream("square.onnx", std::ios::binary) << square;

  const Kokkos::View<double*> three("three", 1);
  const Kokkos::View<double*> slope("slope", 1);
  Kokkos::deep_copy(three, 3.0);
  const quern::Model model =
      quern::Model(exec, "square.onnx").gradient({.of = {"y"}, .wrt = {"x"}});
  model.run(exec, {{"x", three}, {"grad_y", three}}, {{"grad_x", slope}});

  double result = 0;
  Kokkos::deep_copy(result, Kokkos::subview(slope, 0));
  return result == 18 ? EXIT_SUCCESS : EXIT_FAILURE;
}
