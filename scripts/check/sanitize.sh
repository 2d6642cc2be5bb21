# shellcheck shell=bash
# Runs the tests under AddressSanitizer and UBSan. The arguments go to ctest.

check_sanitize() {
  use_kokkos
  need libgtest-dev
  configure sanitize sanitize
  build all
  UBSAN_OPTIONS=${UBSAN_OPTIONS:-print_stacktrace=1} run_tests "$@"
}
