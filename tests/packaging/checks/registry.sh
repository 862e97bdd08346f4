# `memlane`, and each layer alone, from a registry: with each package manager and each Node, with
# scripts off and no compiler. Yarn 4 uses Plug'n'Play, which refuses an undeclared dependency.
needs_registry
fails as_user sh -c 'command -v g++ || command -v c++ || command -v make || command -v python3'

installs_and_runs() {
  local manager=$1 package=$2 node=(node) command=(node_modules/.bin/memlane)
  if [ "$manager" = yarn4 ]; then node=(yarn4 node) command=(yarn4 run memlane); fi
  enter_new_project
  succeeds as_user "$manager" add "$package"
  case $package in
  memlane)
    write_consumer memlane protocol
    write_consumer memlane/transport transport
    write_consumer memlane/topology topology
    ;;
  @memlane/cli) ;;
  *) write_consumer "$package" "${package#@memlane/}" ;;
  esac
  for program in $(compgen -G '*.mjs'); do succeeds as_user "${node[@]}" "$program"; done
  case $package in memlane | @memlane/cli) demo_passes as_user "${command[@]}" demo ;; esac
}

for major in $NODE_MAJORS; do
  use_node "$major"
  succeeds as_user node --version
  printed "^v$major\."
  for manager in npm pnpm yarn1 yarn4; do
    for package in memlane @memlane/{native,topology,transport,protocol,cli}; do
      installs_and_runs $manager "$package"
    done
    passed "Node $major, $manager: memlane and each layer"
  done
done
use_node "${NODE_MAJORS%% *}"

enter_project_with --ignore-scripts=false --foreground-scripts memlane
printed 'node-gyp-build'
succeeds as_user node_modules/.bin/memlane info
passed 'with scripts on, nothing is compiled'
