// Each operation that calls the driver. `prepare({ context, kind, key })` returns `run`, which
// performs it, and optionally `check`, which receives the result of `run` and the number of
// successful runs. `key` opens another process's memory, which holds `pattern(4096, 'theirs')`.
import { expect } from 'chai';
import { pattern, readBytes } from '../../support/bytes.js';
import { expectBytes } from '../../support/expectations.js';
import { MiB } from './sizes.js';

async function filled(context, kind, byteLength, seed) {
  const memory = context.allocate(byteLength, kind);
  await context.copy(pattern(byteLength, seed), memory);
  return memory;
}

const holdsPattern = (context, seed) => async (memory) =>
  expectBytes(await readBytes(context, memory), pattern(memory.byteLength, seed));

/** A transfer with a counter, which must count its successes and nothing else. */
function transfer(byteLength, sourceKind, prepareMove) {
  return async ({ context, kind }) => {
    const source = await filled(context, sourceKind ?? kind, byteLength, 'source');
    const target = context.allocate(byteLength, kind);
    const notify = context.allocate(8, kind).counter(0);
    const move = prepareMove(context, source, target);
    return {
      run: () => move({ notify }),
      async check(_, successes) {
        await holdsPattern(context, 'source')(target);
        expect(await notify.read(), 'the counter').to.equal(BigInt(successes));
      },
    };
  };
}

const copying = (context, source, target) => (options) => context.copy(source, target, options);

const putting = (blockBytes) => (context, source, target) => {
  const local = context.createLocalMemList(source.blocks(blockBytes));
  const remote = context.createRemoteMemList(target.blocks(blockBytes));
  return (options) => context.put(local, remote, options);
};

/** Both sides are transposed, so each byte keeps its place. */
const transposing = (context, ...sides) =>
  copying(context, ...sides.map((side) => side.tensor('int32', [32, 32]).permute(1, 0)));

function counting(use) {
  return async ({ context, kind }) => {
    const counter = context.allocate(8, kind).counter(0);
    await counter.add(5n);
    return { run: () => use(counter, context), check: (value) => expect(value).to.equal(5n) };
  };
}

export const operations = {
  allocate: ({ context, kind }) => ({
    run: () => context.allocate(8 * MiB, kind),
    check: async (memory) =>
      expectBytes(await readBytes(context, memory.region(8 * MiB - 64)), Buffer.alloc(64)),
  }),

  allocateAsync: ({ context, kind }) => ({
    run: () => context.allocateAsync(8 * MiB, kind),
    check: async (memory) =>
      expectBytes(await readBytes(context, memory.region(8 * MiB - 64)), Buffer.alloc(64)),
  }),

  async share({ context, kind }) {
    const memory = await filled(context, kind, 4096, 'mine');
    const check = async (key) => holdsPattern(context, 'mine')(await context.open(key));
    return { run: () => memory.share(), check };
  },

  open: ({ context, key }) => ({
    run: () => context.open(key),
    check: holdsPattern(context, 'theirs'),
  }),

  async 'open in the owner'({ context, kind }) {
    const key = (await filled(context, kind, 4096, 'mine')).share();
    return { run: () => context.open(key), check: holdsPattern(context, 'mine') };
  },

  async wrap({ context, kind }) {
    const { address } = await filled(context, kind, 4096, 'mine');
    return { run: () => context.wrap(address, 4096), check: holdsPattern(context, 'mine') };
  },

  'staged upload'({ context, kind }) {
    const memory = context.allocate(200 << 10, kind);
    return {
      run: () => context.copy(pattern(memory.byteLength), memory),
      check: () => holdsPattern(context, 0)(memory),
    };
  },

  async download({ context, kind }) {
    const memory = await filled(context, kind, 4096, 0);
    return {
      run: () => readBytes(context, memory),
      check: (bytes) => expectBytes(bytes, pattern(4096)),
    };
  },

  copy: transfer(4096, undefined, copying),
  'copy from host memory': transfer(4096, { type: 'host' }, copying),
  'copy after a stream': transfer(4096, undefined, (context, source, target) => {
    const stream = context.createStream();
    return (options) => context.copy(source, target, { ...options, stream });
  }),
  'put of a few blocks': transfer(4096, undefined, putting(1024)),
  'put of many blocks': transfer(4096, undefined, putting(8)),
  'copy of a strided tensor': transfer(4096, undefined, transposing),

  "a list's address"({ context, kind }) {
    const list = context.createLocalMemList([context.allocate(4096, kind)]);
    const check = (address) => expect(context.detect(address).type).to.equal('cuda');
    return { run: () => list.address, check };
  },

  add({ context, kind }) {
    const counter = context.allocate(8, kind).counter(0);
    return {
      run: () => counter.add(1n),
      check: async (_, successes) => expect(await counter.read()).to.equal(BigInt(successes)),
    };
  },

  wait: counting((counter) => counter.wait(5n)),
  waitSync: counting((counter) => counter.waitSync(5n)),
  enqueueWait: counting(async (counter, context) => {
    const stream = context.createStream();
    counter.enqueueWait(stream, 5n);
    await stream.synchronize();
    return counter.read();
  }),

  async 'release of a context'({ context, kind, key }) {
    const [theirs, mine] = [await context.open(key), await filled(context, kind, 4096)];
    mine.share();
    void context.createRemoteMemList([theirs]).address;
    return {
      run() {
        context.release();
        return context.released;
      },
      check: () => expect(context.stats()).to.include({ allocations: 0, mappings: 0 }),
    };
  },
};
