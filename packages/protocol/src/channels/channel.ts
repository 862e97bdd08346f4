import { checkBoolean, checkChoice, checkOptions, MemlaneError } from '@memlane/topology';
import type { AllocateOptions } from '@memlane/transport';
import { allocateOptionNames, asPromise, checkNotAborted } from '@memlane/transport/internal';
import type { Context } from '../context/context.js';
import { ResourceHandle } from '../context/resource-handle.js';
import type { Balance } from './balance.js';
import { ChannelState } from './channel-state.js';
import type { ChannelStats, Delivery, Sending } from './dispatcher.js';
import { encodeHeader } from './header.js';
import type { ReplyOptions } from './message.js';
import { streamReached, type Reply, type Slot } from './payload.js';
import { checkSlot } from './pool.js';
import { signalOf, type SignalOptions } from './progress.js';

export interface ChannelOptions extends AllocateOptions {
  /** `'one'`, the default, gives each message to one free receiver, and `'all'` to every one. */
  readonly delivery?: Delivery | undefined;
  /**
   * With `'one'`: `'spread'`, the default, chooses the receiver with the shortest queue. `'pack'`
   * fills one receiver's queue, up to its `prefetch`, before it wakes another.
   */
  readonly balance?: Balance | undefined;
}

export interface ChannelShareOptions {
  /** Lets processes of other users open the key too. */
  readonly anyUser?: boolean | undefined;
}

export interface SendOptions extends ReplyOptions {
  /** Withdraws a `send` that is not queued yet, or a `request` that has no reply yet. */
  readonly signal?: AbortSignal | undefined;
}

const sendOptions = ['header', 'stream', 'signal'];

/** Sends messages whose payloads stay in its pool. It is never garbage-collected: call `release()`. */
export class Channel extends ResourceHandle {
  /** @internal */
  declare readonly resourceType: ChannelState;

  /** @internal */
  constructor(context: Context, byteLength: number, options: ChannelOptions = {}) {
    checkOptions('createChannel', options, [...allocateOptionNames, 'delivery', 'balance']);
    const { delivery = 'one', balance = 'spread', ...placement } = options;
    checkChoice('delivery', delivery, ['one', 'all']);
    checkChoice('balance', balance, ['spread', 'pack']);
    const pool = context.allocate(byteLength, placement);
    super(context.resource.resources.add(new ChannelState(pool, delivery, balance)));
    this.keep();
  }

  /** Returns a new key, with which a process on this machine can receive. Treat it as a secret. */
  share(options: ChannelShareOptions = {}): string {
    checkOptions('share', options, ['anyUser']);
    const { anyUser = false } = options;
    return this.live().share(checkBoolean('anyUser', anyUser));
  }

  /** Resolves to a slot, once the pool has room for it and for those that were asked for earlier. */
  reserve(byteLength: number, options?: SignalOptions): Promise<Slot> {
    // Here and in `send`, the closures that `asPromise` needs would slow small messages.
    try {
      return this.live().dispatcher.pool.reserve(byteLength, signalOf('reserve', options));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Resolves once the message is queued. With `null`, it sends a header alone. */
  send(slot: Slot | null, options?: SendOptions): Promise<void> {
    try {
      return this.live().dispatcher.send(this.#check('send', slot, options));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Sends a message, and resolves to its receiver's reply. */
  request(slot: Slot | null, options?: SendOptions): Promise<Reply> {
    return asPromise(() => {
      const { dispatcher } = this.live();
      if (dispatcher.delivery === 'one')
        return dispatcher.request(this.#check('request', slot, options));
      const message =
        'A channel that delivers to "all" has no requests; use send, or delivery "one"';
      throw new MemlaneError('UNSUPPORTED', message);
    });
  }

  stats(): ChannelStats {
    const { dispatcher } = this.live();
    dispatcher.progress.catchUp();
    return dispatcher.stats();
  }

  #check(call: string, slot: Slot | null, options: SendOptions | undefined): Sending {
    const { pool } = this.resource.dispatcher;
    checkOptions(call, options, sendOptions);
    const header = encodeHeader(options?.header);
    const signal = checkNotAborted(options?.signal);
    // Encoding the header runs the user's `toJSON`, which could have released either.
    this.live();
    const checked = checkSlot(slot, pool);
    const stream = options?.stream;
    const ready = stream === undefined ? undefined : streamReached(pool.memory, stream);
    return { slot: checked, header, ready, signal };
  }
}
