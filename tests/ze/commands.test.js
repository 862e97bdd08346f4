import { expect } from 'chai';
import { Run, run, temporaryFile } from '../../packages/cli/test/support/command.js';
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

  it("skips the network's scenarios for GPU memory", async () => {
    const args = ['perf', '--quick', '--json', '--only', 'gpu/network/to/4KiB'];
    const { status, stdout, stderr } = await run(args, { env });
    expect(status, stderr).to.equal(0);
    expect(JSON.parse(stdout).results[0].skipped).to.match(/does not cross a network|needs UCX/);
  });
});
