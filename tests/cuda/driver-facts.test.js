// Oddities of the real driver that memlane depends on or avoids. The stand-in must have them too.
import { expect } from 'chai';
import { addressOf, call } from '../stand-ins/cuda/ffi.js';
import { testContext } from '../support/cleanup.js';
import { loadDriver } from '../support/driver.js';
import { Peer } from '../support/peer.js';
import * as foreign from './support/foreign.js';

const { granule, inContext, obtain, onGpu, onNumaNode, readWrite, virtual } = foreign;
const resultOf = (name, ...args) => call(loadDriver(), name, ...args);

function attributesOf(address) {
  const codes = { type: 2, rangeStart: 11, rangeSize: 12, mappingSize: 18 };
  const values = new BigUint64Array(4);
  const places = values.map((_, i) => addressOf(values) + BigInt(8 * i));
  foreign.cuda('cuPointerGetAttributes', 4, Int32Array.from(Object.values(codes)), places, address);
  return Object.fromEntries(Object.keys(codes).map((name, i) => [name, Number(values[i])]));
}

describe('the driver', () => {
  it('reports host (non-NUMA) access to VMM memory that the CPU cannot access', () => {
    const rights = (address) =>
      [[2, 0], onNumaNode].map((user) =>
        Number(obtain('cuMemGetAccess', Int32Array.from(user), address)),
      );
    const numa = (grants) => virtual([{ location: onNumaNode, grants }]);
    expect(rights(virtual())[0]).to.equal(readWrite);
    expect(rights(numa([[onGpu(0), readWrite]]))).to.eql([readWrite, 0]);
    expect(rights(numa([]))).to.eql([0, 0]);
  });

  it('gives a hole in a reservation no type, but its range', () => {
    const base = virtual([{}, null]);
    const expected = { type: 0, rangeStart: Number(base), rangeSize: 2 * granule };
    expect(attributesOf(base + BigInt(granule))).to.include(expected);
  });

  it('reports each VMM allocation of a range as a mapping, even after one grant to all', () => {
    const base = virtual([{ grants: [] }, { size: 2 * granule, grants: [] }]);
    foreign.cuda('cuMemSetAccess', base, 3 * granule, Int32Array.of(...onGpu(0), readWrite), 1);
    const range = { rangeStart: Number(base), rangeSize: 3 * granule };
    expect(attributesOf(base)).to.include({ ...range, mappingSize: granule });
    expect(attributesOf(base + BigInt(granule))).to.include({ ...range, mappingSize: 2 * granule });
  });

  it('maps a whole block for a small allocation, but reports no memory just past its end', () => {
    const address = foreign.legacy(256);
    expect(attributesOf(address)).to.include({ rangeSize: 256, mappingSize: granule });
    expect(attributesOf(address + 256n).type).to.equal(0);
  });

  it('reports no handle types for an imported allocation', async () => {
    const key = await new Peer().run(({ context }) => context.allocate(8).share());
    const { address } = await testContext().open(key);
    const handle = obtain('cuMemRetainAllocationHandle', address);
    const properties = new Int32Array(8);
    foreign.cuda('cuMemGetAllocationPropertiesFromHandle', properties, handle);
    foreign.cuda('cuMemRelease', handle);
    expect(properties[1]).to.equal(0);
  });

  it('has no peer access between contexts of one GPU, and no default stream without one', () => {
    const [primary, user] = [foreign.retainPrimary(), foreign.userContext()];
    expect(inContext(user, () => resultOf('cuCtxEnablePeerAccess', primary, 0))).to.equal(217);
    expect(resultOf('cuStreamGetCtx', 0, new BigUint64Array(1))).to.equal(201);
  });
});
