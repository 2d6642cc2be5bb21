// Takes the flags of Google Benchmark and of Kokkos. Fails if any result is wrong.
#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <span>
#include <string>
#include <string_view>

#include <benchmark/benchmark.h>

#include "backends/gpu_runtime.hpp"
#include "bench/contests.hpp"
#include "bench/space.hpp"
#include "bench/summary.hpp"

#ifdef QUERN_GPU
namespace {

std::string device_name() {
  using namespace quern::detail;
#ifdef QUERN_WITH_CUDA
  cudaDeviceProp properties{};
#else
  hipDeviceProp_t properties{};
#endif
  check_gpu(QUERN_GPU(GetDeviceProperties)(&properties, device_of(GpuSpace())));
  return properties.name;
}

}  // namespace
#endif

int main(int argc, char** argv) {
  namespace bench = quern::bench;
  const bool output_is_data = std::ranges::any_of(std::span(argv, argc), [](std::string_view flag) {
    return flag == "--benchmark_format=json" || flag == "--benchmark_format=csv";
  });
  const Kokkos::ScopeGuard kokkos(argc, argv);
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return EXIT_FAILURE;

  benchmark::AddCustomContext("space", bench::Space::name());
  benchmark::AddCustomContext("concurrency", std::to_string(bench::Space().concurrency()));
#ifdef QUERN_GPU
  benchmark::AddCustomContext("device", device_name());
#endif
  for (const bench::Contest& contest : bench::contests()) bench::enter(contest);
  benchmark::RunSpecifiedBenchmarks();
  bench::print_summary(output_is_data ? std::cerr : std::cout);

  // Both hold Views.
  bench::release_tensors();
  benchmark::ClearRegisteredBenchmarks();
  benchmark::Shutdown();
  return bench::all_right() ? EXIT_SUCCESS : EXIT_FAILURE;
}
