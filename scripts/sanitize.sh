#!/usr/bin/env bash
# Builds the addon and the stand-in drivers with sanitizers, in a copy of a built checkout, and runs
# tests on them. A report from any process fails the run, even from a child that a test killed.
#
#   scripts/sanitize.sh [address | thread] [--quick] [mocha arguments]
#
# address is AddressSanitizer with UBSan, on the whole suite. thread is ThreadSanitizer, on the
# tests that exercise the addon's threads. With neither, both run. --quick runs fewer tests.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/scratch.sh

case "${1:-}" in
address)
  # V8 is built without RTTI, so its objects would fail the check of vptrs.
  sanitizers='address,undefined -fno-sanitize=vptr -fno-sanitize-recover=undefined'
  runtime=libasan.so
  # Only C++ is instrumented. These tests reach each part of it with bad arguments, malformed
  # messages, failing driver calls, and releases during transfers or at exit. The rest mostly start
  # programs and compilers, or repeat the same native calls from other TypeScript.
  quick_suite=(
    '{native,packages/transport}/test/**/*.test.js'
    packages/protocol/test/{bad-input,channel,copy,counter,mem-list,notify,put-get,release,tensor-routes,tensor-set}.test.js
    'tests/{domains,fuzz,sharing}/*.test.js'
    tests/guarantees/{buffers,collector,driver-failures,exhaustion,exit}.test.js
    tests/guarantees/{failed-releases,in-flight,key-service,workers}.test.js
    tests/cuda/{allocation,enqueue-wait,fabric,ipc-handles,launch,modules,streams,strided,wrap,wrap-sharing}.test.js
    tests/network/{domain,gpu-copies,guards,many-keys,ports,tensor-sets,transfers}.test.js
    tests/tensor-sets/loading.test.js
    tests/ze/level-zero.test.js
  )
  ;;
thread)
  sanitizers=thread
  runtime=libtsan.so
  # A race needs two threads of one process. These tests run the key, link, watcher and copy threads
  # against the main thread, against workers and against teardown. The kill and soak tests repeat
  # those paths in many more processes, and each starts slowly under ThreadSanitizer.
  quick_suite=(
    'native/test/**/*.test.js'
    tests/guarantees/{exit,in-flight,key-service,workers}.test.js
    tests/network/{gpu-copies,lifetime,many-keys,tensor-sets,transfers}.test.js
    tests/cuda/{strided,wrap-sharing}.test.js
    tests/fuzz/key-service.test.js
    packages/protocol/test/{channel,tensor-set}.test.js
    packages/cli/test/share-tensors.test.js
    tests/ze/level-zero.test.js
  )
  suite=("${quick_suite[@]}" tests/guarantees/{kill,soak}.test.js)
  # Of the Level Zero tests, counters, lifetime and transfers are those that use several threads.
  quick_suite+=(--invert --grep 'suite/(domains|failures|ipc-handles|memory|sharing)')
  ;;
*)
  scripts/sanitize.sh address "$@"
  exec scripts/sanitize.sh thread "$@"
  ;;
esac
kind=$1
shift

if [ "${1:-}" = --quick ]; then
  shift
  suite=("${quick_suite[@]}")
fi

runtime=$("${CXX:-g++}" -print-file-name=$runtime)
[ -f "$runtime" ] || {
  echo "${CXX:-g++} has no $runtime. Install GCC's sanitizer libraries, or set CXX." >&2
  exit 1
}

enter_scratch_copy "$kind"
(
  export CXXFLAGS="-O1 -g1 -fno-omit-frame-pointer -fsanitize=$sanitizers"
  # Node exports uninstrumented copies of C++ templates, shared_ptr's reference counting among them.
  # If the addon called those, ThreadSanitizer would miss their synchronization and report races.
  export LDFLAGS="-fsanitize=$sanitizers -Wl,-Bsymbolic-functions"
  build_addon
  build_stand_ins
)
echo "Built with -fsanitize=$kind in $SECONDS s."

reports=$scratch/reports
rm -rf "$reports"
mkdir -m 1777 "$reports"
# With GCC 12, a library's thread-local block that malloc happens to place 16 bytes into a page is
# taken to have a header, and the runtime aborts on the size that it reads there.
common="log_path=$reports/report:allocator_may_return_null=1:intercept_tls_get_addr=0"
mocha_env=(
  "TEST_SANITIZER=$kind"
  "TEST_PRELOAD=$runtime"
  # LeakSanitizer cannot see the pointers in V8's heap. The tests count live resources instead.
  "ASAN_OPTIONS=$common:detect_leaks=0:quarantine_size_mb=32:handle_segv=0"
  "UBSAN_OPTIONS=$common:print_stacktrace=1"
  # Node is not instrumented: TSan would see its libc calls, but not the atomics that order them.
  "TSAN_OPTIONS=$common:atexit_sleep_ms=0:ignore_interceptors_accesses=1"
)

status=0
# With GCC, UBSan writes to stderr whatever log_path says.
run_mocha --timeout 240000 "$@" 2>&1 | tee output.log || status=$?
if grep -rs -A60 -E 'runtime error:|(ERROR|WARNING|FATAL): [A-Za-z]+Sanitizer' -h output.log "$reports" >found.log; then
  head -400 found.log >&2
  echo "The $kind sanitizer reported the above." >&2
  exit 1
fi
exit $status
