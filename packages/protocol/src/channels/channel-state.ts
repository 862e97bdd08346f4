// The owner's side of a channel: its pool, its keys, and the connections of its receivers.
import { Resource } from '@memlane/transport';
import { openChannelKey, type ChannelSocket } from '@memlane/transport/internal';
import { formatKey, parseKey } from '../keys/key-text.js';
import { adoptOpened } from '../keys/opening.js';
import { sharerOf } from '../keys/sharing.js';
import { Memory } from '../memory/memory.js';
import type { Balance } from './balance.js';
import { Dispatcher, type Delivery } from './dispatcher.js';
import { Endpoint, layout } from './endpoint.js';
import { ownPool } from './pool.js';
import { Receiver } from './receiver.js';

export class ChannelState extends Resource {
  readonly dispatcher: Dispatcher;
  readonly #pool: Memory;
  /** The receivers' sockets, and their pools for replies. */
  readonly #parts = new Set<Resource>();

  /** It takes ownership of the pool. */
  constructor(pool: Memory, delivery: Delivery, balance: Balance) {
    super('channel');
    this.#pool = pool;
    this.dispatcher = new Dispatcher(
      pool,
      delivery,
      balance,
      pool.context.resource.config.spinTime,
    );
    // Releasing the pool tells the receivers, so their rings must be complete by then.
    this.onRelease(() => {
      this.dispatcher.end(() => this.releasedError());
      const parts = [...this.#parts];
      for (const part of parts) part.release();
      this.defer(() => Promise.all(parts.map(({ released }) => released)));
    });
    ownPool(this, pool);
  }

  share(anyUser: boolean): string {
    const { context, resource: mapping } = this.#pool;
    const offer = context.resource.keys.offer(sharerOf(context.resource, mapping), mapping, {
      access: 'read-write',
      anyUser,
      onConnect: (socket) => this.#serve(socket),
    });
    return formatKey(offer.ticket, 'channel');
  }

  #track(part: Resource): void {
    this.#parts.add(part);
    part.onRelease(() => this.#parts.delete(part));
    if (this.isReleased) part.release();
  }

  #serve(socket: ChannelSocket): void {
    this.#track(socket);
    if (socket.isReleased) return;
    const { dispatcher } = this;
    let state: 'connected' | 'joining' | 'gone' = 'connected';
    let receiver: Receiver | undefined;

    const hangUp = (): void => {
      state = 'gone';
      if (receiver) dispatcher.remove(receiver);
    };
    const admit = (replyPool: Memory | undefined): void => {
      try {
        if (state === 'gone' || this.isReleased) throw this.releasedError();
        const endpoint = new Endpoint('channel', socket, socket.accept());
        receiver = new Receiver(endpoint, dispatcher.progress, this.#pool, replyPool);
        dispatcher.add(receiver);
      } catch (error) {
        replyPool?.release();
        throw error;
      }
    };
    const join = (replyKey: string): void => {
      if (state !== 'connected') {
        hangUp();
        return;
      }
      state = 'joining';
      this.#openReplyPool(replyKey)
        .then(admit)
        .catch((error: unknown) => socket.reject(error));
    };
    const close = (): void => {
      if (receiver) dispatcher.reclaim(receiver);
      socket.release();
    };
    const wake = (): void => dispatcher.progress.catchUp();
    socket.listen({ join, wake, hangUp, close }, layout.byteLength);
  }

  async #openReplyPool(key: string): Promise<Memory | undefined> {
    if (key === '') return undefined;
    const { context } = this.#pool;
    const opening = openChannelKey(context.resource, parseKey(key), {});
    return adoptOpened(context.resource, 'memory', opening, undefined, (opened) => {
      const memory = new Memory(context, opened.mapping, opened);
      memory.keep();
      this.#track(memory.resource);
      return memory;
    });
  }
}
