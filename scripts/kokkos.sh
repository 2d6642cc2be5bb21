# shellcheck shell=bash
# Finds an installed Kokkos, or else provides Debian's package of it in the cache.

kokkos_minimum=4.5
debian_kokkos=$cache/kokkos

# Unpacks Kokkos for the host from Debian unstable: the stable releases' is too old.
unpack_debian_kokkos() {
  say "unpacking Debian's Kokkos into $PWD"
  local runtime libraries archive
  open_suite unstable
  runtime=$(dependency_of libkokkos-dev 'libkokkos[0-9].*')
  unpack libkokkos-dev "$runtime"
  close_suite
  libraries=$(dirname "$PWD"/usr/lib/*/libkokkoscore.so)

  # The package spells absolute paths, and names two archives that it does not ship.
  sed -i "s|\"/usr/include|\"$PWD/usr/include|" "$libraries/cmake/Kokkos/KokkosTargets.cmake"
  for archive in "$libraries"/libkokkos{algorithms,simd}.a; do
    [[ -e $archive ]] || printf '!<arch>\n' >"$archive"
  done

  # Where the system's C and C++ libraries are too old for it, programs run on newer ones.
  local flags="" loader
  if [[ $(ldd "$libraries/libkokkoscore.so" 2>&1) == *'not found'* ]]; then
    mkdir runtime
    (
      cd runtime
      open_suite trixie
      unpack libc6 libstdc++6 libgomp1 libgcc-s1
      close_suite
    )
    loader=$(echo "$PWD"/runtime/usr/lib/*/ld-*.so.*)
    flags="-Wl,--allow-shlib-undefined,--dynamic-linker='$loader'"
    flags+=",--disable-new-dtags,-rpath,'${loader%/*}:$libraries'"
  fi

  cat >toolchain.cmake <<EOF
list(APPEND CMAKE_PREFIX_PATH "$PWD/usr")
set(CMAKE_EXE_LINKER_FLAGS_INIT "$flags")
EOF
}

provide_debian_kokkos() {
  is_debian || die "Kokkos can only be provided on Debian. Install Kokkos $kokkos_minimum or" \
    "newer (https://kokkos.org/kokkos-core-wiki) and set Kokkos_ROOT to its prefix."
  provide kokkos unpack_debian_kokkos
}

use_debian_kokkos() {
  provide_debian_kokkos
  export CMAKE_TOOLCHAIN_FILE=$debian_kokkos/toolchain.cmake
  kokkos_dir=$(echo "$debian_kokkos"/usr/lib/*/cmake/Kokkos)
}

# kokkos_setting NAME: the value of Kokkos_<NAME> in the package in kokkos_dir.
kokkos_setting() {
  sed -nE "s/^set\(Kokkos_$1 \"?([^\"]*)\"?\)\$/\1/p" "$kokkos_dir/KokkosConfigCommon.cmake"
}

# Sets up the environment so that a plain cmake finds Kokkos, Highway and protozero, and sets
# kokkos_dir to Kokkos' package.
use_kokkos() {
  need_compiler
  want_highway
  want_protozero
  want_ccache
  local hint
  for hint in Kokkos_ROOT Kokkos_DIR; do
    [[ ! -d ${!hint:-} ]] || export "$hint=$(realpath "${!hint}")"
  done
  hint=${Kokkos_ROOT:-${Kokkos_DIR:-}}

  kokkos_dir=$(find_package Kokkos "$kokkos_minimum")
  if [[ -n $hint && $kokkos_dir != "$hint"* ]]; then
    die "there is no Kokkos $kokkos_minimum or newer in $hint;" \
      "correct or unset Kokkos_ROOT and Kokkos_DIR"
  elif [[ -z $kokkos_dir ]]; then
    [[ -z ${CMAKE_TOOLCHAIN_FILE:-} ]] ||
      die "no Kokkos $kokkos_minimum or newer was found; set Kokkos_ROOT," \
        "or unset CMAKE_TOOLCHAIN_FILE to use Debian's"
    use_debian_kokkos
  elif [[ -z ${CXX:-} && $(kokkos_setting DEVICES) =~ HIP|SYCL ]]; then
    # Only the vendor's compiler takes these. For CUDA, Kokkos redirects to nvcc by itself.
    CXX=$(kokkos_setting CXX_COMPILER)
    export CXX
  fi
}
