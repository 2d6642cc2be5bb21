# shellcheck shell=bash
# An outside project links quern::quern and runs it. Works in the current folder.

# run_project SOURCE PROGRAM CMAKE_ARGS...
run_project() {
  quietly cmake -S "$1" -B "$1-build" -DKokkos_DIR="$kokkos_dir" "${@:3}"
  quietly cmake --build "$1-build" --parallel "$jobs"
  OMP_PROC_BIND=false "$1-build/$2"
}

# sample PAGE LANGUAGE NUMBER: prints that block of code from a page of the docs.
sample() {
  awk -v fence="\`\`\`$2" -v wanted="$3" \
    '/^```/ { inside = $0 == fence && ++count == wanted; next } inside' "$root/$1"
}

# project_from_docs FOLDER NUMBER: around that sample of CMake. It still lacks its main.cpp.
project_from_docs() {
  mkdir "$1"
  printf '%s\n' 'cmake_minimum_required(VERSION 3.25)' 'project(app LANGUAGES CXX)' \
    'add_executable(app main.cpp)' "$(sample docs/install.md cmake "$2")" >"$1/CMakeLists.txt"
}

# Leaves the installation in ./prefix.
test_find_package() {
  say "package: find_package, after moving the installation"
  quietly cmake --install "$tree" --prefix "$PWD/first-prefix"
  mv first-prefix prefix
  if grep -rIF -e "$root/" -e "$tree/" -e first-prefix prefix; then
    die "the installation names the folders that it came from"
  fi
  run_project consumer consumer -DCMAKE_PREFIX_PATH="$PWD/prefix"
}

test_model() {
  say "package: quern::model and quern-model"
  project_from_docs model 1
  sed -i s/quern::quern/quern::model/ model/CMakeLists.txt
  cp consumer/model.cpp model/main.cpp
  run_project model app -DCMAKE_PREFIX_PATH="$PWD/prefix"
  quietly prefix/bin/quern-model square.onnx --of y --wrt x --time
}

test_first_steps() {
  say "package: the README's program, and each header alone"
  project_from_docs first 1
  sample README.md cpp 2 >first/main.cpp
  local header name
  for header in prefix/include/quern/*.hpp; do
    name=$(basename "$header" .hpp)
    echo "#include <quern/$name.hpp>" >"first/only_$name.cpp"
    echo "target_sources(app PRIVATE only_$name.cpp)" >>first/CMakeLists.txt
  done
  run_project first app -DCMAKE_PREFIX_PATH="$PWD/prefix"
}

# Leaves a repository of the working tree, uncommitted changes included, in ./quern.git.
test_fetch_content() {
  say "package: FetchContent from a git URL, on the portable kernels"
  git init --quiet --bare --initial-branch=main quern.git
  local git=(git -C "$root" --git-dir="$PWD/quern.git" --work-tree="$root")
  "${git[@]}" add --all
  "${git[@]}" -c user.name=quern -c user.email= -c commit.gpgsign=false commit --quiet -m Snapshot
  project_from_docs fetched 2
  cp consumer/main.cpp fetched
  sed -i "s|<url of quern>|file://$PWD/quern.git|" fetched/CMakeLists.txt
  run_project fetched app -DQUERN_WITH_HIGHWAY=OFF
}
