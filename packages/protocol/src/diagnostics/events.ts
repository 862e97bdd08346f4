// Publishes allocations, opens and transfers on `diagnostics_channel`, and logs them at `debug`.
import { channel, type Channel } from 'node:diagnostics_channel';
import { inspect } from 'node:util';
import { log, MemlaneError, type MemoryType, type SysDevice } from '@memlane/topology';
import { performance } from '@memlane/transport/internal';

/** What every event has. It is published when its operation has ended. */
export interface DiagnosticEvent {
  /** Milliseconds from the call to its end. */
  readonly duration: number;
  /** What the call threw or rejected with. It is absent if the call succeeded. */
  readonly error?: unknown;
}

/** The message of the channel `memlane:allocate`. */
export interface AllocateEvent extends DiagnosticEvent {
  readonly label: string | null;
  readonly type: MemoryType;
  readonly device: SysDevice | null;
  readonly byteLength: number;
  /** The name of the domain that allocates it. */
  readonly route: string;
}

/** The message of the channel `memlane:open`. If the open failed, only `kind` describes it. */
export interface OpenEvent extends DiagnosticEvent {
  readonly kind: 'memory' | 'tensor set' | 'channel' | 'CUDA IPC handle';
  /** For a tensor set whose allocations differ, `type` and `route` are `'mixed'`. */
  readonly type?: MemoryType;
  readonly byteLength?: number;
  /** The name of the domain that reaches it. */
  readonly route?: string;
}

/** The message of the channel `memlane:transfer`. */
export interface TransferEvent extends DiagnosticEvent {
  readonly call: 'copy' | 'put' | 'get';
  /** A type of memory; `'buffer'` for JavaScript's own; or `'mixed'` for a list of several. */
  readonly source: string;
  readonly target: string;
  readonly byteLength: number;
  /** The name of the domain that carries it, or `'mixed'` if none reaches all of its memory. */
  readonly route: string;
}

export type Fields<E> = Omit<E, keyof DiagnosticEvent>;

/** The end of one operation that somebody listens to. Call one of the two, once. */
export interface Span<E> {
  end(fields: Fields<E>): void;
  fail(fields: Fields<E>, error: unknown): void;
}

class EventSource<E extends DiagnosticEvent> {
  readonly #name: string;
  readonly #channel: Channel;

  constructor(name: string) {
    this.#name = name;
    this.#channel = channel(`memlane:${name}`);
  }

  /** Returns `undefined` if nobody listens. Then `span?.end({ … })` builds nothing. */
  start(): Span<E> | undefined {
    return this.#channel.hasSubscribers || log.enabled('debug') ? this.#startSpan() : undefined;
  }

  #startSpan(): Span<E> {
    const started = performance.now();
    return {
      end: (fields) => this.#publish({ ...fields, duration: performance.now() - started }),
      fail: (fields, error) =>
        this.#publish({ ...fields, duration: performance.now() - started, error }),
    };
  }

  #publish(event: DiagnosticEvent): void {
    if (log.enabled('debug')) log.debug(`${this.#name} ${formatEvent(event)}`);
    this.#channel.publish(event);
  }
}

function formatEvent(event: DiagnosticEvent): string {
  return Object.entries(event)
    .filter(([, value]) => value !== null)
    .map(([name, value]) => `${name}=${formatField(name, value)}`)
    .join(' ');
}

function formatField(name: string, value: unknown): string {
  if (name === 'duration') return `${(value as number).toFixed(3)}ms`;
  if (value instanceof MemlaneError) return JSON.stringify(`${value.code}: ${value.message}`);
  // An abort's reason may be anything.
  const text = name === 'error' && !(value instanceof Error) ? inspect(value) : String(value);
  return /^[\w.:/-]+$/.test(text) ? text : JSON.stringify(text);
}

export const allocateEvents = new EventSource<AllocateEvent>('allocate');
export const openEvents = new EventSource<OpenEvent>('open');
export const transferEvents = new EventSource<TransferEvent>('transfer');

/** The value that all of them have, or else `'mixed'`. */
export function common(values: readonly string[]): string {
  return new Set(values).size === 1 ? values[0] : 'mixed';
}
