# shellcheck shell=bash
# Drives CMake. The build trees are in build-dev/, apart from any that were configured by hand.

builds=$(realpath -m "${QUERN_BUILD_DIR:-$root/build-dev}")

# find_package NAME [VERSION]: prints the folder of the package that a plain cmake finds, if any.
find_package() (
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  quietly cmake -S "$root/scripts/find_package" -B "$scratch" -DPACKAGE="$1" -DVERSION="${2:-}" ||
    exit
  cat "$scratch/found.txt"
)

# What a build tree remembers for good: the generator, the compiler and Kokkos.
describe_toolchain() {
  echo "$root ${CMAKE_GENERATOR:-} $(command -v "${CXX:-c++}") ${CXXFLAGS:-} $kokkos_dir"
  cat "$kokkos_dir"/*.cmake "${CMAKE_TOOLCHAIN_FILE:-/dev/null}" | cksum
}

# configure NAME PRESET [CMAKE_ARGS...]: configures the tree of this name and sets `tree` to it.
# A tree that was made with another toolchain starts anew.
configure() {
  tree=$builds/$1
  local toolchain
  toolchain=$(describe_toolchain)
  if [[ $(cat "$tree/.toolchain" 2>/dev/null) != "$toolchain" ]]; then
    rm -rf "$tree"
    mkdir -p "$tree"
    echo "$toolchain" >"$tree/.toolchain"
  fi
  say "configuring $tree"
  quietly cmake -S "$root" -B "$tree" --preset "$2" -DKokkos_DIR="$kokkos_dir" "${@:3}"
}

# configure_part [PACKAGE OPTION [CMAKE_ARGS...]]: configures the tree that the commands share, with
# the library, the examples, and the one further part that needs PACKAGE and that OPTION turns on.
configure_part() {
  local preset=${QUERN_PRESET:-default}
  use_kokkos
  need ${1:+"$1"}
  configure "$preset" "$preset" -DQUERN_WERROR="${QUERN_WERROR:-OFF}" \
    -DQUERN_{BUILD_{TESTS,BENCH,PYTHON,FORTRAN},{EMULATED,SANITIZED}_TESTS}=OFF ${2:+"-D$2=ON"} "${@:3}"
}

# configure_host_tests OPTION: the tests with that option on, in the shared tree unless it has a GPU.
configure_host_tests() {
  use_kokkos
  if [[ $(kokkos_setting DEVICES) =~ CUDA|HIP|SYCL ]]; then
    need libgtest-dev
    configure host default -DKokkos_ENABLE_{CUDA,HIP,SYCL}=OFF -DQUERN_BUILD_TESTS=ON "-D$1=ON"
  else
    configure_part libgtest-dev QUERN_BUILD_TESTS "-D$1=ON"
  fi
}

# build TARGET...: builds in the tree that was last configured.
build() { cmake --build "$tree" --parallel "$jobs" --target "$@"; }

# install_to PREFIX
install_to() {
  if command -v "${FC:-gfortran}" >/dev/null; then
    configure_part "" QUERN_BUILD_FORTRAN
    build quern_fortran
  else
    configure_part
  fi
  build quern_demo # and so all else that is installed
  quietly cmake --install "$tree" --prefix "$1"
}

# run_tests [CTEST_ARGS...]
run_tests() { ctest --test-dir "$tree" --output-on-failure --no-tests=error "$@"; }

# run_program FOLDER TARGET [ARGS...]: builds a program, and runs it in the caller's folder.
# Only the program writes to standard output, which may be a benchmark's JSON.
run_program() {
  build "$2" >&2
  OMP_PROC_BIND=${OMP_PROC_BIND:-spread} OMP_PLACES=${OMP_PLACES:-threads} "$tree/$1/$2" "${@:3}"
}
