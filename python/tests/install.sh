# shellcheck shell=bash
# The three ways to install the package. Each goes into an environment of its own, in the current
# folder, which has no other way to import quern.

# install_and_use NAME REQUIREMENT
install_and_use() {
  say "python: pip install from $1"
  make_environment "$PWD/$1"
  quietly "$PWD/$1/bin/python" -m pip install "$2"
  "$PWD/$1/bin/python" - "$PWD/$1" <<'EOF'
import importlib.metadata, pathlib, sys
import quern

package = pathlib.Path(quern.__file__).parent
assert package.is_relative_to(sys.argv[1]), package
assert (package / "py.typed").exists() and (package / "_core.pyi").exists()
assert importlib.metadata.version("quern") == quern.__version__
EOF
  quietly "$PWD/$1/bin/python" "$root/examples/attention.py"
}

test_pip_install() {
  export CMAKE_BUILD_PARALLEL_LEVEL=$jobs
  export CMAKE_ARGS=-DCMAKE_CXX_FLAGS_RELEASE=-O0 # the packaging is under test, not the kernels
  # The first two share a build tree. The clone holds only what is committed, and builds anew.
  SKBUILD_BUILD_DIR=$PWD/build install_and_use checkout "$root"
  SKBUILD_BUILD_DIR=$PWD/build quietly "$PWD/checkout/bin/python" -m pip wheel -w wheels "$root"
  rm -rf build
  install_and_use wheel wheels/quern-*.whl
  install_and_use git "git+file://$root@$(git -C "$root" rev-parse HEAD)"
}
