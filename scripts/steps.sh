# Sourced by .ci/run and scripts/test-long.sh: the tools, the steps that both have, and the runner.
# A step is a function named step_NAME.

# Every step that can build in the checkout uses this, since a change of flags rebuilds all the C++.
# The sanitizer builds do not: with them GCC gives false warnings.
with_werror() { CPPFLAGS=-Werror "$@"; }

# Installs the tools that tests use, and sets the variables by which they find them. With these,
# only the tests that need a GPU skip.
use_tools() {
  local compilers python ucx loaders
  compilers=$(scripts/cuda-compilers.sh)
  python=$(scripts/python-tools.sh)
  ucx=$(scripts/toolchain.sh ucx=1.22)
  loaders=$(scripts/level-zero.sh loaders)
  if [ $EUID != 0 ]; then
    echo 'Not root: the tests that change user or make network namespaces will skip.'
  elif ! command -v ip >/dev/null; then
    apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get install -qy iproute2
  fi
  export PATH=$compilers/bin:$PATH
  export LD_LIBRARY_PATH=$compilers/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  export TEST_PYTHON=$python/python MEMLANE_UCX_LIBRARY=$ucx/lib/libucp.so.0 TEST_ZE_LOADERS=$loaders
  # A test that would skip for want of a tool fails instead.
  export CI=true
}

on_oldest_ucx() {
  local ucx
  ucx=$(scripts/toolchain.sh ucx=1.16)
  MEMLANE_UCX_LIBRARY=$ucx/lib/libucp.so.0 scripts/mocha.sh --reporter dot "$@"
}

step_build() { with_werror scripts/turbo.sh build build:stand-in; }
step_tools() { use_tools; }
step_compatibility() { npm run test:compatibility; }
step_unprivileged() { scripts/unprivileged.sh; }

# Tests measure the free memory of a real GPU, so there only one step runs at a time.
cores=$(nproc)
if scripts/on-real-gpu.sh; then cores=1; fi

logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
touch "$logs/times"

# Runs one step, then prints its output in one piece and records its result.
run_step() {
  local started=$SECONDS result=passed
  echo "== $1 starts at $started s"
  # In a condition, bash would ignore `set -e` inside the step. In the background it does not.
  "step_$1" >"$logs/$1.log" 2>&1 &
  wait $! || result=FAILED
  {
    flock 9
    printf '\n== %s\n' "$1"
    cat "$logs/$1.log"
    printf '== %-14s %s in %4d s\n' "$1" $result $((SECONDS - started)) | tee -a "$logs/times"
  } 9>"$logs/lock"
}

# Runs the steps in order, one on each core at a time, and ends the script if any fails. Steps that
# call turbo rewrite dist/, so they must not be listed with steps that read it.
run_steps() {
  local name
  for name; do
    declare -F "step_$name" >/dev/null || {
      echo "There is no step $name. The steps are:" $(compgen -A function step_ | cut -c6-) >&2
      exit 2
    }
  done
  for name; do
    while (($(jobs -pr | wc -l) >= cores)); do wait -n || true; done
    run_step "$name" &
  done
  wait
  for name; do grep -q "^== $name  *passed" "$logs/times" || finish 1; done
}

# Repeats the end of each failed step's output, prints every step's time, and exits with the given
# status.
finish() {
  local name verdict='All checks passed'
  [ "$1" = 0 ] || verdict='A check failed'
  for name in $(awk '$3 == "FAILED" { print $2 }' "$logs/times"); do
    printf '\n== The end of %s\n' "$name"
    tail -n 80 "$logs/$name.log"
  done
  printf '\n%s\n%s in %d s.\n' "$(cat "$logs/times")" "$verdict" $SECONDS
  exit "$1"
}
