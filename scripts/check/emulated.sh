# shellcheck shell=bash
# Runs the GPU kernels on the host, lane by lane and under sanitizers. The first arguments may name
# the GPUs or be --quick, and the rest go to ctest.

check_emulated() {
  local gpus=() targets=() gpu
  while [[ ${1:-} =~ ^(ampere|cdna|rdna|--quick)$ ]]; do
    gpus+=("${1#--}")
    shift
  done
  ((${#gpus[@]} > 0)) || gpus=(ampere cdna)
  for gpu in "${gpus[@]}"; do targets+=("quern_${gpu}_tests"); done

  configure_host_tests QUERN_EMULATED_TESTS
  build "${targets[@]}"
  run_tests --parallel "$jobs" -L "$(IFS='|' && echo "${gpus[*]}")" "$@"
}
