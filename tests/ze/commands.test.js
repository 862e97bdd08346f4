import { expect } from 'chai';
import { Run, run, temporaryFile } from '../../packages/cli/test/support/command.js';
import { holdingOf, pidsOf, ps, uniqueLabel } from '../diagnostics/support/ps.js';
import { withoutGpu } from '../support/driver.js';
import { Peer } from '../support/peer.js';
import { forMainLoaders, usualHandles } from './support/loaders.js';

forMainLoaders('the command on a machine with only Level Zero GPUs', (loader) => {
  const env = { ...withoutGpu, ...loader.env(usualHandles(loader)) };

  for (const type of ['ze-device', 'ze-host']) {
    it(`shares a file as ${type} memory`, async () => {
      const sharing = new Run(['share', temporaryFile('bytes'), '--type', type], { env });
      const [, key] = await sharing.printed('stdout', /^(.*)\n/);
      const opened = await new Peer({ env }).run(async ({ context }, key) => {
        const memory = await context.open(key);
        const bytes = Buffer.alloc(memory.byteLength);
        await context.copy(memory, bytes);
        return { type: memory.type, text: bytes.toString() };
      }, key);
      expect(opened).to.deep.equal({ type, text: 'bytes' });
    });
  }

  it('lists who holds memory, whether or not it is shared', async () => {
    const [owner, importer, label] = [new Peer({ env }), new Peer({ env }), uniqueLabel()];
    const [key, busId] = await owner.run((scope, label) => {
      scope.all = ['ze-device', 'ze-host'].map((type) =>
        scope.context.allocate(100, { type, label }),
      );
      return [scope.all[0].share(), scope.all[0].device.busId];
    }, label);
    await importer.run(
      async (scope, key) => void (scope.kept = await scope.context.open(key)),
      key,
    );
    const { pid } = owner.process;
    expect(
      (await ps(label)).map((each) => [
        each.type,
        each.device,
        each.byteLength,
        ...holdingOf(each),
      ]),
    ).to.have.deep.members([
      ['ze-device', busId, 100, pid, 'holding', pidsOf(owner, importer)],
      ['ze-host', null, 100, pid, 'holding', [pid]],
    ]);
  });

  it("skips the network's scenarios for GPU memory", async () => {
    const args = ['perf', '--quick', '--json', '--only', 'gpu/network/to/4KiB'];
    const { status, stdout, stderr } = await run(args, { env });
    expect(status, stderr).to.equal(0);
    expect(JSON.parse(stdout).results[0].skipped).to.match(/does not cross a network|needs UCX/);
  });
});
