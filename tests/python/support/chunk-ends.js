// Node and Python processes with the same methods, as the ends of a key to another library's VMM.
import { NodeEnd } from '../../compatibility/support/node-end.js';
import { PythonEnd } from '../../compatibility/support/python-end.js';

export class NodeChunkEnd extends NodeEnd {
  /** Maps allocations of these sizes end to end, and returns the address. */
  mapChunks(sizes, handleType = 1) {
    const map = async (scope, sizes, shareable) => {
      scope.foreign = await scope.load('cuda/support/foreign.js');
      scope.foreign.retainPrimary();
      return Number(scope.foreign.virtual(sizes.map((size) => ({ size, shareable }))));
    };
    return this.run(map, sizes, handleType);
  }

  shareRange(address, byteLength, access = 'read-write') {
    const share = (scope, address, byteLength, access) =>
      (scope.wrapped = scope.context.wrap(BigInt(address), byteLength)).share({ access });
    return this.run(share, address, byteLength, access);
  }

  async unshare() {
    await this.run(({ wrapped }) => wrapped?.release());
  }

  openWithin(key, openTimeout) {
    const open = async ({ memlane }, key, openTimeout) => {
      const context = memlane.createContext({ openTimeout });
      await context.open(key).finally(() => context.release());
    };
    return this.run(open, key, openTimeout);
  }

  openedAddress() {
    return this.run(({ memory }) => Number(memory.address));
  }

  /** Reads `byteLength` bytes at each address, with the driver alone. */
  peek(addresses, byteLength) {
    const peek = ({ foreign }, addresses, byteLength) =>
      addresses.map((address) => foreign.peek(BigInt(address), byteLength));
    return this.run(peek, addresses, byteLength);
  }

  poke(addresses, bytes) {
    const poke = ({ foreign }, addresses, bytes) =>
      addresses.forEach((address, i) => foreign.poke(BigInt(address), bytes[i]));
    return this.run(poke, addresses, bytes);
  }

  /** The access flags that a GPU has at an address. */
  accessAt(address, ordinal) {
    const query = ({ foreign }, address, ordinal) =>
      Number(foreign.obtain('cuMemGetAccess', Int32Array.of(1, ordinal), BigInt(address)));
    return this.run(query, address, ordinal);
  }

  /** Calls one of the stand-in's controls that take integers or strings. */
  control(name, ...args) {
    const control = async ({ load }, name, args) => {
      const { call } = await load('stand-ins/cuda/ffi.js');
      return call((await load('support/driver.js')).loadDriver(), name, ...args);
    };
    return this.run(control, name, args);
  }

  liveCounts() {
    return this.run(async ({ load }) => (await load('stand-ins/cuda/control.js')).liveCounts());
  }
}

export class PythonChunkEnd extends PythonEnd {
  mapChunks(sizes, handleType = 1) {
    const map = 'from raw_cuda import *; use_gpu(); virtual(sizes, handle_type)';
    return this.run(map, { sizes, handle_type: handleType });
  }

  shareRange(address, nbytes, access = 'read-write') {
    const share = 'wrapped = memlane.share(Array(address, (nbytes,)), access=access); wrapped.key';
    return this.run(share, { address, nbytes, access });
  }

  async unshare() {
    await this.run('"wrapped" in globals() and globals().pop("wrapped").release()');
  }

  openWithin(key, milliseconds) {
    return this.run('memlane.open(key, timeout=milliseconds / 1000)', { key, milliseconds });
  }

  openedAddress() {
    return this.run('memory.address');
  }

  peek(addresses, nbytes) {
    return this.run('[read(address, nbytes) for address in addresses]', { addresses, nbytes });
  }

  poke(addresses, bytes) {
    const poke = '[write(at, bytes.fromhex(data)) for at, data in zip(addresses, texts)]';
    return this.run(poke, { addresses, texts: bytes.map((each) => each.toString('hex')) });
  }

  accessAt(address, ordinal) {
    const query = 'get("cuMemGetAccess", (ctypes.c_int * 2)(1, ordinal), c_uint64(address))';
    return this.run(query, { address, ordinal });
  }

  control(name, ...args) {
    const control = `
      driver[name](*(a.encode() if isinstance(a, str) else c_uint64(a or 0) for a in args))`;
    return this.run(control, { name, args });
  }

  liveCounts() {
    return this.run('import stand_in; stand_in.report("standInLiveCounts")');
  }
}
