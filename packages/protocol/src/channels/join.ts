// A receiver's handshake: it maps the channel's pool, offers its own for replies, and gets its rings.
import { MemlaneError } from '@memlane/topology';
import { Resource, type Ticket } from '@memlane/transport';
import {
  Deferred,
  onAbort,
  openChannelKey,
  startTimeout,
  type ChannelSocket,
} from '@memlane/transport/internal';
import type { Context } from '../context/context.js';
import { adoptOpened } from '../keys/opening.js';
import { Memory } from '../memory/memory.js';
import { layout } from './endpoint.js';
import { InboxState } from './inbox-state.js';
import type { OpenChannelOptions } from './inbox.js';

export async function join(
  context: Context,
  ticket: Ticket,
  { replyBytes, replyType, label, device, signal }: OpenChannelOptions,
): Promise<InboxState> {
  const state = context.resource;
  const opening = openChannelKey(state, ticket, { device, signal });
  const [pool, socket] = await adoptOpened(
    state,
    'channel',
    opening,
    signal,
    ({ mapping, tenancy }) => {
      const socket = tenancy.handOver();
      return [new Memory(context, mapping), socket] as const;
    },
  );
  let replyPool: Memory | undefined;
  try {
    if (replyBytes) {
      const type = replyType ?? pool.type;
      const onDevice = type === pool.type ? (pool.device ?? undefined) : undefined;
      replyPool = await context.allocateAsync(replyBytes, {
        type,
        device: onDevice,
        label,
        signal,
      });
    }
    state.checkNotReleased();
    signal?.throwIfAborted();
    return await shakeHands(socket, pool, replyPool, signal);
  } catch (error) {
    const parts = [socket, pool, ...(replyPool ? [replyPool] : [])];
    for (const part of parts) part.release();
    await Promise.all(parts.map(({ released }) => released));
    throw error;
  }
}

async function shakeHands(
  socket: ChannelSocket,
  pool: Memory,
  replyPool: Memory | undefined,
  signal: AbortSignal | undefined,
): Promise<InboxState> {
  const state = pool.context.resource;
  const joined = new Deferred<InboxState>();
  let inbox: InboxState | undefined;
  let hasFailed = false;
  const fail = (reason: unknown): void => {
    hasFailed = true;
    joined.reject(reason);
  };
  const accept = (rings: ArrayBuffer): void => {
    if (hasFailed) return;
    inbox = state.resources.add(new InboxState(socket, rings, pool, replyPool));
    joined.resolve(inbox);
  };
  const hangUp = (): void => {
    if (inbox) inbox.disconnect();
    else
      fail(
        new MemlaneError(
          'STALE_KEY',
          "This key's owner has released its channel or exited; ask for a new key",
        ),
      );
  };
  socket.listen(
    { accept, reject: fail, hangUp, wake: () => inbox?.progress.catchUp() },
    layout.byteLength,
  );
  // Only the channel's owner learns this key, and it may be another user.
  socket.join(replyPool?.share({ anyUser: true, onClose: () => inbox?.reclaim() }) ?? '');

  const { openTimeout } = state.config;
  using waiting = new Resource('handshake');
  waiting.defer(onAbort(signal, () => fail(signal?.reason)));
  waiting.defer(state.onRelease(() => fail(state.releasedError())));
  waiting.defer(
    startTimeout(openTimeout, () => {
      // The answer may have come while this thread was busy.
      socket.check();
      const message = `The channel's owner did not answer in ${openTimeout} ms; free its event loop, or raise openTimeout`;
      fail(new MemlaneError('TIMED_OUT', message));
    }),
  );
  return await joined.promise;
}
