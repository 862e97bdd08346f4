// On a GPU, sends and releases follow streams.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { blockStream, enqueueFill, rawStream } from '../cuda/support/foreign.js';
import { counts } from '../guarantees/support/holds.js';
import { PythonPeer } from '../python/support/python-peer.js';
import { needsModules } from '../python/support/python.js';
import { launchCount } from '../stand-ins/cuda/control.js';
import { pattern, readBytes, sharedKinds } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { needsRealGpu, onStandIn, withoutGpu } from '../support/driver.js';
import { eventually, expectBytes, expectRejection, isPending } from '../support/expectations.js';

const size = 1 << 16;
const filled = (value) => Buffer.alloc(size, value);
const expectFree = (channel, freeBytes) =>
  eventually(() => expect(channel.stats()).to.include({ freeBytes }));

async function expectHeld(channel) {
  await sleep(60);
  expect(channel.stats().freeBytes).to.equal(0);
}

describe('a channel in GPU memory', () => {
  for (const kind of ['vmm', 'legacy']) {
    it(`delivers and replies after a stream's work, in order and with no kernel: ${kind}`, async () => {
      const [context, stream] = [testContext(), rawStream()];
      const channel = context.createChannel(size, sharedKinds[kind]);
      const inbox = await context.openChannel(channel.share(), { replyBytes: size });
      const launches = onStandIn && launchCount();

      const slot = await channel.reserve(size);
      let unblock = blockStream(stream);
      enqueueFill(stream, slot.region, 9);
      const [request, later] = [channel.request(slot, { stream }), channel.send(null)];
      slot.release();
      const receiving = inbox.receive();
      expect([await isPending(receiving), await isPending(later)]).to.deep.equal([true, true]);
      unblock();
      const message = await receiving;
      expectBytes(await readBytes(context, message.region), filled(9));

      const out = await inbox.reserve(size);
      unblock = blockStream(stream);
      enqueueFill(stream, out.region, 5);
      const replying = message.reply(out, { stream });
      message.release({ stream });
      await expectHeld(channel);
      expect(await isPending(request)).to.equal(true);
      unblock();
      await replying;
      const reply = await request;
      expect(reply.region.memory.type).to.equal('cuda');
      expectBytes(await readBytes(context, reply.region), filled(5));
      await expectFree(channel, size);
      expect(onStandIn && launchCount()).to.equal(launches);
    });
  }

  it("keeps a slot for a stream's work even after its inbox has been released", async () => {
    const [context, stream] = [testContext(), rawStream()];
    const channel = context.createChannel(size);
    const inbox = await context.openChannel(channel.share());
    const slot = await channel.reserve(size);
    await channel.send(slot);
    slot.release();
    const message = await inbox.receive();
    const unblock = blockStream(stream);
    message.release({ stream });
    inbox.release();
    await expectHeld(channel);
    unblock();
    await expectFree(channel, size);
  });

  /** Python has taken a message that fills the pool, and has `queue_fill` to write 7s to it. */
  async function inPython(options) {
    const [context, python] = [testContext(), new PythonPeer()];
    const channel = context.createChannel(size, options);
    const slot = await channel.reserve(size);
    await context.copy(pattern(size), slot.region);
    const request = channel.request(slot);
    request.catch(() => {});
    slot.release();
    const source = `
      from raw_cuda import *
      use_gpu()
      gate, stream = Gate(), get("cuStreamCreate", 1)
      inbox = memlane.open_channel(key, reply_bytes=size, reply_type="cuda")
      message = inbox.receive()

      address = message.view().address

      def queue_fill(address, stream):
          gate.block(stream)
          cuda("cuMemsetD8Async", c_uint64(address), 7, c_size_t(size), c_void_p(stream))

      message.view().read()`;
    expectBytes(await python.run(source, { key: channel.share(), size }), pattern(size));
    return { context, python, channel, request };
  }

  for (const [name, use] of Object.entries({
    'the stream that it names': 'queue_fill(address, stream); message.release(stream=stream)',
    'the default stream': 'queue_fill(address, 1); del message',
    'a tensor that outlives the message': `
      tensor = message.view().__dlpack__(stream=stream)
      message.release(stream=stream)
      queue_fill(address, stream)
      del tensor`,
  })) {
    it(`is released by Python after the work of ${name}`, async () => {
      const { context, python, channel } = await inPython();
      await python.run(use);
      await expectHeld(channel);
      await python.run('gate.open()');
      expectBytes(await readBytes(context, (await channel.reserve(size)).region), filled(7));
    });
  }

  it("gets Python's reply after its stream's work, and lets it pin a host pool", async () => {
    const { context, python, request } = await inPython({ type: 'host' });
    const source = `
      import threading
      from memlane._cuda.pointers import describe_pointer
      out = inbox.reserve(size)
      queue_fill(out.view().address, stream)
      threading.Thread(target=lambda: message.reply(out, stream=stream)).start()
      is_known = lambda: bool(describe_pointer(address).context)`;
    await python.run(source);
    expect(await isPending(request, 60)).to.equal(true);
    await python.run('gate.open()');
    expectBytes(await readBytes(context, (await request).region), filled(7));
    expect(await python.run('is_known(), inbox.pin(), is_known()')).to.deep.equal([
      false,
      true,
      true,
    ]);
  });

  it('tells a receiver why an owner without a GPU cannot take its replies there', async () => {
    const [context, python] = [testContext(), new PythonPeer()];
    const hidden = new PythonPeer({ env: withoutGpu });
    const theirs = await hidden.run('memlane.create_channel(64).share().key');
    const opening = context.openChannel(theirs, { replyBytes: 64, replyType: 'cuda' });
    await expectRejection(opening, 'UNREACHABLE', 'could not add this receiver');
    expect(counts(context.stats())).to.include({ allocations: 0, mappings: 0 });

    const key = testContext({ transports: ['shm'] })
      .createChannel(64)
      .share();
    const source = 'memlane.open_channel(key, reply_bytes=64, reply_type="cuda")';
    await expectRejection(
      python.run(source, { key }),
      'UNREACHABLE',
      'could not add this receiver',
    );
  });

  it('reuses a slot only after the stores that its killed receiver had queued', async function () {
    needsRealGpu(this);
    needsModules(this, 'torch');
    const context = testContext();
    const bytes = 64 << 20;
    const channel = context.createChannel(bytes);
    for (let round = 0; round < 4; round++) {
      const [python, slot] = [new PythonPeer(), await channel.reserve(bytes)];
      await channel.send(slot);
      slot.release();
      const source = `
        import torch
        message = memlane.open_channel(key).receive()
        tensor = torch.from_dlpack(message.view())
        tensor.add_(1)
        torch.cuda.synchronize()
        for _ in range(500):
            torch.cuda._sleep(10_000_000)
            tensor.add_(1)
        torch.cuda.current_stream().query()`;
      expect(await python.run(source, { key: channel.share() }), 'whether it is idle').to.equal(
        false,
      );
      void python.kill();
      const reused = await channel.reserve(bytes);
      await context.copy(pattern(bytes, round), reused.region);
      await sleep(300);
      expectBytes(await readBytes(context, reused.region), pattern(bytes, round));
      reused.release();
    }
  });
});
