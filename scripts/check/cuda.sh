# shellcheck shell=bash
# Compiles for NVIDIA GPUs, with warnings as errors, and inspects the kernels. Nothing is linked or run.

source "$root/scripts/gpu.sh"

check_cuda() { compile_for cuda "$@"; }
