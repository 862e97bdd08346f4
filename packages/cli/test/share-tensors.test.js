import { randomUUID } from 'node:crypto';
import { expect } from 'chai';
import { readBytes } from '../../../tests/support/bytes.js';
import { testContext } from '../../../tests/support/cleanup.js';
import { eventually, expectBytes, expectRejection } from '../../../tests/support/expectations.js';
import { stored, write, writeShards } from '../../../tests/tensor-sets/support/safetensors.js';
import { expectFailure, Run, temporaryFolder } from './support/command.js';

describe('memlane share --tensors', () => {
  it('publishes a read-only set, swaps it on SIGHUP, and keeps it if a reload fails', async () => {
    const [folder, name, context] = [temporaryFolder(), randomUUID(), testContext()];
    const [first, second] = [stored('first', 'F16', [9, 7]), stored('second', 'I8', [5])];
    writeShards(folder, { one: [first] });
    const run = new Run(['share', '--tensors', folder, '--name', name]);
    const keys = context.watch(name);
    const { value: oldKey } = await keys.next();
    const old = await context.openTensors(oldKey);
    expect(old.memories[0]).to.include({ type: 'cuda', access: 'read' });
    await expectFailure(['share', '--tensors', 'absent', '--name', name], 1, 'has published');

    write(folder, 'one', 'version https://git-lfs.github.com/spec/v1\n');
    run.process.kill('SIGHUP');
    await run.printed('stderr', /reload failed.*one" is a Git LFS pointer/);
    expect(await context.lookup(name)).to.equal(oldKey);
    (await context.openTensors(oldKey)).release();

    writeShards(folder, { one: [first], two: [second] });
    run.process.kill('SIGHUP');
    const { value: newKey } = await keys.next();
    expectBytes(
      await readBytes(context, (await context.openTensors(newKey)).get('second')),
      second.bytes,
    );
    await eventually(() => expect(old.ownerGone.aborted).to.equal(true));
    expectBytes(await readBytes(context, old.get('first')), first.bytes);
    await expectRejection(context.openTensors(oldKey), 'STALE_KEY');

    const { status, stdout, stderr } = await run.stop('SIGTERM');
    expect({ status, stdout }).to.deep.equal({ status: 0, stdout: `${oldKey}\n${newKey}\n` });
    expect(stderr).to.include(': 1 tensor, ').and.include(': 2 tensors, ').and.not.include(newKey);
    await expectRejection(context.lookup(name, { timeout: 0 }), 'TIMED_OUT');
  });

  it('names what is wrong with its arguments', () =>
    Promise.all([
      expectFailure(['share', '--tensors', 'absent'], 1, '"absent" cannot be read: no such file'),
      expectFailure(['share', '--tensors', 'a', 'b'], 2, 'not both'),
      expectFailure(['share', 'a', '--name', 'b'], 2, '--name needs --tensors'),
      expectFailure(['share', '--tensors'], 2, '--tensors needs a value'),
    ]));
});
