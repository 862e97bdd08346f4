// SIGKILL at random moments, while Python puts blocks into Node's memory by every route.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { hostHolds } from '../guarantees/support/holds.js';
import { draw, range, seed, sized } from '../guarantees/support/sizes.js';
import { pattern, readBytes, sharedKinds } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { onStandIn } from '../support/driver.js';
import { eventually, expectBytes, expectRejection } from '../support/expectations.js';
import { Peer } from '../support/peer.js';
import { PythonPeer } from './support/python-peer.js';

const rounds = sized({ quick: 2, full: 30, realGpu: 4 });
// A block in so many pieces is staged on its way to the host.
const [pieces, pieceBytes, blockCount, slotCount] = [256, 4096, 3, 4];
const blockBytes = pieces * pieceBytes;
const firstSlot = 4096;
const poolBytes = firstSlot + slotCount * blockBytes;
const data = pattern(blockCount * blockBytes);

const blockOf = (index) =>
  Buffer.concat(
    range(pieces).map((piece) => {
      const start = (piece * blockCount + index) * pieceBytes;
      return data.subarray(start, start + pieceBytes);
    }),
  );

/** Put `n` moves block `n % blockCount` to slot `n % slotCount` of a pool, and then notifies. */
const sender = `
  from itertools import count

  def blocks_in(place):
      memory = memlane.allocate(len(data), type=place)
      memory.write(data)
      shape = (${pieces}, ${blockCount}, ${pieceBytes})
      return memlane.create_local_mem_list(memlane.blocks(memory.view("uint8", shape), axis=1))

  def put_until_the_owner_is_gone(keys):
      pools = [memlane.open(key) for key in keys]
      slots = [pool.view("uint8", (${slotCount}, ${blockBytes}), offset=${firstSlot}) for pool in pools]
      remotes = [memlane.create_remote_mem_list(memlane.blocks(each)) for each in slots]
      for n in count():
          was_gone = all(pool.owner_gone for pool in pools)
          pairing = {"local_indices": [n % ${blockCount}], "remote_indices": [n % ${slotCount}]}
          transfers = [
              memlane.put(sources[n % 2], remote, notify=pool.counter(0), **pairing)
              for pool, remote in zip(pools, remotes)
          ]
          for transfer in transfers:
              transfer.wait()
          if was_gone:
              counts = [pool.counter(0).read() for pool in pools]
              return n, counts, [each.read()[n % ${slotCount} * ${blockBytes} :][: ${blockBytes}] for each in slots]

  sources = [blocks_in("cuda"), blocks_in("host")]`;

const sendTo = (python, keys) => python.run('put_until_the_owner_is_gone(keys)', { keys });

/** A few puts, and then up to 20 ms more. */
async function untilRandomMoment(name, waitForPuts) {
  const [puts, milliseconds] = draw(name);
  await waitForPuts(BigInt(1 + (puts % 6)));
  await sleep(milliseconds % 20);
}

describe(`SIGKILL during Python's transfers (seed ${seed})`, function () {
  this.timeout(this.timeout() + 5000 * rounds);

  it(`of ${rounds} senders: what was notified has arrived, and the owner is told`, async () => {
    const context = testContext();
    for (const round of range(rounds)) {
      const python = new PythonPeer();
      const pools = Object.values(sharedKinds).map((kind) => context.allocate(poolBytes, kind));
      const keys = pools.map((pool) => pool.share());
      await python.run(sender, { data });
      const sending = sendTo(python, keys).catch(({ message }) => message);
      await untilRandomMoment(`sender ${round}`, (puts) =>
        Promise.race([sending, Promise.all(pools.map((pool) => pool.counter(0).wait(puts)))]),
      );
      await python.kill();
      expect(await sending).to.include('ended with SIGKILL');

      await eventually(() => expect(context.stats().importers).to.equal(0));
      for (const pool of pools) {
        const last = Number(await pool.counter(0).read()) - 1;
        const slot = pool.region(firstSlot + (last % slotCount) * blockBytes, blockBytes);
        expectBytes(await readBytes(context, slot), blockOf(last % blockCount), `round ${round}`);
        pool.release();
      }
      await Promise.all(pools.map(({ released }) => released));
    }
  });

  // Legacy memory must not be touched after its owner has died.
  it(`of ${rounds} owners: the sender's transfers go on, and it frees the memory`, async () => {
    const python = new PythonPeer();
    await python.run(sender, { data });
    const holds = async () => [
      hostHolds(python.process.pid),
      onStandIn && (await python.run('import stand_in\nstand_in.live_counts()["mappings"]')),
    ];
    const before = await holds();
    for (const round of range(rounds)) {
      const owner = new Peer();
      const keys = await owner.run(
        (scope, kinds, bytes) => {
          scope.pools = kinds.map((kind) => scope.context.allocate(bytes, kind));
          return scope.pools.map((pool) => pool.share());
        },
        [sharedKinds.host, sharedKinds.vmm],
        poolBytes,
      );
      const sending = sendTo(python, keys);
      await untilRandomMoment(`owner ${round}`, (puts) =>
        Promise.race([sending, owner.run(({ pools }, n) => pools[1].counter(0).wait(n), puts)]),
      );
      await owner.kill();

      const [last, counts, slots] = await sending;
      expect(counts).to.deep.equal([last + 1, last + 1]);
      for (const slot of slots) expectBytes(slot, blockOf(last % blockCount), `round ${round}`);
      await expectRejection(sendTo(python, keys), 'STALE_KEY');
    }
    await eventually(async () => expect(await holds()).to.deep.equal(before));
  });
});
