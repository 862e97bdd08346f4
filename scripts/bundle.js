// Joins the modules that tsc has written to a package's dist/modules into a few files in dist/.
// Node spends about a millisecond on each module that it loads, and the packages have over 200.
// Once bundled, a module's `import.meta.url` is that of a file in dist/ itself.
//
//   node scripts/bundle.js [PACKAGE...]
import { fileURLToPath } from 'node:url';
import { rollup } from 'rollup';

/** The modules of each package that are imported or started from outside it. */
const entries = {
  topology: ['index'],
  transport: ['index', 'internal', 'conformance/index', 'testing'],
  protocol: ['index', 'testing'],
  cli: ['index', 'demo/sender-main', 'perf/peer-main', 'testing'],
};

async function bundle(name) {
  const dist = fileURLToPath(new URL(`../packages/${name}/dist`, import.meta.url));
  const build = await rollup({
    input: Object.fromEntries(entries[name].map((entry) => [entry, `${dist}/modules/${entry}.js`])),
    external: /^[^./]/,
    treeshake: false,
    onwarn({ code, message }) {
      // tsc's helpers for `using` read `this` at the top level.
      if (code !== 'THIS_IS_UNDEFINED') throw new Error(`${name}: ${message}`);
    },
  });
  await build.write({
    dir: dist,
    // What several entries use goes to chunk.js, chunk2.js and so on.
    chunkFileNames: 'chunk.js',
    hoistTransitiveImports: false,
    minifyInternalExports: false,
  });
}

const names = process.argv.slice(2);
for (const name of names.length > 0 ? names : Object.keys(entries)) await bundle(name);
