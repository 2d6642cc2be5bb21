# shellcheck shell=bash
# Installs the package with its Fortran module, and tests programs that are built against that outside
# the checkout. The arguments go to pytest.

source "$root/scripts/lammps.sh"

check_simulations() (
  need gfortran liblammps0
  need_lammps_headers
  need_python
  use_transformers_and_pet
  use_onnx

  prefix=$(mktemp -d)
  trap 'rm -rf "$prefix"' EXIT
  install_to "$prefix"
  cd "$root"
  CMAKE_BUILD_PARALLEL_LEVEL=$jobs QUERN_PREFIX="$prefix;$lammps" QUERN_KOKKOS=$kokkos_dir \
    "$base_python" -m pytest -q tests/simulations "$@"
)
