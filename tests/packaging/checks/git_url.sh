# npm builds a git URL's copy with its install scripts, and `memlane` then bundles its layers.
enter_new_project
succeeds npm install "git+file://$clone"
demo_passes npx --no memlane demo
consumer_source memlane protocol >protocol.mts
for layer in transport topology; do consumer_source memlane/$layer $layer >$layer.mts; done
cp "$here/consumers/commonjs.cts" .
compiles --module nodenext ./*.mts commonjs.cts
for program in ./*.mjs commonjs.cjs; do succeeds node "$program"; done
cp "$clone"/examples/file-domain/*.mjs .
succeeds node spill.mjs
passed 'npm install from a git URL'

enter_new_project
succeeds npm install --ignore-scripts "git+file://$clone"
for entry in memlane{,/topology,/transport{,/conformance}}; do
  fails node --input-type=module -e "import { anything } from '$entry'"
  printed '^Error.*not-built-because-install-scripts-did-not-run'
done
fails node -e "require('memlane')"
printed '^Error.*not-built-because-install-scripts-did-not-run'
fails npx --no memlane info
printed '^memlane: .* install scripts did not run'
passed 'a git URL with scripts off gets the cause'
