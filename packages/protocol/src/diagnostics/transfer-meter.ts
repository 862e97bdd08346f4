import { MemlaneError } from '@memlane/topology';
import type { Mapping, Side } from '@memlane/transport';
import { asPromise, SharedReaction, type Route } from '@memlane/transport/internal';
import { common, transferEvents, type Fields, type Span, type TransferEvent } from './events.js';

/** The totals of one route, since the context was created. */
export interface RouteStats {
  /** The transfers that completed, and their bytes. */
  readonly transfers: number;
  readonly bytes: number;
  /** The transfers that failed, or were aborted. */
  readonly errors: number;
}

type Totals = { -readonly [Name in keyof RouteStats]: number };
type End = Side | { readonly mappings: readonly Mapping[] };

interface Measured {
  /** The route's. */
  readonly name: string;
  readonly byteLength: number;
  /** Unset if nobody listens. */
  readonly event: { span: Span<TransferEvent>; fields: Fields<TransferEvent> } | undefined;
}

function typeOf(end: End): string {
  if (ArrayBuffer.isView(end)) return 'buffer';
  return 'mappings' in end ? common(end.mappings.map(({ type }) => type)) : end.mapping.type;
}

/** Counts one context's transfers by route, and publishes each. */
export class TransferMeter {
  readonly #totals = new Map<string, Totals>();
  readonly #ends = new SharedReaction<Measured>((transfers, failure) => {
    for (const transfer of transfers) {
      if (failure) this.#recordFailure(transfer, failure.error);
      else this.#recordSuccess(transfer);
    }
  });

  /** Calls `start`, and settles as it does, once the outcome has been recorded. */
  measure(
    call: TransferEvent['call'],
    route: Route,
    source: End,
    target: End,
    byteLength: number,
    start: () => Promise<void>,
  ): Promise<void> {
    const name = route?.name ?? 'mixed';
    const span = transferEvents.start();
    const event = span && {
      span,
      fields: { call, source: typeOf(source), target: typeOf(target), byteLength, route: name },
    };
    const started = asPromise(start);
    // An event is published in its own call's async context, so its transfer shares no promise.
    return this.#ends.after(event ? started.then() : started, { name, byteLength, event });
  }

  snapshot(): Record<string, RouteStats> {
    return Object.fromEntries(Array.from(this.#totals, ([name, totals]) => [name, { ...totals }]));
  }

  #recordSuccess({ name, byteLength, event }: Measured): void {
    const totals = this.#totalsOf(name);
    totals.transfers++;
    totals.bytes += byteLength;
    event?.span.end(event.fields);
  }

  #recordFailure({ name, event }: Measured, error: unknown): void {
    // A bad argument is not the route's failure, even if its domain was the one to notice.
    if (error instanceof MemlaneError && error.code === 'INVALID_PARAM') return;
    this.#totalsOf(name).errors++;
    event?.span.fail(event.fields, error);
  }

  #totalsOf(name: string): Totals {
    let totals = this.#totals.get(name);
    if (!totals) this.#totals.set(name, (totals = { transfers: 0, bytes: 0, errors: 0 }));
    return totals;
  }
}
