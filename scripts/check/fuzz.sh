# shellcheck shell=bash
# Fuzzes the reader of models, their shape inference and their derivative rules, under AddressSanitizer
# and UBSan. It takes a fixed number of steps from one seed, or else the given seconds from any.

source "$root/scripts/llvm.sh"

check_fuzz() (
  local length=(-seed=1 -runs=200000) folder=$builds/fuzz
  (($# == 0)) || length=("-max_total_time=$1")
  need_compiler
  need libprotozero-dev
  need_llvm
  need_python
  use_onnx
  rm -rf "$folder"
  mkdir -p "$folder/corpus"
  cd "$folder"
  "$base_python" "$root/tests/model/write_corpus.py" corpus

  local clang=("$llvm/rocm-bin/clang++" -std=c++20 -O1 -g1 "-fsanitize=fuzzer,address,undefined"
    -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -DQUERN_WITHOUT_KOKKOS
    -I"$root" -I"$root/core/include" -idirafter "${cache}/libprotozero-dev/usr/include")
  printf '%s\n' "$root"/tests/model/fuzz.cpp "$root"/core/runtime/{checks,overlap,canonical,rearrange}.cpp \
    "$root"/core/model/{errors,definition,{graph,derivatives,onnx,onnx/operators}/*}.cpp | nl |
    while read -r number source; do printf '%s\0' "$source" "-o$number.o"; done |
    xargs -0 -n 2 -P "$jobs" "${clang[@]}" -c
  # libFuzzer needs the newer C library that came with it.
  local loader
  loader=$(echo "$llvm"/usr/lib/*/ld-*.so.*)
  "${clang[@]}" ./*.o "${loader%/*}/libc.so.6" "$loader" -o fuzzer \
    -Wl,--dynamic-linker="$loader",--disable-new-dtags,-rpath,"${loader%/*}"
  quietly ./fuzzer corpus "${length[@]}" -max_len=2048 -timeout=60 -rss_limit_mb=2048 -verbosity=0
)
