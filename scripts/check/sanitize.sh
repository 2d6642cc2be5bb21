# shellcheck shell=bash
# Runs the tests on the host's library under AddressSanitizer and UBSan. The first argument may name
# one kind of kernels, and the rest go to ctest.

check_sanitize() {
  local target=quern_all_sanitized labels='sanitized|portable'
  case ${1:-} in
    simd) target=quern_sanitized_tests labels=sanitized && shift ;;
    portable) target=quern_portable_tests labels=portable && shift ;;
  esac
  configure_host_tests QUERN_SANITIZED_TESTS
  build "$target"
  run_tests --parallel "$jobs" -L "$labels" "$@"
}
