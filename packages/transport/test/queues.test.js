import { Resource } from '@memlane/transport';
import { expect } from 'chai';
import { Semaphore } from '../dist/testing.js';

const count = 20_000;
const indices = Array.from({ length: count }, (_, i) => i);

/** The number of array elements that `shift`, `unshift` and `splice` may move during `action`. */
async function elementsMoved(action) {
  const { shift, unshift, splice } = Array.prototype;
  let moved = 0;
  for (const [name, method] of Object.entries({ shift, unshift, splice })) {
    Array.prototype[name] = function (...args) {
      moved += this.length;
      return method.apply(this, args);
    };
  }
  try {
    await action();
  } finally {
    Object.assign(Array.prototype, { shift, unshift, splice });
  }
  return moved;
}

describe('with many pending, the cost stays linear and the order is kept', () => {
  it("for a semaphore's tasks", async () => {
    const [semaphore, order] = [new Semaphore(2), []];
    const runAll = () => Promise.all(indices.map((i) => semaphore.run(async () => order.push(i))));
    expect(await elementsMoved(() => runAll().then(runAll))).to.be.below(count);
    expect(order).to.deep.equal([...indices, ...indices]);
  });

  it("for a resource's last cleanups", async () => {
    const [resource, order] = [new Resource('thing'), []];
    const moved = await elementsMoved(() => {
      for (const i of indices) resource.deferLast(async () => order.push(i));
      resource.release();
      return resource.released;
    });
    expect(moved).to.be.below(count);
    expect(order).to.deep.equal(indices);
  });
});
