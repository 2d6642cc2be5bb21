# shellcheck shell=bash
# Builds the library, and runs the tests of tests/package/ in a folder outside the checkout.

source "$root/tests/package/use.sh"
source "$root/tests/package/configure.sh"

check_package() (
  (($# == 0)) || misuse
  need git
  configure_part
  build quern_demo # as docs/install.md has it

  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch"
  cp -r "$root/tests/package/consumer" .

  test_find_package
  test_model
  test_first_steps
  test_fetch_content
  test_choice_of_spaces
  test_refusals
)
