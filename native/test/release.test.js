import { expect } from 'chai';
import { native } from '../dist/index.js';

describe("the addon's release", () => {
  /** It returns a promise only if it continues on another thread. */
  async function usesThread(handle) {
    const released = native.release(handle);
    await released;
    return released !== undefined;
  }

  it('uses a thread for whichever of an fd and its mapping frees the memory', async () => {
    const byteLength = 1 << 20;
    const [first, second] = [0, 1].map(() => {
      const fd = native.createSharedMemory(byteLength);
      return { fd, mapping: native.mapHost(fd, byteLength, 'read-write') };
    });
    expect([await usesThread(first.fd), await usesThread(first.mapping)]).to.eql([false, true]);
    expect([await usesThread(second.mapping), await usesThread(second.fd)]).to.eql([true, true]);
  });

  it('unmaps a single page at once', async () => {
    expect(await usesThread(native.mapHost(undefined, 4096, 'read-write'))).to.equal(false);
  });
});
