# shellcheck shell=bash
# Compiles quern for a GPU on a machine that has neither one nor a Kokkos for one. Debian's Kokkos
# ships every back end's headers, so a copy with the back end switched on can compile objects.

source "$root/scripts/llvm.sh"

cuda_arch=sm_90a
cuda_arch_macros=(ARCH_HOPPER ARCH_HOPPER90)
hip_arch=gfx942
hip_arch_macros=(ARCH_AMD_GPU ARCH_AMD_GFX942)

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
  need ninja-build libgtest-dev libbenchmark-dev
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

configure_for_cuda() {
  need_compiler
  need_nvcc
  provide_debian_kokkos
  provide "kokkos-$cuda_arch" copy_kokkos_headers Cuda OPENMP "${cuda_arch_macros[@]}"
  configure_for_gpu cuda "$cuda_arch" -DKOKKOS_COMPILE_OPTIONS=-fopenmp \
    -DCMAKE_CXX_COMPILER_LAUNCHER="$root/scripts/gpu/nvcc_launcher;$nvcc;$cuda_arch"
}

# The host space is Serial here, which Debian's own Kokkos lacks and so no other check compiles.
configure_for_hip() {
  need_compiler
  need_llvm
  provide_debian_kokkos
  provide "kokkos-$hip_arch" copy_kokkos_headers HIP SERIAL "${hip_arch_macros[@]}"

  local options="-xhip;--offload-arch=$hip_arch;--rocm-path=$llvm/usr"
  options+=";--rocm-device-lib-path=$(echo "$llvm"/usr/lib/llvm-*/lib/clang/*/amdgcn/bitcode)"
  CXX=$llvm/rocm-bin/clang++ configure_for_gpu hip "$hip_arch" -DKOKKOS_COMPILE_OPTIONS="$options"
}

# compile_for cuda|hip [--quick]: every source file, or only one instantiation of each kernel.
compile_for() {
  [[ $# == 1 || ${*:2} == --quick ]] || misuse
  "configure_for_$1"
  if (($# > 1)); then
    build quern_one_of_each
  else
    local objects
    mapfile -t objects < <(grep -oP ' -o \K\S+\.o(?= )' "$tree/compile_commands.json")
    build "${objects[@]}"
  fi
}
