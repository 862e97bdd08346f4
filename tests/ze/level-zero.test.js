// Runs each file of suite/ in a mocha of its own, since a process cannot change its loader.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { expect } from 'chai';
import { sized } from '../guarantees/support/sizes.js';
import { afterTest } from '../support/cleanup.js';
import { forEachLoader, mainLoaders, usualHandles } from './support/loaders.js';

const pathTo = (file) => fileURLToPath(new URL(file, import.meta.url));

async function expectToPass(test, file, env) {
  const mocha = pathTo('../../node_modules/mocha/bin/mocha.js');
  const hooks = ['../support/hooks.js', 'support/hooks.js'].map(pathTo);
  const args = [
    ...['--expose-gc', mocha, '--no-config', '--forbid-pending', '--fail-zero'],
    ...['--timeout', test.timeout(), ...hooks.flatMap((path) => ['--require', path])],
    pathTo(`suite/${file}`),
  ];
  test.timeout(4 * test.timeout());
  const child = spawn(process.execPath, args, { env: { ...process.env, ...env } });
  afterTest(() => child.kill('SIGKILL'));
  const [report, errors, ending] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, 'exit'),
  ]);
  expect({ ending, errors }, report).to.deep.equal({ ending: [0, null], errors: '' });
}

// Loaders differ in which functions they have for IPC handles, and these files test those.
const ipcFiles = ['sharing.js', 'ipc-handles.js'];

// An old loader has only classic handles, so `npm test` leaves those to it.
const otherHandles = sized({ quick: ['opaque'], full: ['classic', 'opaque'] });

forEachLoader('Level Zero', (loader) => {
  const passes = (file, handles) =>
    it(`passes suite/${file} with ${handles} IPC handles`, function () {
      return expectToPass(this, file, loader.env(handles));
    });

  const files = mainLoaders.includes(loader) ? readdirSync(pathTo('suite')) : ipcFiles;
  for (const file of files) passes(file, usualHandles(loader));
  if (!loader.isRecent) return;
  for (const handles of otherHandles) for (const file of ipcFiles) passes(file, handles);
});
