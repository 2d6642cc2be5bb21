# shellcheck shell=bash
# Provides the compiler, build tools and libraries that the machine lacks: through apt where it
# may be used without a password, and otherwise from Debian's packages unpacked in the cache.

# Whether the machine has what a Debian package would bring, from whatever source.
is_present() {
  case $1 in
    g++) [[ -n ${CXX:-} ]] || have c++ ;;
    ninja-build) have ninja ;;
    libgtest-dev) [[ -n $(find_package GTest) ]] ;;
    libbenchmark-dev) [[ -n $(find_package benchmark) ]] ;;
    libhwy-dev) [[ -n $(find_package hwy 1.0.3) ]] ;;
    libprotozero-dev) "${CXX:-c++}" -E -xc++ - <<<'#include <protozero/version.hpp>' &>/dev/null ;;
    libopenblas-dev) [[ -n $(find_package OpenBLAS) ]] ;;
    nlohmann-json3-dev) [[ -n $(find_package nlohmann_json) ]] ;;
    liblammps0) [[ $(/sbin/ldconfig -p) == *liblammps.so* ]] ;;
    libmpich-dev) have mpicxx && have mpiexec ;;
    python3-venv) python3 -c 'import ensurepip' 2>/dev/null ;;
    python3-dev)
      [[ -e $(python3 -c 'import sysconfig as s; print(s.get_path("include"))' 2>&1)/Python.h ]]
      ;;
    *) have "$1" ;;
  esac
}

may_install() { ((EUID == 0)) || sudo -n true 2>/dev/null; }

install_packages() {
  say "installing $* with apt"
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600)
  ((EUID == 0)) || apt=(sudo -n "${apt[@]}")
  quietly "${apt[@]}" update || say "going on with the package lists that apt has"
  quietly "${apt[@]}" install --yes --no-install-recommends "$@"
}

# unpack_tool SUITE PACKAGE: leaves a library in usr/, and a program in .bin/.
unpack_tool() {
  say "unpacking Debian's $2 into $PWD"
  open_suite "$1"
  mkdir .bin
  case $2 in
    libgtest-dev) unpack libgtest-dev libgmock-dev ;;
    libbenchmark-dev) unpack "$2" "$(dependency_of "$2" 'libbenchmark.*')" ;;
    libhwy-dev) unpack "$2" "$(dependency_of "$2" 'libhwy[0-9].*')" ;;
    nlohmann-json3-dev | libprotozero-dev) unpack "$2" ;;
    g++)
      unpack_programs g++
      printf '#!/bin/sh\nexec "%s" --sysroot="%s" "$@"\n' "$PWD/usr/bin/g++" "$PWD" >.bin/c++
      chmod +x .bin/c++
      ln -s "$PWD"/usr/bin/{ar,as,ld,nm,objcopy,objdump,ranlib,readelf,strip} .bin
      ;;
    *)
      unpack_programs "$2"
      ln -s "$PWD/usr/bin/${2%-build}" .bin
      [[ $2 != cmake ]] || ln -s "$PWD/usr/bin/ctest" .bin
      ;;
  esac
  close_suite
}

# need PACKAGE...: makes these available, by their Debian names.
need() {
  local package missing=()
  for package in "$@"; do
    is_present "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if is_debian && may_install; then
    install_packages "${missing[@]/libgtest-dev/libgmock-dev}" # GoogleTest with its matchers
  elif is_debian && [[ ! ${missing[*]} =~ git|python3|mpi|fortran|lammps ]]; then
    for package in "${missing[@]}"; do
      provide "$package" unpack_tool "$(debian_codename)" "$package"
      export PATH=$cache/$package/.bin:$PATH
      [[ $package != *-dev ]] ||
        export CMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH:+$CMAKE_PREFIX_PATH:}$cache/$package/usr
    done
  else
    die "cannot provide what is missing; please install (by Debian's names): ${missing[*]}"
  fi
}

need_compiler() { need g++ make cmake; }

# Elsewhere the build does without them.
want_highway() { ! is_debian || need libhwy-dev; }
want_protozero() { ! is_debian || need libprotozero-dev; }

want_ccache() { ! is_debian || ! may_install || need ccache; }

install_python_packages() {
  say "installing $* into $PWD"
  python3 -m venv .
  quietly bin/pip install "$@"
}

# need_python_packages NAME REQUIREMENT...: a virtual environment in $cache/NAME.
need_python_packages() {
  need python3-venv
  provide "$1" install_python_packages "${@:2}"
}
