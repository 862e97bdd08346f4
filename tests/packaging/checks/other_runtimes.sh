# Bun and Deno cannot load the addon, and are told so.
enter_project_with memlane
runtimes=$("$root/scripts/toolchain.sh" bun deno)/bin
echo "import { createContext } from 'memlane'; createContext();" >app.mjs

fails as_user DO_NOT_TRACK=1 "$runtimes/bun" --no-install app.mjs
printed '^error: memlane does not run on Bun: .* Run this program with Node'
fails as_user DENO_NO_UPDATE_CHECK=1 NO_COLOR=1 "$runtimes/deno" run --cached-only --allow-all app.mjs
printed 'Error: memlane does not run on Deno: .* Run this program with Node'
fails as_user DO_NOT_TRACK=1 "$runtimes/bun" --no-install node_modules/memlane/bin/memlane.js info
printed '^memlane: .*does not run on Bun'
passed 'Bun and Deno get the cause'
