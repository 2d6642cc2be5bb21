# shellcheck shell=bash
# Runs pytest, then installs the package in each way that pip offers and uses it from elsewhere.

source "$root/python/tests/install.sh"

check_python() (
  (($# == 0)) || misuse
  need git
  use_python
  (cd "$root" && "$python" -m pytest -q)

  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch"
  test_pip_install
)
