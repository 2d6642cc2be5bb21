# shellcheck shell=bash
# Installs the package from a wheel of the checkout, which is also how pip installs a folder, and from
# a git URL. Each goes into an environment in the current folder that has no other way to import quern.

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
  # With the compiler's name, the flags and the generator of ./dev's own tree, and as deep in the
  # sources, ccache has the library's objects.
  export CXX=${CXX:-c++} CMAKE_GENERATOR=${CMAKE_GENERATOR:-Unix Makefiles}
  export CMAKE_ARGS=-DQUERN_WERROR=${QUERN_WERROR:-OFF} SKBUILD_BUILD_DIR=build-dev/pip
  make_environment "$PWD/builder"
  rm -rf "${root:?}/$SKBUILD_BUILD_DIR"
  quietly "$PWD"/builder/bin/python -m pip wheel -w wheels "$root"
  install_and_use wheel wheels/quern-*.whl
  # The wheel has shown that pip's own nanobind is found. With ./dev's, ccache has the rest too.
  CMAKE_ARGS+=" -Dnanobind_DIR=$("$base_python" -m nanobind --cmake_dir)"
  install_and_use git "git+file://$root@$(git -C "$root" rev-parse HEAD)"
}
