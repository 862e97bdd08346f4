// The Level Zero loaders that tests run on: those in the folders of TEST_ZE_LOADERS, else the
// system's, else none. A process cannot change its loader, so only child processes load one.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { sized } from '../../guarantees/support/sizes.js';
import '../../support/driver.js';
import { driverPath } from '../../stand-ins/ze/control.js';

const fileName = 'libze_loader.so.1';

function systemFolders() {
  if (!existsSync('/sbin/ldconfig')) return [];
  const paths = execFileSync('/sbin/ldconfig', ['-p'], { encoding: 'utf8' }).split(/\s+/);
  return paths
    .filter((path) => path.endsWith(`/${fileName}`))
    .slice(0, 1)
    .map(dirname);
}

export const systemHasLoader = systemFolders().length > 0;

function describeLoader(folder) {
  const path = realpathSync(join(folder, fileName));
  return {
    name: basename(path),
    /** Whether it has `zeMemPutIpcHandle` and the file descriptor functions. */
    isRecent: readFileSync(path).includes('zeMemPutIpcHandle'),
    /**
     * The environment that gives a child this loader, and the stand-in with this kind of handle.
     */
    env: (handles) => ({
      LD_LIBRARY_PATH: [folder, process.env.LD_LIBRARY_PATH].filter(Boolean).join(':'),
      ZE_ENABLE_ALT_DRIVERS: driverPath,
      ZE_ENABLE_VALIDATION_LAYER: '1',
      ZE_ENABLE_PARAMETER_VALIDATION: '1',
      ZE_STAND_IN_HANDLES: handles,
    }),
  };
}

const named = process.env.TEST_ZE_LOADERS;
const loaders = (named ? named.split(':') : systemFolders()).map(describeLoader);

/** The loaders that run every test: in `npm test`, only the last, which is the newest. */
export const mainLoaders = sized({ quick: loaders.slice(-1), full: loaders });

/** Declares tests for each loader, or else one that says why they are skipped. */
export function forEachLoader(title, declare, chosen = loaders) {
  if (loaders.length === 0) {
    const cure = 'set TEST_ZE_LOADERS=$(scripts/level-zero.sh loaders)';
    describe(title, () => it(`(skipped: needs ${fileName}; ${cure})`));
  }
  for (const loader of chosen) {
    describe(`${title}, with ${loader.name}`, function () {
      declare.call(this, loader);
    });
  }
}

/** The same, for tests that hardly depend on the loader's version. */
export const forMainLoaders = (title, declare) => forEachLoader(title, declare, mainLoaders);

/** The most capable IPC handles that Intel's driver has with the loader. */
export const usualHandles = ({ isRecent }) => (isRecent ? 'intel' : 'classic');
