# Each command's output goes to $log, and is shown only if an assertion fails.
log=$scratch/log

fail() {
  cat "$log" >&2
  echo "FAILED: $*" >&2
  exit 1
}
succeeds() { "$@" >"$log" 2>&1 || fail "$*"; }
fails() { if "$@" >"$log" 2>&1; then fail "$* should have failed"; fi; }
printed() { grep -qE -- "$1" "$log" || fail "nothing above matches /$1/"; }
did_not_print() { if grep -qiE -- "$1" "$log"; then fail "something above matches /$1/"; fi; }
passed() { echo "  ok at $SECONDS s: $*"; }

demo_passes() {
  succeeds "$@"
  printed 'compared 134,217,728 bytes: all match'
}

# Waits until the background process $1 has written a line that matches $3 to the file $2.
await_line() {
  local deadline=$((SECONDS + 120))
  until grep -qsE "$3" "$2"; do
    if ! kill -0 "$1" 2>/dev/null || ((SECONDS > deadline)); then
      cp "$2" "$log"
      fail "process $1 did not print /$3/"
    fi
    sleep 0.1
  done
}
