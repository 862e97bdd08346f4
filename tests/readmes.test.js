// Runs what the READMEs and the guides show. A line of a `js` block that ends in `// prints: TEXT`
// must print that. A `python` block that starts with `# NAME.py` is saved beside its page's programs.
import { execFile } from 'node:child_process';
import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { parsePage, root } from './docs/support/markdown.js';
import { sized } from './guarantees/support/sizes.js';
import { needsModules, pythonEnv, pythonPath } from './python/support/python.js';
import { afterTest } from './support/cleanup.js';
import { withoutGpu } from './support/driver.js';

const read = (path) => readFileSync(join(root, path), 'utf8');

const folders = [
  '.',
  'native',
  ...readdirSync(join(root, 'packages')).map((name) => `packages/${name}`),
];
const pages = [
  ...folders.map((folder) => join(folder, 'README.md')),
  'docs/cli.md',
  'docs/domains.md',
  ...readdirSync(join(root, 'docs/guides')).map((name) => `docs/guides/${name}`),
];

const blocksOf = (page, wanted) =>
  parsePage(page).blocks.filter(({ language }) => language === wanted);

const pythonFilesOf = (page) =>
  blocksOf(page, 'python')
    .map(({ code }) => /^# (\w+\.py)\n.*/s.exec(code))
    .filter(Boolean);

/** The lines of `sh` blocks that run memlane, except `share`, which does not end by itself. */
const commands = new Set(
  pages
    .flatMap((page) => blocksOf(page, 'sh'))
    .flatMap(({ code }) => code.split('\n'))
    .map((line) =>
      line
        .replace(/\s+#.*/, '')
        .replace('npx memlane', 'memlane')
        .trim(),
    )
    .filter((line) => /^(\w+=\S* )*memlane (?!share )/.test(line))
    // A full run takes minutes.
    .map((line) => (line.includes('--quick') ? line : line.replace('memlane perf', '$& --quick'))),
);

// The stand-in is slow at them, and the command's own tests already run each on it.
const runsCommandsOnGpu = sized({ quick: false, full: true, realGpu: true });

/** An empty project in which the checkout is installed. */
function newProject() {
  const project = mkdtempSync(join(tmpdir(), 'memlane-readme-'));
  afterTest(() => rmSync(project, { recursive: true }));
  mkdirSync(join(project, 'node_modules/.bin'), { recursive: true });
  symlinkSync(root, join(project, 'node_modules/memlane'));
  symlinkSync(join(root, 'node_modules/@memlane'), join(project, 'node_modules/@memlane'));
  symlinkSync(join(root, 'bin/memlane.js'), join(project, 'node_modules/.bin/memlane'));
  symlinkSync(process.execPath, join(project, 'node_modules/.bin/node'));
  return project;
}

/** Rejects unless the status is 0. */
function shell(project, command, env) {
  const PATH = [join(project, 'node_modules/.bin'), dirname(pythonPath()), process.env.PATH].join(
    ':',
  );
  const running = promisify(execFile)('bash', ['-o', 'pipefail', '-c', command], {
    cwd: project,
    env: pythonEnv({ ...env, PATH }),
  });
  afterTest(() => running.child.kill('SIGKILL'));
  return running;
}

describe('the READMEs', function () {
  this.timeout(300_000);

  it('give each workspace an example, and show the command', () => {
    for (const folder of JSON.parse(read('package.json')).workspaces) {
      const language = folder === 'packages/python' ? 'python' : 'js';
      expect(blocksOf(`${folder}/README.md`, language), folder).to.have.lengthOf.above(0);
    }
    expect([...commands]).to.include.members(['memlane info', 'memlane demo']);
  });

  for (const [where, env] of Object.entries({ 'on a GPU': {}, 'with no GPU': withoutGpu })) {
    describe(where, () => {
      for (const { code, path, place } of pages.flatMap((page) => blocksOf(page, 'js'))) {
        it(`runs ${place}`, async function () {
          const project = newProject();
          for (const [script, name] of pythonFilesOf(path)) {
            needsModules(this, ...(script.match(/\b(numpy|safetensors)\b/g) ?? []));
            writeFileSync(join(project, name), script);
          }
          writeFileSync(join(project, 'example.mjs'), code);
          const { stdout, stderr } = await shell(project, 'node example.mjs', env);
          expect(stderr).to.equal('');
          const promised = [...code.matchAll(/\/\/ prints: (.*)/g)].map(([, line]) => line);
          expect(stdout.split('\n')).to.include.members(promised);
        });
      }

      if (env !== withoutGpu && !runsCommandsOnGpu) return;
      for (const command of commands) {
        it(`runs ${command}`, async () => {
          const { stderr } = await shell(newProject(), command, env);
          expect(stderr).to.not.match(/^memlane: /m);
        });
      }
    });
  }
});
