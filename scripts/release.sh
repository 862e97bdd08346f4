#!/usr/bin/env bash
# `npm run release`: makes the release of the last commit in release/, and publishes nothing. That is
# a tarball for each npm package, with the addon prebuilt for x64 Linux, and the Python wheel.
#
#   [NODE_MAJORS='20 22 24 26'] scripts/release.sh [FOLDER]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
out=$(realpath -m "${1:-$root/release}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

[ "$(uname -sm)" = 'Linux x86_64' ] || {
  echo "The release is built on x64 Linux, and this is $(uname -sm)." >&2
  exit 1
}
git -C "$root" diff --quiet HEAD || echo 'Changes that are not committed are left out.' >&2

mkdir "$scratch/source" "$scratch/made"
git -C "$root" archive HEAD | tar -x -C "$scratch/source"
cd "$scratch/source"
npm ci --include=dev --ignore-scripts --prefer-offline --no-audit --no-fund --loglevel=error

pack() { npm pack --ignore-scripts=false --loglevel=warn --pack-destination "$scratch/made" "$@"; }
# Packing compiles the TypeScript, so these go first: a type error then fails before the slow part.
pack --workspace=packages/{topology,transport,protocol,cli}

for major in ${NODE_MAJORS:-20 22 24 26}; do
  echo "Building the addon for Node $major."
  scripts/prebuild.sh "$major"
done
pack --workspace=native

# From a git URL, `memlane` has to bundle its layers. From a registry it depends on them, so that an
# application shares one copy with the libraries that are built on a layer.
npm pkg delete bundleDependencies devDependencies packageManager scripts workspaces
pack

"$(scripts/python-tools.sh)/python" -m pip wheel --quiet --no-index --no-build-isolation --no-deps \
  --wheel-dir "$scratch/made" ./packages/python

mkdir -p "$out"
rm -f "$out"/memlane-*.{tgz,whl}
install -m 644 "$scratch"/made/* "$out"
echo "The release is in $out."
