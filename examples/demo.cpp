// Worked examples on the best back end that is there, each beside the serial reference or a
// formula.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <tuple>
#include <vector>

#include <Kokkos_Core.hpp>

#ifdef QUERN_DEMO_MODEL
#include <quern/model.hpp>
#endif
#include <quern/quern.hpp>

#include "attention_16x16.hpp"

namespace {

using Space = std::tuple_element_t<0, quern::WithSpaces<std::tuple>>;
using Vector = Kokkos::View<float*, Space>;
using HostVector = Kokkos::View<float*, Kokkos::HostSpace>;

/// The same numbers where the kernels can reach them, and where the reference can.
struct Both {
  explicit Both(std::span<const float> values)
      : device("device", values.size()), host("host", values.size()) {
    std::ranges::copy(values, host.data());
    Kokkos::deep_copy(device, host);
  }

  Vector device;
  HostVector host;
};

/// Prints the two results side by side, and says whether they agree.
bool show(const char* title, const Both& result) {
  const auto computed = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), result.device);
  std::printf("\n%s\n%8s %14s %14s\n", title, "index", "quern", "reference");
  bool agree = true;
  double squares = 0;
  double reference_squares = 0;
  for (std::size_t i = 0; i < computed.size(); ++i) {
    std::printf("%8zu %14.8f %14.8f\n", i, computed(i), result.host(i));
    agree = agree && std::abs(computed(i) - result.host(i)) <= 1e-6F;
    squares += std::pow(computed(i), 2);
    reference_squares += std::pow(result.host(i), 2);
  }
  std::printf("%8s %14.8f %14.8f\n", "norm", std::sqrt(squares), std::sqrt(reference_squares));
  return agree;
}

bool axpby(const Space& exec) {
  const Both x(std::vector(4, 2.0F));
  const Both y(std::vector(4, 3.0F));
  quern::axpby(exec, 0.5, x.device, 0.7, y.device);
  quern::reference::axpby(0.5, x.host, 0.7, y.host);
  return show("axpby: y = 0.5 x + 0.7 y, with x all 2 and y all 3", y);
}

bool softmax(const Space& exec) {
  const Both x(std::vector{1.0F, 2.0F, 3.0F, 4.0F});
  quern::softmax(exec, x.device, x.device);
  quern::reference::softmax(x.host, x.host);
  return show("softmax of 1, 2, 3, 4", x);
}

bool attention(const Space& exec) {
  namespace data = quern::examples::attention_16x16;
  const auto flattened = [](const auto& rows) {
    std::vector<float> values;
    for (const auto& row : rows) values.insert(values.end(), std::begin(row), std::end(row));
    return values;
  };
  const auto square = [](const auto& view) { return quern::reshaped(view, {16, 16}); };

  const Both q(data::query);
  const Both k(flattened(data::keys));
  const Both v(flattened(data::values));
  const Both out(std::vector(16, 0.0F));
  quern::attention(exec, q.device, square(k.device), square(v.device), out.device, {.scale = 1.0});
  quern::reference::attention(q.host, square(k.host), square(v.host), out.host, {.scale = 1.0});
  return show("attention: one query over 16 keys of dimension 16, scale 1", out);
}

#ifdef QUERN_DEMO_MODEL
/// The file holds Morse's potential, `energy = (1 - exp(1 - r))^2`.
bool model(const Space& exec) {
  const Both r(std::vector{0.8F, 1.0F, 1.5F, 3.0F});
  const Both minus_one(std::vector(4, -1.0F));
  const Both forces(std::vector(4, 0.0F));
  const quern::Model morse(exec, QUERN_DEMO_MODEL);
  morse.gradient({.of = {"energy"}, .wrt = {"r"}})
      .run(exec, {{"r", r.device}, {"grad_energy", minus_one.device}}, {{"grad_r", forces.device}});
  for (int i = 0; i < 4; ++i) {
    const float decay = std::exp(1 - r.host(i));
    forces.host(i) = -2 * decay * (1 - decay);
  }
  return show("a model from an ONNX file: the forces of a potential, at 4 distances", forces);
}
#endif

}  // namespace

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const Space exec;
  std::printf("quern %d.%d.%d on %s\n", QUERN_VERSION_MAJOR, QUERN_VERSION_MINOR,
              QUERN_VERSION_PATCH, Space::name());
  bool agree = true;
  for (const auto example : {axpby, softmax, attention}) agree = example(exec) && agree;
#ifdef QUERN_DEMO_MODEL
  agree = model(exec) && agree;
#endif
  std::puts(agree ? "\nEvery result agrees with the reference." : "\nSome results DIFFER.");
  return agree ? EXIT_SUCCESS : EXIT_FAILURE;
}
