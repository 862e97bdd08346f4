import assert from 'node:assert/strict';
import { createContext, Memory, type Region } from 'memlane';
import { MemlaneError } from 'memlane/topology';

const context = createContext();
const memory: Memory = context.allocate(4096);
const region: Region = memory.region(8, 5);
assert.equal(region.byteLength, 5);

// @ts-expect-error A size is a number.
assert.throws(() => context.allocate('5'), MemlaneError);

// An ES module in the same process has the same classes, and the same types.
void import('memlane').then((imported) => {
  const same: typeof Memory = imported.Memory;
  assert.equal(same, Memory);
  context.release();
});
