import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pythonPath } from '../../python/support/python.js';
import { root } from './markdown.js';
import { complaintsOf, fileWith } from './tools.js';

/** The names that a `python` block may use without defining them. */
const prelude = ['key', 'x', 'handle', 'offset', 'MyModel'];

const project = join(root, 'packages/python/pyproject.toml');
const filesOf = (blocks) => blocks.map((block) => fileWith(block, 'py'));

export const pythonTool = (module) => [pythonPath(), '-m', module];

export function compilePython(blocks) {
  return filesOf(blocks).flatMap((file) => complaintsOf([...pythonTool('py_compile'), file]));
}

/** With the package's own rules. Import order is left out, since a block starts with blank lines. */
export function lintPython(blocks) {
  const builtins = `builtins = ${JSON.stringify(prelude)}`;
  const flags = ['--no-cache', '--config', project, '--config', builtins, '--ignore', 'I'];
  return complaintsOf([...pythonTool('ruff'), 'check', ...flags, ...filesOf(blocks)]);
}

/** Most of mypy's time goes to the standard library and the package, so its runs share a cache. */
const mypyCache = mkdtempSync(join(tmpdir(), 'memlane-mypy-'));
process.once('exit', () => rmSync(mypyCache, { recursive: true }));

/** Against the package's types. Undefined names are for ruff, which knows the prelude. */
export function typeCheckPython(blocks) {
  const flags = [
    `--cache-dir=${mypyCache}`,
    '--no-site-packages',
    '--ignore-missing-imports',
    '--check-untyped-defs',
    '--disable-error-code=name-defined',
  ];
  return complaintsOf([...pythonTool('mypy'), ...flags, ...filesOf(blocks)], {
    MYPYPATH: join(root, 'packages/python/src'),
  });
}
