import { closeSync, openSync, readFileSync } from 'node:fs';
import { expect } from 'chai';
import { afterTest } from '../../../tests/support/cleanup.js';
import { withoutGpu } from '../../../tests/support/driver.js';
import { expectFailure, output, Run, temporaryFile } from './support/command.js';

describe('memlane', () => {
  const names = ['info', 'ps', 'demo', 'share', 'perf'];

  it("--version prints the package's version", async () => {
    const { version } = JSON.parse(readFileSync(new URL('../package.json', import.meta.url)));
    expect(await output(['--version'])).to.equal(`${version}\n`);
  });

  for (const args of [[], ['--help'], ['help']]) {
    it(`lists its commands when given [${args}]`, async () => {
      const rows = [...(await output(args)).matchAll(/^ {2}(\w+) +[A-Z]/gm)];
      expect(rows.map(([, name]) => name)).to.deep.equal(names);
    });
  }

  for (const name of names) {
    it(`prints the help for ${name} without running it`, async () => {
      const usage = await output([name, 'anything', '--help']);
      expect(usage).to.match(new RegExp(`^Usage: memlane ${name} `));
      expect(await output(['help', name])).to.equal(usage);
    });
  }

  const mistakes = [
    [['dmeo'], 'unknown command "dmeo"; did you mean demo?'],
    [['launch'], 'the choices are info, ps, demo, share, perf'],
    [['constructor'], 'unknown command "constructor"'],
    [['--verison'], 'unknown flag "--verison"; did you mean --version?'],
    [['info', '--jsno'], 'unknown flag "--jsno"; did you mean --json?'],
    [['info', '-json'], 'unknown flag "-json"; did you mean --json?'],
    [['info', '--toString'], 'the choices are --json, --help'],
    [['info', '--json=yes'], '--json takes no value'],
    [['info', 'json'], 'unexpected argument "json"'],
    [['demo', 'a', 'b\nc'], 'unexpected argument "b\\nc"'],
    [['share', 'a', '--type'], '--type needs a value'],
    [['share', 'a', '--type', '--device', '0'], '--type needs a value'],
  ];
  for (const [args, message] of mistakes) {
    it(`refuses ${JSON.stringify(args)} with status 2`, () => expectFailure(args, 2, message));
  }

  it('treats the argument after -- as a file name', () =>
    expectFailure(['demo', '--', '--help'], 1, 'cannot read "--help"'));

  it('reports a bad setting', () =>
    expectFailure(['info'], 1, 'MEMLANE_OPEN_TIMEOUT', { env: { MEMLANE_OPEN_TIMEOUT: 'soon' } }));

  for (const command of ['--help', 'info', 'demo']) {
    it(`${command} exits quietly when the reader closes stdout`, async () => {
      const args = command === 'demo' ? [command, temporaryFile('bytes')] : [command];
      const run = new Run(args, { env: withoutGpu });
      run.process.stdout.destroy();
      expect(await run.ended).to.include({ status: 0, stderr: '' });
    });
  }

  it('keeps its exit status when stderr is closed', async () => {
    const run = new Run(['dmeo']);
    run.process.stderr.destroy();
    expect(await run.ended).to.include({ status: 2 });
  });

  it('fails when stdout cannot be written', () => {
    const stdout = openSync(temporaryFile(''), 'r');
    afterTest(() => closeSync(stdout));
    return expectFailure(['info'], 1, 'cannot write to stdout: bad file descriptor', { stdout });
  });
});
