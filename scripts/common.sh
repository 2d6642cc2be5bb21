# shellcheck shell=bash
# What every script starts with: strict mode, places, messages and the download cache.

set -euo pipefail
shopt -s inherit_errexit

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=$(realpath -m "${QUERN_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/quern}")

# The cores that this process may use: its affinity mask, or its container's quota if that is less.
count_cores() {
  local cores quota period
  cores=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
  if read -r quota period 2>/dev/null </sys/fs/cgroup/cpu.max && [[ $quota != max ]]; then
    quota=$(((quota + period - 1) / period))
    cores=$((quota < cores ? quota : cores))
  fi
  echo "$cores"
}
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(count_cores)}

say() { printf 'dev: %s\n' "$*" >&2; }

die() {
  say "$@"
  exit 1
}

have() { command -v "$1" >/dev/null; }

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || {
    printf '%s\n' "$output" >&2
    return 1
  }
}

# provide NAME RECIPE [ARGS...]: makes sure that $cache/NAME holds what RECIPE makes in it.
#
# The recipe runs in the empty folder under a lock, and the receipt is written last. So concurrent
# runs wait for each other, and a folder that is unfinished, or from another recipe, is made again.
provide() (
  local folder=$cache/$1 receipt
  shift
  receipt=$({ declare -f "$1" && echo "$folder $*"; } | cksum)
  mkdir -p "$cache"
  exec {lock}>"$folder.lock"
  flock "$lock"
  if [[ $(cat "$folder/.receipt" 2>/dev/null) != "$receipt" ]]; then
    rm -rf "$folder"
    mkdir "$folder"
    cd "$folder"
    "$@" >&2
    echo "$receipt" >.receipt
  fi
)
