#!/usr/bin/env bash
# Writes transfer.ptx from native/kernels/transfer.cu. With --check, fails if that would change it.
set -euo pipefail
cd "$(dirname "$0")/../native"
tools=$(../scripts/toolchain.sh)

fresh=$(mktemp)
trap 'rm -f "$fresh"' EXIT
# Compute capability 6.0 is the first with system-scope atomics, which work across GPUs.
"$tools/bin/nvcc" -ptx -arch=compute_60 -std=c++17 -allow-unsupported-compiler \
  -Werror all-warnings -I include -o "$fresh" kernels/transfer.cu

# Python has a copy, since a link would dangle in its source distribution.
for ptx in native/kernels/transfer.ptx packages/python/src/memlane/_transfers/transfer.ptx; do
  if [ "${1:-}" != --check ]; then
    cat "$fresh" >"../$ptx"
  elif ! cmp -s "$fresh" "../$ptx"; then
    echo "$ptx does not match its source. Run scripts/generate-ptx.sh." >&2
    exit 1
  fi
done
