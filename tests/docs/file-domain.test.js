import { execFile } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync, truncateSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { conformanceTests } from 'memlane/transport/conformance';
import { FileDomain } from '../../examples/file-domain/file-domain.mjs';
import { afterTest, owned, testContext } from '../support/cleanup.js';
import { withoutGpu } from '../support/driver.js';
import { eventually, expectRejection } from '../support/expectations.js';
import { checkScripts } from './support/check-scripts.js';
import { root } from './support/markdown.js';

const example = 'examples/file-domain';

function newFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'memlane-files-'));
  afterTest(() => rmSync(folder, { recursive: true }));
  return folder;
}

function setUp() {
  const folder = newFolder();
  return { folder, context: testContext({ domains: [owned(new FileDomain(folder))] }) };
}

describe('the example of a memory domain', () => {
  for (const [type, env] of Object.entries({ cuda: {}, host: withoutGpu })) {
    it(`spills ${type} memory to a file that another process reads`, async () => {
      const TMPDIR = newFolder();
      const output = await promisify(execFile)(process.execPath, [`${example}/spill.mjs`], {
        cwd: root,
        env: { ...process.env, ...env, TMPDIR },
      });
      expect(output).to.deep.equal({
        stdout: `spilled 2 blocks from ${type} memory to file memory\nanother process restored: three, one\n`,
        stderr: '',
      });
      expect(readdirSync(TMPDIR)).to.deep.equal([]);
    });
  }

  it('copies between files, notifies, and keeps a file until its importer has left', async () => {
    const { folder, context } = setUp();
    const [first, second] = [context.allocate(5), context.allocate(8)];
    const notify = context.allocate(8, { type: 'host' }).counter(0);
    const opened = await context.open(second.share());
    await context.copy(Buffer.from('hello'), first);
    await context.copy(first, second.region(2, 5), { notify });
    expect(await notify.read()).to.equal(1n);

    for (const memory of [first, second]) memory.release();
    await Promise.all([first.released, second.released]);
    const left = readdirSync(folder).map((name) => readFileSync(join(folder, name), 'latin1'));
    expect(left).to.deep.equal(['\0\0hello\0']);
    opened.release();
    await eventually(() => expect(readdirSync(folder)).to.deep.equal([]));
  });

  it('fails a copy from a file that was cut short', async () => {
    const { folder, context } = setUp();
    const memory = context.allocate(8);
    truncateSync(join(folder, readdirSync(folder)[0]), 4);
    await expectRejection(context.copy(memory, Buffer.alloc(8)), 'DRIVER', 'cut short');
  });

  describe('passes the conformance suite', () => {
    const folder = mkdtempSync(join(tmpdir(), 'memlane-files-'));
    process.once('exit', () => rmSync(folder, { recursive: true }));
    for (const { name, run } of conformanceTests({ open: () => new FileDomain(folder) }))
      it(name, run);
  });

  it('passes strict TypeScript', function () {
    this.timeout(300_000);
    const blocks = ['file-domain.mjs', 'spill.mjs'].map((name) => {
      const path = `${example}/${name}`;
      return { path, line: 0, language: 'js', code: readFileSync(join(root, path), 'utf8') };
    });
    expect(checkScripts(blocks)).to.deep.equal([]);
  });
});
