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
  # In a tree that lies as ./dev's does, ccache has the library's objects, for the clone too.
  export CMAKE_ARGS=-DQUERN_WERROR=${QUERN_WERROR:-OFF} SKBUILD_BUILD_DIR=build-dev/pip
  install_and_use checkout "$root"
  quietly "$PWD/checkout/bin/python" -m pip wheel -w wheels "$root"
  rm -rf "${root:?}/$SKBUILD_BUILD_DIR"
  install_and_use wheel wheels/quern-*.whl
  install_and_use git "git+file://$root@$(git -C "$root" rev-parse HEAD)"
}
