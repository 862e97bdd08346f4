import { checkOptions, MemlaneError } from '@memlane/topology';
import { asPromise } from '@memlane/transport/internal';
import type { StreamLike } from '../kernels/stream.js';
import type { Json } from '../json.js';
import { encodeHeader } from './header.js';
import type { InboxState } from './inbox-state.js';
import { Payload, streamReached, type ReleaseOptions, type Slot } from './payload.js';
import { checkSlot } from './pool.js';
import { recordKinds, type IncomingRecord } from './ring.js';

export interface ReplyOptions {
  /** Any value that JSON can hold, in at most 4,096 bytes. */
  readonly header?: unknown;
  /** Delivers it after the work that is queued on this CUDA stream has completed. */
  readonly stream?: StreamLike | undefined;
}

const replyOptions = ['header', 'stream'];

/** What an inbox has taken. Its bytes lie in the channel's pool. */
export class Message extends Payload {
  /** `undefined` if none was sent. */
  readonly header: Json | undefined;
  /** Whether its sender awaits a reply. */
  readonly isRequest: boolean;
  readonly #inbox: InboxState;
  readonly #id: number;
  #isAnswered = false;
  #controller: AbortController | undefined;

  /** @internal */
  public constructor(inbox: InboxState, record: IncomingRecord) {
    super(inbox.pool, record.offset, record.byteLength);
    this.header = record.header;
    this.isRequest = record.kind === recordKinds.request;
    this.#inbox = inbox;
    this.#id = record.id;
  }

  /** Aborts if the request is aborted, or its channel ends, before it has been answered. */
  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  /** Answers a request. If nobody awaits the reply any more, it is dropped. */
  reply(slot: Slot | null, options?: ReplyOptions): Promise<void> {
    return asPromise(() => {
      checkOptions('reply', options, replyOptions);
      const header = encodeHeader(options?.header);
      this.live();
      const checked = checkSlot(slot, this.#inbox.replyPool);
      if (!this.isRequest || this.#isAnswered) {
        const message = this.isRequest
          ? 'This request has been answered; reply only once'
          : 'This message is not a request, so it takes no reply; check isRequest';
        throw new MemlaneError('INVALID_PARAM', message);
      }
      const stream = options?.stream;
      const ready =
        stream === undefined ? undefined : streamReached(checked?.memory ?? this.memory, stream);
      this.#isAnswered = true;
      return this.#inbox.reply(this.#id, checked, header, ready);
    });
  }

  /** Invalidates it at once. If it is a request with no reply, its sender gets `PEER_GONE`. */
  override release(options?: ReleaseOptions): void {
    super.release(options);
    if (!this.isRequest || this.#isAnswered) return;
    this.#isAnswered = true;
    this.#inbox.answer(recordKinds.decline, this.#id);
  }

  /** @internal */
  abort(reason?: Error): void {
    (this.#controller ??= new AbortController()).abort(reason);
  }

  /** @internal */
  protected get noun(): string {
    return 'message';
  }

  /** @internal */
  protected giveBack(): void {
    if (this.byteLength > 0) this.#inbox.answer(recordKinds.release, this.#id);
  }
}
