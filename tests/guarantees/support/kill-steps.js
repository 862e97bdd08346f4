// What owners and importers do in the kill rounds. Each step runs in a peer, on the state of one
// exchange, and gets that state and the peer's scope.
import { setImmediate as turn } from 'node:timers/promises';

const blockBytes = 16 << 10;
const blocks = { offset: blockBytes, count: 16 };
const [requests, answers, never] = [0, 8, 16];

const exchanges = new Map();

export async function perform(scope, id, name, ...args) {
  if (!exchanges.has(id)) exchanges.set(id, { importers: 0, held: [] });
  return steps[name](exchanges.get(id), scope, ...args);
}

const keep = (state, holder) => (state.held.push(holder), holder);

const steps = {
  async share(state, { context, pattern }, kind, byteLength) {
    state.memory = keep(state, context.allocate(byteLength, kind));
    await context.copy(pattern(4096), state.memory.region(4096, 4096));
    return state.memory.share({
      onOpen: () => state.importers++,
      onClose: () => state.importers--,
    });
  },

  async open(state, { context }, key) {
    state.memory = keep(state, await context.open(key));
    state.unmet = state.memory
      .counter(never)
      .wait(1n)
      .catch(({ code }) => code);
  },

  list(state, { context }, kind) {
    const mine = keep(state, context.allocate(1 << 20, kind));
    state.local = keep(state, context.createLocalMemList(mine.blocks(blockBytes, blocks)));
    const halves = mine.tensor('uint8', [2, blocks.count, blockBytes / 2]).blocks(1);
    state.strided = keep(state, context.createLocalMemList(halves));
    const theirs = state.memory.blocks(blockBytes, blocks);
    state.remote = keep(state, context.createRemoteMemList(theirs));
  },

  put: ({ local, remote, memory }, { context }) =>
    context.put(local, remote, { notify: memory.counter(requests) }),

  get: ({ strided, remote }, { context }) => context.get(strided, remote),

  async answer({ memory }) {
    await memory.counter(requests).wait(1n);
    await memory.counter(answers).add(1n);
  },

  wait: ({ memory }) => memory.counter(answers).wait(1n),

  async release({ held }) {
    for (const holder of held) holder.release();
    await Promise.all(held.map(({ released }) => released));
  },

  /** What an importer knows a few turns of its event loop after its owner has died. */
  async afterOwnersDeath({ memory, unmet }, { context, readBytes }, mayRead) {
    for (let i = 0; i < 4; i++) await turn();
    return {
      gone: memory.ownerGone.reason?.code,
      wait: await unmet,
      bytes: mayRead && (await readBytes(context, memory.region(4096, 4096))),
    };
  },

  countImporters: ({ importers }) => importers,
};

export const forget = (ids) => ids.forEach((id) => exchanges.delete(id));
