// CUDA release calls that fail in Python and leave the resource held.
import { expect } from 'chai';
import { pattern, sharedKinds } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { needsStandIn } from '../support/driver.js';
import { eventually, expectBytes } from '../support/expectations.js';
import { PythonPeer } from './support/python-peer.js';

const helpers = `
import collections, os
from raw_cuda import driver
from stand_in import live_counts, report

def holds():
    """Driver resources, shared host memory (fds and mappings), and sockets."""
    files = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
    with open("/proc/self/maps") as maps:
        host = sum("memfd:memlane" in name for name in [*files, *maps])
    sockets = sum("socket:" in name for name in files)
    return collections.Counter(live_counts(), host=host, sockets=sockets)

def leaked():
    now = holds()
    now.subtract(baseline)
    return {name: count for name, count in now.items() if count}

def fail_release(name, times):
    """A negative count fails every call. 999 is CUDA_ERROR_UNKNOWN."""
    assert driver.standInFailRelease(name.encode(), times, 999)

def create_and_release(key):
    with memlane.open(key) if key else memlane.allocate(4096, type="cuda") as memory:
        return memory.address`;

const { vmm, legacy } = sharedKinds;

// The driver refuses to free an address range that is still mapped.
const unmap = {
  name: 'cuMemUnmap',
  leaks: { mappings: 1, reservations: 1 },
  rejected: { cuMemAddressFree: 3 },
  keepsAddress: true,
};
const addressFree = { name: 'cuMemAddressFree', leaks: { reservations: 1 }, keepsAddress: true };
const handleRelease = { name: 'cuMemRelease', leaks: { vmmHandles: 1 } };
const close = { name: 'cuIpcCloseMemHandle', leaks: { ipcOpens: 1 }, keepsAddress: true };

const cases = [
  ['VMM memory', unmap],
  ['VMM memory', addressFree],
  ['VMM memory', handleRelease],
  ['opened VMM memory', { ...unmap, opens: vmm }],
  ['opened VMM memory', { ...handleRelease, opens: vmm }],
  ['opened legacy memory', { ...close, opens: legacy }],
];

describe('a CUDA release call that fails in Python without releasing', () => {
  for (const [what, { name, leaks, opens, rejected = {}, keepsAddress }] of cases) {
    it(`leaks only its own part of ${what}: ${name}`, async function () {
      needsStandIn(this);
      const python = new PythonPeer();
      await python.run(helpers, { name });
      const owner = opens && testContext();
      let [keys, closes] = [0, 0];
      const newKey = () => (keys++, owner.allocate(4096, opens).share({ onClose: () => closes++ }));
      const cycle = () => python.run('create_and_release(key)', { key: opens ? newKey() : null });
      const callCount = () => python.run('driver.standInCallCount(name.encode())');
      async function expectLeaked(count) {
        const expected = Object.entries(leaks).map(([kind, each]) => [kind, each * count]);
        expect(await python.run('leaked()')).to.deep.equal(Object.fromEntries(expected));
      }

      // The first use also creates what the package keeps for itself.
      await cycle();
      await python.run('baseline = holds()');
      const callsBefore = await callCount();

      await python.run('fail_release(name, 1)');
      const leakedAddresses = [await cycle()];
      await expectLeaked(1);
      await cycle();
      await expectLeaked(1);

      await python.run('fail_release(name, -1)');
      leakedAddresses.push(await cycle(), await cycle());
      await expectLeaked(3);

      // A failed call may have released the resource, so a retry could be a double free.
      expect((await callCount()) - callsBefore, `calls to ${name}`).to.equal(4);
      expect(await python.run('report("standInRejectedReleases")')).to.deep.equal(rejected);
      if (keepsAddress) expect(new Set(leakedAddresses).size, 'distinct addresses').to.equal(3);
      if (opens) await eventually(() => expect(closes, 'onClose calls').to.equal(keys));

      const data = pattern(4096);
      const writeAndRead =
        'kept = memlane.allocate(4096, type="cuda")\nkept.write(data)\nkept.read()';
      expectBytes(await python.run(writeAndRead, { data }), data);
      expect(await python.finish(), python.stderr).to.deep.equal([0, null]);
      const lines = python.stderr.split('\n').filter(Boolean);
      const warned = lines.map(
        (line) => /^A release failed.*?: (\w+) failed/.exec(line)?.[1] ?? line,
      );
      expect(warned, 'warnings').to.deep.equal([name, ...Object.keys(rejected)]);
    });
  }
});
