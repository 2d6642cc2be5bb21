# shellcheck shell=bash
# What configuring chooses and refuses, tried with mock Kokkos packages. Works in the current
# folder, after the tests of use.sh.

mock=(-DKokkos_DIR="$root/tests/package/mock_kokkos" -DMOCK_VERSION=4.7.1 -DMOCK_ARCH=HOPPER90
  '-DMOCK_DEVICES=SERIAL;OPENMP;CUDA')

configure_quern() {
  cmake --fresh -S "$root" -B mocked -DQUERN_BUILD_{EXAMPLES,TESTS,BENCH}=OFF "${mock[@]}" "$@"
}

configure_consumer() { cmake --fresh -S consumer -B mocked-consumer "${mock[@]}" "$@"; }

# The project that fetches quern, as one that has found Kokkos before.
configure_parent() {
  echo 'find_package(Kokkos REQUIRED)' >kokkos_first.cmake
  cmake --fresh -S fetched -B mocked-parent -DCMAKE_PROJECT_app_INCLUDE="$PWD/kokkos_first.cmake" \
    "${mock[@]}" "$@"
}

# chooses SPACES COMMAND...: the command succeeds, and builds for exactly these spaces.
chooses() {
  if ! "${@:2}" &>log || ! grep -qxF -- "-- quern: building for $1" log; then
    cat log
    die "expected a build for $1 from: ${*:2}"
  fi
}

# refuses PATTERN COMMAND...: the command fails, with a message that matches once unwrapped.
refuses() {
  if "${@:2}" &>log || [[ ! $(tr -s ' \n' ' ' <log) =~ $1 ]]; then
    cat log
    die "expected the refusal '$1' from: ${*:2}"
  fi
}

test_choice_of_spaces() {
  say "package: the choice of back ends"
  chooses 'Cuda, OpenMP, Serial' configure_quern
  chooses 'OpenMP, Serial' configure_quern -DKokkos_ENABLE_CUDA=OFF
  chooses 'Cuda, OpenMP' configure_quern -DKokkos_ENABLE_CUDA=ON
  chooses 'HIP, Serial' configure_quern -DKokkos_ENABLE_HIP=ON '-DMOCK_DEVICES=HIP;SERIAL'
  chooses 'OpenMP' configure_quern -DKokkos_ENABLE_OPENMP=ON -DMOCK_ARCH=VOLTA70

  chooses 'Serial' configure_quern -DKokkos_ENABLE_SERIAL=ON
  chooses 'Serial' cmake mocked

  chooses 'Cuda, OpenMP, Serial' configure_quern -DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON
  grep -q 'portable kernels, which are several times slower' log || die "no word of Highway's lack"

  chooses 'Serial' configure_parent -DKokkos_ENABLE_SERIAL=ON
}

test_refusals() {
  say "package: refusals"
  refuses 'no HIP back end.*Kokkos 4.7.1 \(Cuda, OpenMP, Serial\) in .*-DKokkos_ENABLE_HIP=ON' \
    configure_quern -DKokkos_ENABLE_HIP=ON
  refuses 'no HIP back end' cmake mocked
  refuses 'leaves no back end' configure_quern -DKokkos_ENABLE_{CUDA,OPENMP,SERIAL}=OFF
  refuses 'need Ampere.*VOLTA70' configure_quern -DMOCK_ARCH=VOLTA70
  refuses 'need CUDA 12.1 or newer.*12.0.76' configure_quern -DCUDAToolkit_VERSION=12.0.76
  refuses 'need gfx90a.*GFX908' configure_quern '-DMOCK_DEVICES=HIP;SERIAL' -DMOCK_ARCH=AMD_GFX908
  refuses 'QUERN_WITH_HIGHWAY is on, but' configure_quern -DQUERN_WITH_HIGHWAY=ON \
    -DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON
  refuses 'no usable Kokkos.*Found: none' configure_quern -DCMAKE_DISABLE_FIND_PACKAGE_Kokkos=ON
  refuses 'too old.*Kokkos 4.4.1' configure_parent -DMOCK_VERSION=4.4.1

  local installed=(configure_consumer -DCMAKE_PREFIX_PATH="$PWD/prefix") series
  series=$(sed -nE 's/.*This quern needs Kokkos ([0-9.]+) .*/\1/p' \
    "$(find prefix -name quernConfig.cmake)")
  refuses 'This quern needs Kokkos.*Found: Kokkos [0-9.]+ \(HPX\)' \
    "${installed[@]}" -DMOCK_VERSION="$series.0" -DMOCK_DEVICES=HPX
  refuses 'This quern needs Kokkos.*Found: none' \
    "${installed[@]}" -DCMAKE_DISABLE_FIND_PACKAGE_Kokkos=ON
  refuses 'This quern needs Kokkos.*Found: Kokkos 99.0.0' \
    "${installed[@]}" -DMOCK_VERSION=99.0.0 '-DMOCK_DEVICES=CUDA;HIP;OPENMP;SERIAL'
}
