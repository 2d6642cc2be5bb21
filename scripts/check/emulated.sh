# shellcheck shell=bash
# Runs the GPU kernels on the host, lane by lane. The arguments go to ctest.

check_emulated() {
  use_kokkos
  need libgtest-dev
  configure emulated default -DKokkos_ENABLE_{CUDA,HIP,SYCL}=OFF -DQUERN_BUILD_{EXAMPLES,BENCH}=OFF \
    -DQUERN_{BUILD,EMULATED}_TESTS=ON -DQUERN_WERROR="${QUERN_WERROR:-OFF}" \
    -DCMAKE_CXX_FLAGS_RELEASE=-O2
  build quern_{ampere,cdna}_tests
  run_tests --parallel "$jobs" -L 'ampere|cdna' "$@"
}
