# shellcheck shell=bash
# Runs the tests on the host's library under AddressSanitizer and UBSan. The arguments go to ctest.

check_sanitize() {
  configure_host_tests QUERN_SANITIZED_TESTS
  build quern_all_sanitized
  run_tests --parallel "$jobs" -L 'sanitized|portable' "$@"
}
