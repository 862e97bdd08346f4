# The ways to load the packages: import, require, TypeScript and a bundler.
enter_project_with memlane @memlane/{native,topology,transport,protocol,cli}

for layer in native topology transport protocol; do consumer_source @memlane/$layer $layer >$layer.mts; done
for layer in topology transport; do consumer_source memlane/$layer $layer >memlane-$layer.mts; done
consumer_source memlane protocol >memlane.mts
cp "$here/consumers/commonjs.cts" .

# A file for each entry point names every export, so that one which has lost its declaration fails.
for entry in memlane{,/topology,/transport{,/conformance}} \
  @memlane/{native,topology,transport{,/conformance},protocol,cli}; do
  as_user node --input-type=module -e "console.log(\`export { \${Object.keys(await import('$entry'))} } from '$entry';\`)" |
    tee "exports-${entry//\//-}.cts" >"exports-${entry//\//-}.mts"
done

compiles --module node16 ./*.mts ./*.cts
for program in native.mjs topology.mjs transport.mjs protocol.mjs memlane*.mjs ./*.cjs; do
  succeeds as_user node "$program"
done
passed 'import and require, from TypeScript under node16'

compiles --module preserve --moduleResolution bundler --noEmit ./*.mts ./*.cts
passed 'TypeScript under bundler'

echo "import { createContext } from 'memlane'; console.log(createContext().allocate(12345).byteLength);" >app.mjs
bundle() { succeeds "$tools/.bin/esbuild" --bundle --platform=node "$@"; }
for output in esm:app.bundle.mjs esm:dist/app.mjs cjs:app.bundle.cjs cjs:dist/app.cjs; do
  flags=(app.mjs "--format=${output%:*}" "--outfile=${output#*:}")
  bundle "${flags[@]}"
  fails as_user node "${output#*:}"
  printed '^Error: memlane cannot be bundled.* With esbuild: '
  eval "bundle \"\${flags[@]}\" $(sed -n 's/^Error: .* With esbuild: //p' "$log")"
  succeeds as_user node "${output#*:}"
  printed '^12345$'
done
passed 'a bundle is told to keep memlane external, and then runs'

# This is what an unsupported platform has with scripts off.
rm -r node_modules/@memlane/native/prebuilds
echo "import { Topology } from 'memlane/topology'; console.log(new Topology().findByBusId('1B:00.0').busId);" >app.mjs
for format in esm:mjs cjs:cjs; do bundle app.mjs "--format=${format%:*}" "--outfile=dist/topology.${format#*:}"; done
for program in app.mjs dist/topology.{mjs,cjs}; do
  succeeds as_user node "$program"
  printed '^0000:1b:00.0$'
done
passed 'topology needs no addon, bundled or not'
