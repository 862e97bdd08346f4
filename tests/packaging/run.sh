#!/usr/bin/env bash
# Installs the last commit in each way that users do, outside the checkout, and uses the result.
# It builds the addon several times, so `npm test` leaves it out. TypeScript comes from the checkout.
#
#   [NODE_MAJORS='20 22 24 26'] [RELEASE=FOLDER] tests/packaging/run.sh [CHECK...]
#
# A check is a file in checks/. NODE_MAJORS chooses the Nodes that the release is built for and
# installed with. Checks that need only one Node use the first. RELEASE names a release that is
# already made.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
scratch=$(mktemp -d)
servers=()
stop_last_server() {
  kill -- "${servers[-1]}" || true
  unset 'servers[-1]'
}
trap 'while ((${#servers[@]})); do stop_last_server; done; rm -rf "$scratch"' EXIT
export NODE_MAJORS=${NODE_MAJORS:-20 22 24 26}
export npm_config_audit=false npm_config_fund=false npm_config_prefer_offline=true

source "$here/support/assertions.sh"
source "$here/support/registry.sh"
source "$here/support/projects.sh"

# Every install compiles the same sources, so ccache lets all but the first reuse the objects.
ccache=$("$root/scripts/toolchain.sh" ccache)
mkdir "$scratch/bin"
ln -s "$ccache/bin/ccache" "$scratch/bin/g++"
export PATH=$scratch/bin:$PATH CCACHE_DIR=$scratch/ccache

clone=$scratch/clone
git init -q -b main "$clone"
git -C "$clone" pull -q "$root" HEAD

[ $# -gt 0 ] || set -- release registry modules other_runtimes examples from_source git_url fresh_clone
for check; do source "$here/checks/$check.sh"; done
