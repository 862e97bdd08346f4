#!/usr/bin/env bash
# Fails unless each native/src/*/api.h agrees with the vendor's own header.
#
#   native/abi-check/run.sh              checks all three
#   native/abi-check/run.sh cuda
#   native/abi-check/run.sh ucx
#   native/abi-check/run.sh ze [folder]  uses the ze_api.h in that folder, not Debian's
set -euo pipefail
ze_headers=${2:+$(realpath "$2")}
cd "$(dirname "$0")/../.."

# require_coverage LIBRARY MACROS: fails unless each constant and structure in the library's api.h
# is the first argument of one of the SAME_* MACROS, so that nothing is left out of the comparison.
require_coverage() {
  local api=native/src/$1/api.h check=native/abi-check/$1.cc name
  for name in $(sed -nE 's/^constexpr .* (k\w+) =.*/\1/p; s/^struct (\w+) \{.*/\1/p' "$api"); do
    grep -qE "^SAME_($2)\($name," "$check" || {
      echo "Nothing compares $name of $api with its library's header. Add it to $check." >&2
      exit 1
    }
  done
}

# compare LIBRARY INCLUDE_FOLDER [FLAG...]
compare() {
  "${CXX:-c++}" -std=c++17 -fsyntax-only -I native/src -isystem "${@:2}" "native/abi-check/$1.cc"
}

# CUDA 12.0 is the oldest that memlane supports. CUDA 13 also has what later drivers added.
check_cuda() {
  local oldest recent
  require_coverage cuda 'VALUE|SIZE'
  oldest=$(scripts/toolchain.sh)
  recent=$(scripts/toolchain.sh cuda-version=13 cuda-cudart-dev)
  oldest=("$oldest"/targets/*/include)
  recent=("$recent"/targets/*/include)
  compare cuda "${oldest[0]}"
  compare cuda "${recent[0]}" -DRECENT_HEADER
  compare cuda "${recent[0]}" -D__CUDA_API_VERSION_INTERNAL
  echo 'native/src/cuda/api.h agrees with cuda.h of CUDA 12.0 and 13.'
}

# These are the oldest and the newest UCX that memlane supports.
check_ucx() {
  local version ucx
  require_coverage ucx 'VALUE|FIELD'
  for version in 1.16 1.22; do
    ucx=$(scripts/toolchain.sh ucx=$version)
    compare ucx "$ucx/include"
  done
  echo 'native/src/ucx/api.h agrees with ucp.h of UCX 1.16 and 1.22.'
}

# The optional functions are compared only with a header that has them.
check_ze() {
  require_coverage ze 'VALUE|SIZE|STRUCTURE'
  [ -n "$ze_headers" ] || ze_headers=$(scripts/level-zero.sh)/usr/include/level_zero
  if grep -q zeMemPutIpcHandle "$ze_headers/ze_api.h"; then
    compare ze "$ze_headers" -DRECENT_HEADER
    echo 'native/src/ze/api.h agrees with ze_api.h.'
  else
    compare ze "$ze_headers"
    echo 'native/src/ze/api.h agrees with ze_api.h, apart from the optional functions that it lacks.'
  fi
}

case ${1:-} in
  '')
    check_cuda
    check_ucx
    check_ze
    ;;
  cuda | ucx | ze) "check_$1" ;;
  *)
    echo "Usage: $0 [cuda | ucx | ze [folder]]" >&2
    exit 2
    ;;
esac
