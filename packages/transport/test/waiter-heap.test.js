import { expect } from 'chai';
import fc from 'fast-check';
import { WaiterHeap } from '../dist/testing.js';

describe('WaiterHeap', () => {
  it('gives its waiters in order, whichever were deleted', () => {
    const waiter = fc.record({ atLeast: fc.bigInt(0n, 50n), isDeleted: fc.boolean() });
    fc.assert(
      fc.property(fc.array(waiter, { size: 'medium' }), (made) => {
        const [heap, waiters] = [new WaiterHeap(), made.map((one) => ({ ...one, index: 0 }))];
        for (const one of waiters) heap.add(one);
        for (const one of waiters.filter(({ isDeleted }) => isDeleted))
          expect([heap.delete(one), heap.delete(one)]).to.deep.equal([true, false]);
        const order = [];
        for (; heap.first; heap.delete(heap.first)) order.push(Number(heap.first.atLeast));
        const kept = waiters.filter(({ isDeleted }) => !isDeleted);
        expect(order).to.deep.equal(kept.map((one) => Number(one.atLeast)).sort((a, b) => a - b));
      }),
    );
  });
});
