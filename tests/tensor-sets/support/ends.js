// Node and Python processes with the same methods, as either end of a tensor set or of a name.
import { PythonPeer } from '../../python/support/python-peer.js';
import { Peer, stopProcess } from '../../support/peer.js';

class NodeEnd extends Peer {
  /**
   * Shares a set. Each allocation is `{ kind, bytes }`, and each tensor is
   * `[name, allocation, dtype, shape, offset, strides]`.
   */
  share(allocations, tensors, { metadata, access } = {}) {
    const share = async (scope, allocations, tensors, metadata, access) => {
      const { context, sharedKinds } = scope;
      const foreign = await scope.load('cuda/support/foreign.js');
      scope.memories = [];
      for (const { kind, bytes } of allocations) {
        let memory;
        if (kind === 'chunks') {
          foreign.retainPrimary();
          const chunks = Array(Math.ceil(bytes.length / 2 ** 21)).fill({
            size: 2 ** 21,
            shareable: 1,
          });
          memory = context.wrap(foreign.virtual(chunks), bytes.length);
        }
        scope.memories.push((memory ??= context.allocate(bytes.length, sharedKinds[kind])));
        await context.copy(bytes, memory);
      }
      const named = tensors.map(([name, i, dtype, shape, offset, strides]) => [
        name,
        scope.memories[i].tensor(dtype, shape, { offset, strides }),
      ]);
      scope.shared = context.createTensorSet(named, { metadata });
      scope.importers = 0;
      const count = (change) => () => (scope.importers += change);
      return scope.shared.share({ access, onOpen: count(1), onClose: count(-1) });
    };
    return this.run(share, allocations, tensors, metadata, access);
  }

  importers() {
    return this.run(({ importers }) => importers);
  }

  unshare() {
    return this.run(({ shared, memories }) => [shared, ...memories].forEach((x) => x.release()));
  }

  /** Opens a set, and gives its metadata and the number of its tensors. */
  open(key) {
    return this.run(async (scope, key) => {
      const { metadata, size } = (scope.set = await scope.context.openTensors(key));
      return { metadata, size };
    }, key);
  }

  /** Gives each tensor as `[name, type, dtype, shape, strides, bytes]`. */
  read(names) {
    return this.run(async ({ context, set, readBytes }, names) => {
      const all = [];
      for (const name of names ?? set.keys()) {
        const tensor = set.get(name);
        const { memory, dtype, shape, strides } = tensor;
        all.push([name, memory.type, dtype, shape, strides, await readBytes(context, tensor)]);
      }
      return all;
    }, names);
  }

  write(name, bytes) {
    return this.run(
      ({ context, set }, name, bytes) => context.copy(bytes, set.get(name)),
      name,
      bytes,
    );
  }

  mappingCount() {
    return this.run(({ set }) => set.memories.length);
  }

  ownerIsGone() {
    return this.run(({ set }) => set.ownerGone.aborted);
  }

  close() {
    return this.run(({ set }) => (set.release(), set.released));
  }

  publish(name, key) {
    return this.run(
      (scope, name, key) => void (scope.published = scope.context.publish(name, key)),
      name,
      key,
    );
  }

  unpublish() {
    return this.run(({ published }) => published.release());
  }

  lookup(name, timeout) {
    return this.run(
      ({ context }, name, timeout) => context.lookup(name, { timeout }),
      name,
      timeout,
    );
  }

  nextKey(name) {
    return this.run(
      async (scope, name) => (await (scope.keys ??= scope.context.watch(name)).next()).value,
      name,
    );
  }

  async becomeUser(id) {
    await this.run(({ context }, id) => (context, process.setgid(id), process.setuid(id)), id);
  }
}

class PythonEnd extends PythonPeer {
  stop() {
    return stopProcess(this.process);
  }

  /** Legacy memory and chunks are another library's, as PyTorch's tensors are. */
  share(allocations, tensors, { metadata = null, access = 'read-write' } = {}) {
    const source = `
      import base64
      from memlane._tensors.dtypes import BY_NAME

      def allocation(kind, text):
          data = base64.b64decode(text)
          if kind in ("host", "vmm"):
              memory = memlane.allocate(len(data), type="host" if kind == "host" else "cuda")
              memory.write(data)
              return memory
          import raw_cuda
          raw_cuda.use_gpu()
          if kind == "legacy":
              return raw_cuda.allocate(data)
          address = raw_cuda.virtual([2**21] * -(-len(data) // 2**21), 1)
          raw_cuda.write(address, data)
          return address

      def tensor(memory, dtype, shape, offset, strides=None):
          if isinstance(memory, memlane.Memory):
              return memory.view(dtype, shape, offset=offset, strides=strides)
          import raw_cuda
          element = BY_NAME[dtype]
          strides = strides and [stride * element.bits // 8 for stride in strides]
          return raw_cuda.Array(memory + offset, shape, typestr=element.typestr, strides=strides)

      memories = [allocation(*each) for each in allocations]
      named = {name: tensor(memories[i], *rest) for name, i, *rest in tensors}
      shared = memlane.share_tensors(named, metadata=metadata, access=access)
      del named
      shared.key`;
    const encoded = allocations.map(({ kind, bytes }) => [kind, bytes.toString('base64')]);
    return this.run(source, { allocations: encoded, tensors, metadata, access });
  }

  importers() {
    return this.run('len(shared.importers)');
  }

  unshare() {
    return this.run('shared.release(); del memories');
  }

  open(key) {
    const source =
      'opened = memlane.open_tensors(key); {"metadata": opened.metadata, "size": len(opened)}';
    return this.run(source, { key });
  }

  read(names = null) {
    const source = `
      [[name, v.type, v.dtype, v.shape, v.strides, v.read()] for name in names or opened for v in [opened[name]]]`;
    return this.run(source, { names });
  }

  write(name, data) {
    return this.run('opened[name].write(data)', { name, data });
  }

  mappingCount() {
    return this.run('len(opened._memories)');
  }

  ownerIsGone() {
    return this.run('opened.owner_gone');
  }

  close() {
    return this.run('opened.release()');
  }

  publish(name, key) {
    return this.run('published = memlane.publish(name, key)', { name, key });
  }

  unpublish() {
    return this.run('published.release()');
  }

  lookup(name, milliseconds) {
    const timeout = milliseconds === undefined ? null : milliseconds / 1000;
    return this.run('memlane.lookup(name, timeout=timeout)', { name, timeout });
  }

  nextKey(name) {
    return this.run('keys = globals().get("keys") or memlane.watch(name); next(keys)', { name });
  }

  async becomeUser(id) {
    await this.run('import os; os.setgid(user); os.setuid(user)', { user: id });
  }
}

export const ends = { Node: NodeEnd, Python: PythonEnd };

/** Each owner with each importer, as `[title, Owner, Importer]`. */
export const pairs = Object.entries(ends).flatMap(([from, Owner]) =>
  Object.entries(ends).map(([to, Importer]) => [`from ${from} to ${to}`, Owner, Importer]),
);
