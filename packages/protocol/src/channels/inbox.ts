import {
  checkOptions,
  checkSize,
  MemlaneError,
  systemTopology,
  type MemoryType,
  type SysDevice,
} from '@memlane/topology';
import { asPromise, checkLabel, checkNotAborted } from '@memlane/transport/internal';
import type { Context } from '../context/context.js';
import { ResourceHandle } from '../context/resource-handle.js';
import { parseKey } from '../keys/key-text.js';
import type { InboxState } from './inbox-state.js';
import { join } from './join.js';
import type { Message } from './message.js';
import type { Slot } from './payload.js';
import { atOnce, signalOf, type SignalOptions } from './progress.js';

export interface OpenChannelOptions {
  /** The size of this receiver's pool for replies. With 0, the default, a reply is a header alone. */
  readonly replyBytes?: number | undefined;
  /** The type of that pool. The default is the type of the channel's. */
  readonly replyType?: MemoryType | undefined;
  /** Names that pool in `memlane ps`. */
  readonly label?: string | undefined;
  /** The GPU that will use the channel's pool; by default, the one that it is on. */
  readonly device?: SysDevice | undefined;
  /** How many messages may queue for this receiver while it is busy. The default is 0. */
  readonly prefetch?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

export async function openChannel(
  context: Context,
  key: string,
  options: OpenChannelOptions = {},
): Promise<Inbox> {
  context.live();
  const ticket = parseKey(key, 'channel');
  checkOptions('openChannel', options, [
    'replyBytes',
    'replyType',
    'label',
    'device',
    'prefetch',
    'signal',
  ]);
  const { replyBytes = 0, prefetch = 0, device, signal } = options;
  checkSize('replyBytes', replyBytes);
  checkSize('prefetch', prefetch);
  checkLabel(options.label);
  if (device !== undefined) systemTopology().checkDevice('device', device);
  checkNotAborted(signal);
  const state = await join(context, ticket, options);
  state.prefetch = prefetch;
  return new Inbox(state);
}

/** Receives a channel's messages. It is never garbage-collected: call `release()`. */
export class Inbox extends ResourceHandle implements AsyncIterable<Message> {
  /** @internal */
  declare readonly resourceType: InboxState;

  /** @internal */
  public constructor(state: InboxState) {
    super(state);
    if (!state.isReleased) this.keep();
  }

  /** Resolves to the next message, or to `null` if the channel has been released and has no more. */
  receive(options?: SignalOptions): Promise<Message | null> {
    return asPromise(() => this.live().receive(signalOf('receive', options)));
  }

  /** Resolves to a slot for a reply, once the pool for replies has room for it. */
  reserve(byteLength: number, options?: SignalOptions): Promise<Slot> {
    return asPromise(() => {
      const state = this.live();
      const signal = signalOf('reserve', options);
      if (state.replyPool) return state.replyPool.reserve(byteLength, signal);
      const message = 'This inbox has no pool for replies; pass replyBytes to openChannel';
      throw new MemlaneError('LIMIT', message);
    });
  }

  /** Yields each message, until the channel or this inbox is released. */
  [Symbol.asyncIterator](): AsyncIterator<Message> {
    const state = this.live();
    const done = { done: true, value: undefined } as const;
    const onMessage = (value: Message | null): IteratorResult<Message> =>
      value ? { done: false, value } : done;
    const onError = (error: unknown): IteratorResult<Message> => {
      if (state.isReleased) return done;
      throw error;
    };
    const next = (): Promise<IteratorResult<Message>> => {
      const message = state.isReleased ? undefined : state.tryToReceive();
      return message ? atOnce(onMessage(message)) : this.receive().then(onMessage, onError);
    };
    return { next };
  }
}
