// Names between processes, in either language.
import { randomUUID } from 'node:crypto';
import { chmodSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { nameAddress } from '../../packages/transport/dist/testing.js';
import { PythonPeer } from '../python/support/python-peer.js';
import { scratchFolder } from '../python/support/scratch.js';
import { testContext } from '../support/cleanup.js';
import { withoutGpu } from '../support/driver.js';
import { expectRejection, expectThrow, isPending } from '../support/expectations.js';
import { ends, pairs } from './support/ends.js';

const nobody = 65534;
const newName = () => `models/Llama 3 é😀 ${randomUUID()}`;

function someKeys() {
  const context = testContext();
  const memory = context.allocate(8, { type: 'host' });
  const channel = context.createChannel(64, { type: 'host' });
  return [memory.share(), context.createTensorSet({}).share(), channel.share()];
}

const places = {
  'with abstract sockets': () => ({ env: withoutGpu }),
  'in a socket folder': () => ({ env: { ...withoutGpu, MEMLANE_SOCKET_DIR: scratchFolder() } }),
};

for (const [place, optionsOf] of Object.entries(places)) {
  describe(`a name ${place}`, () => {
    for (const [title, First, Second] of pairs.filter(([, from, to]) => from !== to)) {
      it(`is found, replaced, and free at once after a kill: ${title}`, async () => {
        const [name, keys, options] = [newName(), someKeys(), optionsOf()];
        const [publisher, rival, reader] = [First, Second, Second].map((End) => new End(options));
        await expectRejection(reader.lookup(name, 0), 'TIMED_OUT', 'Nothing published');
        const first = reader.nextKey(name);
        expect(await isPending(first)).to.equal(true);
        await publisher.publish(name, ` "${keys[0]}"\r\n`);
        expect(await first).to.equal(keys[0]);
        expect(await reader.lookup(name, 0)).to.equal(keys[0]);
        await expectRejection(rival.publish(name, keys[1]), 'NAME_TAKEN', 'Llama 3');

        const second = reader.nextKey(name);
        await publisher.publish(name, keys[0]);
        expect(await isPending(second), 'after the same key again').to.equal(true);
        await publisher.publish(name, keys[1]);
        expect(await second).to.equal(keys[1]);

        const third = reader.nextKey(name);
        await publisher.stop();
        await expectRejection(rival.lookup(name, 0), 'TIMED_OUT', 'did not answer');
        await expectRejection(rival.publish(name, keys[2]), 'NAME_TAKEN');
        await publisher.kill();
        await rival.publish(name, keys[2]);
        expect(await third).to.equal(keys[2]);

        await rival.unpublish();
        await expectRejection(reader.lookup(name, 20), 'TIMED_OUT', 'Nothing published');
        await reader.publish(name, keys[0]);
        expect(await reader.finish(), 'a name keeps no process running').to.deep.equal([0, null]);
        const folder = options.env.MEMLANE_SOCKET_DIR;
        if (folder)
          expect(readdirSync(folder).filter((f) => f.startsWith('mln'))).to.deep.equal([]);
      });
    }

    it("goes to exactly one of those who race for a killed publisher's", async () => {
      const [name, [key], options] = [newName(), someKeys(), optionsOf()];
      let racers = [ends.Node, ends.Python, ends.Node, ends.Python].map((End) => new End(options));
      await Promise.all(racers.map((racer) => racer.publish(newName(), key)));
      while (racers.length > 1) {
        const outcomes = await Promise.allSettled(racers.map((racer) => racer.publish(name, key)));
        const codes = outcomes.map(({ reason }) => reason?.code ?? 'won');
        expect(codes.toSorted()).to.deep.equal([...racers.slice(1).map(() => 'NAME_TAKEN'), 'won']);
        await racers[codes.indexOf('won')].kill();
        racers = racers.toSpliced(codes.indexOf('won'), 1);
      }
    });

    for (const [language, End] of Object.entries(ends)) {
      it(`is neither read by another user, nor believed from one: ${language}`, async function () {
        if (process.getuid() !== 0) {
          this.test.title += ' (skipped: needs root)';
          this.skip();
        }
        const [name, squatted, [key, theirs], options] = [
          newName(),
          newName(),
          someKeys(),
          optionsOf(),
        ];
        const folder = options.env.MEMLANE_SOCKET_DIR ?? null;
        if (folder) chmodSync(folder, 0o1777);
        const [own, stranger, raw] = [new End(options), new End(options), new ends.Python()];
        await Promise.all([
          stranger.becomeUser(nobody),
          raw.becomeUser(nobody),
          own.publish(name, key),
        ]);
        await expectRejection(stranger.lookup(name, 0), 'TIMED_OUT');
        await stranger.publish(name, theirs);
        expect([await own.lookup(name), await stranger.lookup(name)]).to.deep.equal([key, theirs]);

        // It asks at the first user's socket, and listens at another name of that user's.
        const source = `
          import socket
          asking, listening = (socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in "ab")
          listening.bind(squatted)
          listening.listen()
          asking.connect(address)
          asking.send(b"MLKS\\1\\0\\1\\0" + secret)
          asking.recv(4096)`;
        const variables = {
          ...nameAddress(name, folder),
          squatted: nameAddress(squatted, folder).address,
        };
        expect((await raw.run(source, variables)).toString('latin1')).to.equal('MLKS\x01\0\x05\0');
        await expectRejection(own.lookup(squatted), 'ACCESS_DENIED', "Another user's");
        await expectRejection(own.publish(squatted, key), 'NAME_TAKEN');
      });
    }
  });
}

describe('a name', () => {
  for (const [language, End] of Object.entries(ends)) {
    it(`is refused with its cause, as is a bad key: ${language}`, async () => {
      const [end, [key]] = [new End({ env: withoutGpu }), someKeys()];
      for (const [name, code, cause] of [
        ['', 'INVALID_PARAM', 'is empty'],
        [7, 'INVALID_PARAM', 'name must be'],
        ['a\ud800', 'INVALID_PARAM', 'surrogate'],
        ['é'.repeat(513), 'LIMIT', '1026'],
        [key, 'INVALID_PARAM', 'is a key'],
      ]) {
        const errors = [
          await expectRejection(end.publish(name, key), code, cause),
          await expectRejection(end.lookup(name), code, cause),
        ];
        for (const { message } of errors) expect(message).to.not.include(key);
      }
      await expectRejection(end.publish(newName(), key.slice(0, -1)), 'INVALID_KEY');
    });

    it(`comes back when it is published after its file was removed: ${language}`, async () => {
      const [socketDir, name, keys] = [scratchFolder(), newName(), someKeys()];
      const end = new End({ env: { ...withoutGpu, MEMLANE_SOCKET_DIR: socketDir } });
      await end.publish(name, keys[0]);
      for (const file of readdirSync(socketDir)) rmSync(join(socketDir, file));
      await end.publish(name, keys[1]);
      expect(await testContext({ socketDir }).lookup(name, { timeout: 0 })).to.equal(keys[1]);

      // If another has taken it meanwhile, it stays theirs.
      await end.stop();
      for (const file of readdirSync(socketDir)) rmSync(join(socketDir, file));
      const rival = testContext({ socketDir });
      rival.publish(name, keys[2]);
      end.process.kill('SIGCONT');
      await expectRejection(end.publish(name, keys[0]), 'NAME_TAKEN');
      await end.finish();
      expect(await rival.lookup(name, { timeout: 0 })).to.equal(keys[2]);
    });
  }

  it('is answered while its publisher is busy, and outlasts the release of an earlier key', async () => {
    const [name, keys, context, peer] = [newName(), someKeys(), testContext(), new ends.Node()];
    const earlier = context.publish(name, keys[0]);
    const later = context.publish(name, keys[1]);
    earlier.release();
    expect(await context.lookup(later.name)).to.equal(keys[1]);
    expectThrow(() => testContext().publish(name, keys[0]), 'NAME_TAKEN');
    expect(context.stats().importers).to.equal(0);
    context.release();

    await peer.publish(name, keys[2]);
    peer.run(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)).catch(() => {});
    for (let i = 0; i < 20; i++) expect(await testContext().lookup(name)).to.equal(keys[2]);
  });

  it('is awaited until a signal aborts, or the context is released', async () => {
    const [context, controller] = [testContext(), new AbortController()];
    const { signal } = controller;
    const waits = (options) => [
      context.lookup(newName(), options),
      context.watch(newName(), options).next(),
    ];
    const [aborted, released] = [waits({ signal }), waits()];
    controller.abort('enough');
    for (const wait of aborted) expect(await wait.catch((reason) => reason)).to.equal('enough');
    context.release();
    for (const wait of released) await expectRejection(wait, 'RELEASED');
  });

  it("is awaited under asyncio, and is not held by a Python publisher's forked child", async () => {
    const [name, keys, python] = [newName(), someKeys(), new PythonPeer({ env: withoutGpu })];
    const source = `
      import asyncio, os, warnings

      async def main():
          found = asyncio.ensure_future(memlane.lookup_async(name))
          await asyncio.sleep(0.01)
          memlane.publish(name, keys[0])
          seen = [await found]
          async for key in memlane.watch_async(name):
              seen.append(key)
              if len(seen) == 3:
                  return seen
              asyncio.get_running_loop().call_later(0.01, memlane.publish, name, keys[1])

      seen = asyncio.run(main())
      warnings.simplefilter("ignore")
      read, write = os.pipe()
      if not os.fork():
          os.write(write, b".")
          os.read(os.open(gate, os.O_RDONLY), 1)
          os._exit(0)
      os.read(read, 1)
      seen`;
    const keeper = new PythonPeer();
    const gate = await keeper.run('import os; f"/proc/{os.getpid()}/fd/{os.pipe()[0]}"');
    expect(await python.run(source, { name, keys, gate })).to.deep.equal([
      keys[0],
      keys[0],
      keys[1],
    ]);
    await python.kill();
    expect(testContext().publish(name, keys[2]).name).to.equal(name);
  });
});
