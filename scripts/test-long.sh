#!/usr/bin/env bash
# `npm run test:long`: the full sizes, and the full passes of which .ci/run runs a part. It needs
# what .ci/run needs.
#
#   npm run test:long [-- step...]
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/steps.sh

at_full_size() { TEST_FULL=1 scripts/mocha.sh --reporter dot "$@"; }

# The longest test files are steps of their own, so that they can run beside the rest.
step_kill() { at_full_size tests/guarantees/kill.test.js; }
step_channel_kill() { at_full_size tests/channels/deaths.test.js; }
step_soak() { at_full_size tests/guarantees/soak.test.js; }
step_suite() { at_full_size --ignore 'tests/guarantees/{kill,soak}.*' --ignore 'tests/channels/deaths.*'; }
step_address() { scripts/sanitize.sh address; }
step_thread() { scripts/sanitize.sh thread; }
step_node24() { scripts/other-node.sh; }
step_packaging() { tests/packaging/run.sh; }
step_old_ucx() { TEST_FULL=1 on_oldest_ucx 'tests/network/*.test.js'; }

run_steps tools build
use_tools >/dev/null
# The longest go first, so that both cores stay busy to the end.
[ $# -gt 0 ] || set -- packaging address kill thread suite node24 channel_kill soak compatibility old_ucx unprivileged
run_steps "$@"
finish 0
