# shellcheck shell=bash
# Finds an installed Kokkos, or else provides Debian's package of it in the cache.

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
  is_debian || die "Kokkos can only be provided on Debian. Install Kokkos 4.7.01 or newer" \
    "(https://kokkos.org/kokkos-core-wiki) and set Kokkos_ROOT to its prefix."
  provide kokkos unpack_debian_kokkos
}

# Prints the package folder of the Kokkos that a plain cmake finds, if there is one.
find_kokkos() (
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  quietly cmake -S "$root/scripts/find_kokkos" -B "$scratch"
  cat "$scratch/kokkos_dir.txt"
)

# Sets up the environment so that a plain cmake finds Kokkos, and sets kokkos_dir to its package.
use_kokkos() {
  local hint
  for hint in Kokkos_ROOT Kokkos_DIR; do
    [[ ! -d ${!hint:-} ]] || export "$hint=$(realpath "${!hint}")"
  done
  hint=${Kokkos_ROOT:-${Kokkos_DIR:-}}

  kokkos_dir=$(find_kokkos)
  if [[ -n $hint && $kokkos_dir != "$hint"* ]]; then
    die "there is no Kokkos 4.7.01 or newer in $hint; correct or unset Kokkos_ROOT and Kokkos_DIR"
  elif [[ -z $kokkos_dir ]]; then
    [[ -z ${CMAKE_TOOLCHAIN_FILE:-} ]] ||
      die "CMAKE_TOOLCHAIN_FILE leads to no Kokkos 4.7.01 or newer; unset it, or set Kokkos_ROOT"
    provide_debian_kokkos
    export CMAKE_TOOLCHAIN_FILE=$debian_kokkos/toolchain.cmake
    kokkos_dir=$(echo "$debian_kokkos"/usr/lib/*/cmake/Kokkos)
  fi
}
