# The release, the registry that serves it, and a user who can reach nothing else.
release=$(realpath -m "${RELEASE:-$scratch/release}")
tools=$scratch/tools/node_modules
home=$scratch/home

needs_release() {
  [ ! -d "$tools" ] || return 0
  cp -r "$clone/tests/packaging/tools" "$scratch"
  succeeds npm ci --prefix "$scratch/tools" --include=dev --ignore-scripts
  [ -z "${RELEASE:-}" ] || return 0
  succeeds npm run --prefix "$clone" release -- "$release"
  passed "npm run release, for Node $NODE_MAJORS"
}

needs_registry() {
  [ ! -d "$home" ] || return 0
  needs_release
  # The registry has no upstream, so it gets the release's dependencies from the checkout. Yarn 4
  # adds node-gyp to any package whose scripts mention it.
  npm query --prefix "$root" '.workspace *:not(.workspace), #node-gyp, #node-gyp *' >"$scratch/dependencies.json"
  node "$scratch/tools/serve-registry.js" "$scratch/storage" "$scratch/dependencies.json" \
    >"$scratch/registry.log" 2>&1 &
  servers+=($!)
  await_line $! "$scratch/registry.log" '^http://127\.0\.0\.1:'
  registry=$(grep '^http://' "$scratch/registry.log")

  make_user
  for tarball in "$release"/*.tgz; do succeeds as_user npm publish --registry "$registry" "$tarball"; done
  passed 'publishing to a registry on loopback'
}

# A home folder whose package managers use that registry with scripts off, and a PATH with no
# compiler, make or Python. pnpm's launchers need the few programs that it has.
make_user() {
  mkdir -p "$home/bin"
  for program in sh sed dirname uname npm; do ln -s "$(type -P $program)" "$home/bin"; done
  ln -s "$tools/pnpm/bin/pnpm.cjs" "$home/bin/pnpm"
  ln -s "$tools/yarn/bin/yarn.js" "$home/bin/yarn1"
  ln -s "$tools/@yarnpkg/cli-dist/bin/yarn.js" "$home/bin/yarn4"
  use_node "${NODE_MAJORS%% *}"

  printf '%s\n' "registry=$registry" "${registry#http:}:_authToken=anonymous" ignore-scripts=true \
    audit=false fund=false update-notifier=false >"$home/.npmrc"
  printf '%s\n' "registry \"$registry\"" 'ignore-scripts true' 'disable-self-update-check true' >"$home/.yarnrc"
  printf '%s\n' "npmRegistryServer: '$registry'" 'unsafeHttpWhitelist: [127.0.0.1]' 'enableScripts: false' \
    'enableTelemetry: false' 'npmMinimalAgeGate: 0' >"$home/.yarnrc.yml"
}

use_node() { ln -sf "$("$root/scripts/toolchain.sh" "nodejs=$1")/bin/node" "$home/bin"; }

# LD_LIBRARY_PATH is how a real GPU's driver may be found.
user=(env -i "HOME=$home" "PATH=$home/bin" "LD_LIBRARY_PATH=${LD_LIBRARY_PATH:-}")
as_user() { "${user[@]}" "$@"; }
