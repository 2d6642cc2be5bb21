// Attention of one query over two keys, whose result is known in closed form.

#include <cmath>
#include <cstdio>
#include <cstdlib>

#include <Kokkos_Core.hpp>

#include <quern/quern.hpp>

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const Kokkos::DefaultExecutionSpace exec;

  const Kokkos::View<double*> q("q", 1);
  const Kokkos::View<double**> k("k", 2, 1);
  const Kokkos::View<double**> v("v", 2, 1);
  const Kokkos::View<double*> out("out", 1);

  // The scores are 0 and log 3, so the weights are 1/4 and 3/4.
  Kokkos::deep_copy(q, 1.0);
  Kokkos::deep_copy(Kokkos::subview(k, 1, 0), std::log(3.0));
  Kokkos::deep_copy(Kokkos::subview(v, 0, 0), 4.0);
  Kokkos::deep_copy(Kokkos::subview(v, 1, 0), 8.0);
  const double expected = 7.0;

  quern::attention(exec, q, k, v, out, {.scale = 1.0});

  double result = 0;
  Kokkos::deep_copy(result, Kokkos::subview(out, 0));
  std::printf("attention on %s gave %.12f, expected %.12f\n", Kokkos::DefaultExecutionSpace::name(),
              result, expected);
  return std::abs(result - expected) < 1e-12 ? EXIT_SUCCESS : EXIT_FAILURE;
}
