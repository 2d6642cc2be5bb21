# shellcheck shell=bash
# An outside project links quern::quern and runs it. Works in the current folder.

# run_consumer FOLDER CMAKE_ARGS...
run_consumer() {
  quietly cmake -S consumer -B "$1" -DKokkos_DIR="$kokkos_dir" "${@:2}"
  quietly cmake --build "$1" --parallel "$jobs"
  OMP_PROC_BIND=false "$1/consumer"
}

# Leaves the installation in ./prefix.
test_find_package() {
  say "package: find_package, after moving the installation"
  quietly cmake --install "$tree" --prefix "$PWD/first-prefix"
  mv first-prefix prefix
  if grep -rIF -e "$root/" -e "$tree/" -e first-prefix prefix; then
    die "the installation names the folders that it came from"
  fi
  run_consumer found -DCMAKE_PREFIX_PATH="$PWD/prefix"
}

# Leaves a repository of the working tree, uncommitted changes included, in ./quern.git.
test_fetch_content() {
  say "package: FetchContent from a git URL, on the portable kernels"
  git init --quiet --bare --initial-branch=main quern.git
  local git=(git -C "$root" --git-dir="$PWD/quern.git" --work-tree="$root")
  "${git[@]}" add --all
  "${git[@]}" -c user.name=quern -c user.email= -c commit.gpgsign=false commit --quiet -m Snapshot
  run_consumer fetched -DQUERN_GIT_URL="file://$PWD/quern.git" -DQUERN_WITH_HIGHWAY=OFF
}
