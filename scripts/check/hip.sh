# shellcheck shell=bash
# Compiles for AMD GPUs, with warnings as errors. Nothing is linked or run.

source "$root/scripts/gpu.sh"

check_hip() { compile_for hip "$@"; }
