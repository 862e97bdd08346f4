// Finds and loads the addon, or says why it cannot. Importing this file loads nothing.
import { createRequire } from 'node:module';
import { dirname } from 'node:path';
import type { Addon } from './addon.js';

interface NodeGypBuild {
  /** The addon that was compiled in `folder`, or else the prebuilt one for this Node. */
  resolve(folder: string): string;
}

/** The folder of this package. Throws if a bundler has moved the code away from it. */
export function packageFolder(): string {
  let cause: unknown;
  try {
    const require = createRequire(import.meta.url);
    const manifest = require.resolve('../package.json');
    if ((require(manifest) as { name?: string }).name === '@memlane/native')
      return dirname(manifest);
  } catch (error) {
    // A bundle may have no package.json above it, and one in CommonJS has no import.meta.url.
    cause = error;
  }
  throw new Error(
    'memlane cannot be bundled, because it loads an addon and kernels from its own folder. ' +
      'Keep it external. With esbuild: --external:memlane "--external:@memlane/*"',
    { cause },
  );
}

/** Bun and Deno report a version of Node, so they would otherwise be offered its addon. */
function checkRuntime(): void {
  const runtime = ['Bun', 'Deno'].find((name) => name.toLowerCase() in process.versions);
  if (runtime === undefined) return;
  throw new Error(
    `memlane does not run on ${runtime}: its addon uses Node's V8 C++ API, and not Node-API. ` +
      'Run this program with Node.',
  );
}

let addon: Addon | undefined;

/** Loads the addon on the first call. */
export function loadAddon(): Addon {
  if (addon) return addon;
  checkRuntime();
  const folder = packageFolder();
  const require = createRequire(import.meta.url);
  const nodeGypBuild = require('node-gyp-build') as NodeGypBuild;
  let path: string | undefined;
  try {
    path = nodeGypBuild.resolve(folder);
    return (addon = require(path) as Addon);
  } catch (cause) {
    const host = `Node ${process.versions.node} on ${process.platform}-${process.arch}`;
    const why =
      path === undefined
        ? `has not been built, as happens when install scripts are blocked, and this copy has no prebuilt one for ${host}`
        : `does not load in ${host}, as happens when it was built for another Node or C library (${(cause as Error).message})`;
    throw new Error(
      `memlane's addon ${why}. With a C++ compiler, make and Python installed, ` +
        `run: cd "${folder}/" && npm run install`,
      { cause },
    );
  }
}
