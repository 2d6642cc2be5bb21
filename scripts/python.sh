# shellcheck shell=bash
# Builds the Python package, and makes an interpreter that imports it beside NumPy and PyTorch.

python_packages=(
  torch==2.11.0 'numpy>=2.1' jax==0.10.2 ml_dtypes
  nanobind==3.1.0 pytest matplotlib
)

# Sets `base_python` to an interpreter that has the packages: QUERN_PYTHON, or one in the cache.
need_python() {
  if [[ -n ${QUERN_PYTHON:-} ]]; then
    base_python=$(command -v "$QUERN_PYTHON") || die "QUERN_PYTHON: there is no $QUERN_PYTHON"
    "$base_python" -c 'import nanobind' || die "QUERN_PYTHON needs nanobind: pip install nanobind"
  else
    need python3-dev
    need_python_packages python "${python_packages[@]}"
    base_python=$cache/python/bin/python
  fi
}

# make_environment FOLDER [PATH...]: a virtual environment that sees the packages of base_python,
# and the PATHs. Where Debian's Kokkos needs a newer C library, its interpreter runs on that one.
make_environment() {
  local site=(-c 'import sysconfig; print(sysconfig.get_path("purelib"))') loader
  rm -rf "${1:?}/bin"
  "$base_python" -m venv --without-pip "$1"
  printf '%s\n' "${@:2}" "$("$base_python" "${site[@]}")" >"$("$1/bin/python" "${site[@]}")/dev.pth"

  loader=$(echo "$debian_kokkos"/runtime/usr/lib/*/ld-*.so.*)
  [[ $kokkos_dir == "$debian_kokkos"/* && -e $loader ]] || return 0
  rm "$1"/bin/python*
  # shellcheck disable=SC2016 # the script expands these
  printf '#!/bin/sh\nexec "%s" --library-path "%s" --argv0 "$0" "%s" "$@"\n' \
    "$loader" "${loader%/*}" "$(realpath "$base_python")" >"$1/bin/python"
  chmod +x "$1/bin/python"
}

# Builds the package, and sets `python` to an interpreter that imports it.
use_python() {
  need_python
  configure_part "" QUERN_BUILD_PYTHON -DPython_EXECUTABLE="$base_python"
  quietly build quern_python
  make_environment "$tree/python/environment" "$tree/python/package"
  python=$tree/python/environment/bin/python
}

need_linters() { need_python_packages linters ruff==0.17.8 mypy==2.5.0; }

write_stubs() {
  local stub=$root/python/quern/_core.pyi
  use_python
  need_linters
  "$python" -m nanobind.stubgen --quiet --module quern._core --output-file "$stub"
  "$cache/linters/bin/ruff" check --quiet --fix-only "$stub"
  "$cache/linters/bin/ruff" format --quiet "$stub"
}
