# shellcheck shell=bash
# Compiles for AMD GPUs, with warnings as errors, and inspects the kernels. Nothing is linked or run.

source "$root/scripts/gpu.sh"

check_hip() { compile_for hip "$@"; }
