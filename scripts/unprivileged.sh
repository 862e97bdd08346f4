#!/usr/bin/env bash
# Runs the sharing, channel, tensor set, network and Python tests of a built checkout as a user with
# no privileges: as nobody if this is root, or else as this user.
#
#   scripts/unprivileged.sh [mocha arguments]
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/scratch.sh

suite=('tests/{python,sharing}/**/*.test.js' tests/guarantees/{containers,key-service}.test.js tests/channels/delivery.test.js
  tests/tensor-sets/{names,sharing}.test.js
  tests/network/{descriptors,guards,host-process,listen,many-keys,ports,relay,transfers}.test.js)
python=$(scripts/python-tools.sh)

if [ $EUID = 0 ]; then
  as_nobody=(setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps=-all --bounding-set=-all --no-new-privs)
  node=$(node -p process.execPath)

  # The checkout, the tool cache and Node may all be in folders that only root can enter.
  enter_scratch_copy unprivileged
  reuse_builds native/build/Release/memlane.node tests/stand-ins/{cuda,ze}/build
  mkdir -p .home/bin
  cp -aT "$python/.." .home/python
  python=$scratch/.home/python/bin
  if "${as_nobody[@]}" test -x "$node"; then ln -sf "$node" .home/bin; else cp "$node" .home/bin; fi
  ucx=$(scripts/toolchain.sh ucx=1.22)
  cp -aT "$ucx/lib" .home/ucx
  chmod -R a+rX .
  chown 65534:65534 .home

  mocha_env=(
    "${as_nobody[@]}" env --ignore-environment "HOME=$scratch/.home" "PATH=$scratch/.home/bin:/usr/bin:/bin"
    "CI=${CI:-}" TEST_DRIVER=stand-in "MEMLANE_UCX_LIBRARY=$scratch/.home/ucx/libucp.so.0"
  )
fi
mocha_env+=("TEST_PYTHON=$python/python")
run_mocha --require tests/support/unprivileged.js "$@"
