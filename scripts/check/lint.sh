# shellcheck shell=bash
# Formatting and static analysis. The arguments choose among the linters; by default all run, and
# one that fails does not stop the others.

source "$root/scripts/gpu.sh"
source "$root/scripts/lammps.sh"

linters=(format layers shell python tidy tidy_hip tidy_cuda)

# on_files 'COMMAND' PATHSPEC...: runs the command on the matching files that git does not ignore.
on_files() {
  local command file files=()
  read -ra command <<<"$1"
  while IFS= read -rd '' file; do
    [[ ! -e $file ]] || files+=("$file")
  done < <(git ls-files -z --cached --others --exclude-standard -- "${@:2}")
  ((${#files[@]} == 0)) || "${command[@]}" "${files[@]}"
}

lint_format() {
  need clang-format
  on_files 'clang-format --dry-run --Werror' '*.[ch]pp' '*.[ch]' '*.cu' '*.cuh'
}

lint_layers() {
  need python3
  on_files 'python3 scripts/check_includes.py' 'core/*.[ch]pp' 'backends/*.[ch]pp'
}

lint_shell() {
  need shellcheck
  on_files shellcheck dev .ci/run scripts/gpu/nvcc_launcher '*.sh'
}

check_types() { mypy --python-executable "$base_python" "$@"; }

lint_python() {
  need_linters
  need_python
  local PATH=$cache/linters/bin:$PATH status=0
  on_files 'ruff check' '*.py' '*.pyi' || status=1
  on_files 'ruff format --diff' '*.py' '*.pyi' || status=1
  on_files check_types '*.py' '*.pyi' ':(exclude,glob)**/tests/**' \
    ':(exclude,glob)bench/*.py' || status=1
  MYPYPATH=bench on_files check_types ':(glob)bench/*.py' || status=1 # scripts, with their siblings
  return $status
}

# tidy [COMPILER_ARGS...]: runs clang-tidy on the files named on standard input.
tidy() {
  xargs -d '\n' -r -n 1 -P "$jobs" "$llvm/clang-tidy" --quiet -p "$tree" \
    --config-file="$root/.clang-tidy" --extra-arg=-w "${@/#/--extra-arg-before=}"
}

# Always against Debian's Kokkos, so that every machine gets the same findings.
lint_tidy() {
  need_compiler
  need_llvm
  use_debian_kokkos
  need libgtest-dev libbenchmark-dev libhwy-dev
  need_python
  configure lint default -DQUERN_BUILD_{TESTS,BENCH,PYTHON}=ON -DQUERN_EMULATED_TESTS=ON \
    -DPython_EXECUTABLE="$base_python" -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON
  need_lammps_headers
  # The projects of their own are in no compilation database.
  {
    "$base_python" scripts/tidy_files.py "$root" "$tree" &&
      printf '%s\n' tests/package/consumer/*.cpp tests/simulations/*.cpp examples/md/*.cpp
  } | tidy -I"$root/bindings/c/include" -isystem"$lammps/include"
  "$llvm/clang-tidy" --quiet tests/simulations/*.c -- -std=c99 -Ibindings/c/include
}

# The GPU back ends' headers, as the device compiler sees them.
lint_tidy_hip() {
  configure_for_hip "${hip_archs[0]}"
  # ROCm's headers use a macro that only ROCm's own, older clang defines.
  echo tests/compile/one_of_each.cpp | tidy --cuda-device-only -D__AMDGCN_WAVEFRONT_SIZE=64
}

lint_tidy_cuda() {
  configure_for_cuda "${cuda_archs[0]}"
  need_llvm
  local toolkit
  toolkit=$("$nvcc" --dryrun -E -x cu /dev/null 2>&1 | sed -n 's/^#\$ TOP=//p')
  printf '%s\n' tests/compile/one_of_each.cpp backends/cuda/hopper/primitives/*.cpp \
    "$tree"/units/quern_hopper/matmul_float.cpp |
    tidy -xcuda --cuda-device-only --cuda-gpu-arch="${cuda_archs[0]}" --cuda-path="$toolkit" \
      -isystem"$toolkit/include/cccl"
}

check_lint() {
  local linter failed=()
  (($# > 0)) || set -- "${linters[@]}"
  need git
  cd "$root"
  for linter in "$@"; do
    [[ " ${linters[*]} " == *" $linter "* ]] || die "no linter $linter; there are: ${linters[*]}"
    say "lint: $linter"
    # Run as a job, because a function that is tested directly would lose `set -e`.
    "lint_$linter" &
    wait $! || failed+=("$linter")
  done
  ((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
}
