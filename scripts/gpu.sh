# shellcheck shell=bash
# Compiles quern for a GPU on a machine that has neither one nor a Kokkos for one. Debian's Kokkos
# ships every back end's headers, so a copy with the back end switched on can compile objects.

source "$root/scripts/llvm.sh"

# The first of each is the one for which everything is compiled.
cuda_archs=(sm_90a sm_80 sm_100)
hip_archs=(gfx942 gfx90a gfx1100)

# kokkos_macros_of ARCH
kokkos_macros_of() {
  case $1 in
    sm_80) echo ARCH_AMPERE ARCH_AMPERE80 ;;
    sm_90a) echo ARCH_HOPPER ARCH_HOPPER90 ;;
    sm_100) echo ARCH_BLACKWELL ARCH_BLACKWELL100 ;;
    gfx*) echo ARCH_AMD_GPU "ARCH_AMD_${1^^}" ;;
  esac
}

# provide_kokkos_headers ARCH GPU HOST
provide_kokkos_headers() {
  local macros
  read -ra macros < <(kokkos_macros_of "$1")
  provide_debian_kokkos
  provide "kokkos-$1" copy_kokkos_headers "$2" "$3" "${macros[@]}"
}

# copy_kokkos_headers GPU HOST MACRO...: GPU is Cuda or HIP, and HOST is OPENMP or SERIAL.
copy_kokkos_headers() (
  local gpu=$1 host=$2 backends=("$2" "${1^^}")
  cp "$debian_kokkos"/usr/lib/*/cmake/Kokkos/KokkosConfigVersion.cmake .
  cp -r "$debian_kokkos/usr/include/kokkos" include
  cd include

  sed -i '/^#define KOKKOS_ENABLE_OPENMP$/d' KokkosCore_config.h
  printf '#define KOKKOS_%s\n' "ENABLE_${gpu^^}" "ENABLE_$host" "${@:3}" >>KokkosCore_config.h
  echo "#define DESUL_ATOMICS_ENABLE_${gpu^^}" >>desul/atomics/Config.hpp

  local prefix=KokkosCore_Config
  printf '#include <setup/Kokkos_Setup_%s.hpp>\n' "$gpu" >${prefix}_SetupBackend.hpp
  printf '#include <fwd/Kokkos_Fwd_%s.hpp>\n' "${backends[@]}" >${prefix}_FwdBackend.hpp
  printf '#include <decl/Kokkos_Declare_%s.hpp>\n' "${backends[@]}" >${prefix}_DeclareBackend.hpp
)

# configure_for_gpu PRESET ARCH [CMAKE_ARGS...]: against the headers in $cache/kokkos-ARCH.
configure_for_gpu() {
  need ninja-build libgtest-dev libbenchmark-dev libprotozero-dev
  local kokkos_dir=$root/scripts/gpu/kokkos
  CMAKE_GENERATOR=Ninja configure "$2" "$1" -DKOKKOS_HEADERS="$cache/kokkos-$2" \
    -DQUERN_{WERROR,COMPILE_CHECK,BUILD_TESTS,BUILD_BENCH}=ON "${@:3}"
}

# Sets `nvcc`: the machine's own, or one from NVIDIA's Python packages. Clang, which lints the CUDA
# code, expects cuRAND's headers beside it.
need_nvcc() {
  if ! nvcc=$(command -v nvcc); then
    need_python_packages nvcc nvidia-{cuda-nvcc,cuda-crt,nvvm}==13.0.88 \
      nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85 'nvidia-curand==10.4.0.*'
    nvcc=$(echo "$cache"/nvcc/lib/python*/site-packages/nvidia/cu13/bin/nvcc)
  fi
}

# configure_for_cuda ARCH
configure_for_cuda() {
  local arch=$1
  need_compiler
  need_nvcc
  provide_kokkos_headers "$arch" Cuda OPENMP
  configure_for_gpu cuda "$arch" -DKOKKOS_COMPILE_OPTIONS=-fopenmp \
    -DCMAKE_CXX_COMPILER_LAUNCHER="$root/scripts/gpu/nvcc_launcher;$nvcc;$arch"
}

# configure_for_hip ARCH: the host space is Serial here, which Debian's own Kokkos lacks and so no
# other check compiles.
configure_for_hip() {
  local arch=$1
  need_compiler
  need_llvm
  provide_kokkos_headers "$arch" HIP SERIAL

  local options="-xhip;--offload-arch=$arch;--rocm-path=$llvm/usr"
  options+=";--rocm-device-lib-path=$(echo "$llvm"/usr/lib/llvm-*/lib/clang/*/amdgcn/bitcode)"
  CXX=$llvm/rocm-bin/clang++ configure_for_gpu hip "$arch" -DKOKKOS_COMPILE_OPTIONS="$options"
}

# objects_in PATTERN: sets `objects` to those of the tree's object files that match.
objects_in() {
  mapfile -t objects < <(grep -oP ' -o \K\S+\.o(?= )' "$tree/compile_commands.json" | grep -E "$1")
}

# inspect ARCH: looks at the instructions and registers of the kernels in `objects`.
inspect() {
  need python3
  python3 -B "$root/scripts/gpu/inspect_kernels.py" --llvm "$llvm/rocm-bin" "$1" "${objects[@]/#/$tree/}"
}

# compile_for cuda|hip [--quick | ARCH...]: the kernels for each architecture, and every other
# source file for the first. Or, quickly, one instantiation of each kernel for the first.
compile_for() {
  local gpu=$1 arch objects
  local -n known=${gpu}_archs
  shift
  if [[ $* == --quick ]]; then
    "configure_for_$gpu" "${known[0]}"
    build quern_one_of_each
    objects_in one_of_each
    inspect "${known[0]}"
    run_tests -R wrong_views
    return
  fi

  (($# > 0)) || set -- "${known[@]}"
  for arch in "$@"; do
    [[ " ${known[*]} " == *" $arch "* ]] || misuse
  done
  for arch in "$@"; do
    "configure_for_$gpu" "$arch"
    objects_in "/quern_(((program|combine)_)?$gpu|hopper)\\.dir/"
    build "${objects[@]}"
    [[ $arch == sm_100 ]] || inspect "$arch" # no table is made for it
    [[ $arch == "${known[0]}" ]] || continue
    objects_in .
    build "${objects[@]}"
  done
}
