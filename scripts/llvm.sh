# shellcheck shell=bash
# Provides ROCm's compiler and a current clang-tidy from Debian forky. Debian 12's own are too old
# for gfx942, and to parse today's CUDA and HIP headers.

llvm=$cache/llvm
clang_tidy_version=22

unpack_llvm() {
  say "unpacking Debian's ROCm and clang-tidy into $PWD (1.2 GB)"
  open_suite forky
  local clang
  clang=$(dependency_of hipcc 'clang-[0-9]+')
  unpack_programs hipcc librocthrust-dev "clang-tidy-$1" "libomp-$1-dev"
  close_suite
  ln -s "usr/lib/${clang/clang/llvm}/bin" rocm-bin
  ln -s "usr/lib/llvm-$1/bin/clang-tidy" clang-tidy
}

need_llvm() {
  is_debian || die "this check takes its compiler from Debian's packages, and needs Debian"
  provide llvm unpack_llvm "$clang_tidy_version"
}
