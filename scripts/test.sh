#!/usr/bin/env bash
# `npm test`: builds, then runs every test task through turbo and prints the totals. With
# arguments, it builds and hands them to one mocha, since turbo would add them to every task's hash.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ $# -gt 0 ]; then
  scripts/turbo.sh build build:stand-in
  exec scripts/mocha.sh "$@"
fi

# Each task has a stand-in GPU of its own. A real GPU is shared, and tests measure its free memory,
# so there the tasks run one at a time. Its state is in no hash, so no pass is replayed.
if scripts/on-real-gpu.sh; then
  export TURBO_CONCURRENCY=1 TURBO_CACHE=local:w
else
  # Tests spend much of their time waiting for other processes.
  export TURBO_CONCURRENCY=${TURBO_CONCURRENCY:-150%}
fi

log=$(mktemp)
trap 'rm -f "$log"' EXIT
status=0
scripts/turbo.sh test test:{cuda,ze,guarantees,network,other} \
  --continue=dependencies-successful --log-order=grouped --log-prefix=none | tee "$log" || status=$?

# The failures are repeated at the end, where a reader of a long log looks first.
awk '{ gsub(/\033\[[0-9;]*m/, "") }
  /^  [0-9]+ (passing|pending|failing)/ { n[$2] += $1; in_failures = $2 == "failing" }
  /^(cache (hit|miss|bypass)|> |npm error| Tasks:)/ { in_failures = 0 }
  in_failures && NF { print }
  END { printf "In all: %d passing, %d pending, %d failing\n", n["passing"], n["pending"], n["failing"] }' "$log"
exit $status
