import { MemlaneError } from '@memlane/topology';
import type { Mapping, Side } from '@memlane/transport';
import { asPromise, type Route } from '@memlane/transport/internal';
import { common, transferEvents, type TransferEvent } from './events.js';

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

function typeOf(end: End): string {
  if (ArrayBuffer.isView(end)) return 'buffer';
  return 'mappings' in end ? common(end.mappings.map(({ type }) => type)) : end.mapping.type;
}

/** Counts one context's transfers by route, and publishes each. */
export class TransferMeter {
  readonly #totals = new Map<string, Totals>();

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
    const fields = span && {
      call,
      source: typeOf(source),
      target: typeOf(target),
      byteLength,
      route: name,
    };
    return asPromise(start).then(
      () => {
        const totals = this.#totalsOf(name);
        totals.transfers++;
        totals.bytes += byteLength;
        if (fields) span.end(fields);
      },
      (error: unknown) => {
        // A bad argument is not the route's failure, even if its domain was the one to notice.
        if (error instanceof MemlaneError && error.code === 'INVALID_PARAM') throw error;
        this.#totalsOf(name).errors++;
        if (fields) span.fail(fields, error);
        throw error;
      },
    );
  }

  snapshot(): Record<string, RouteStats> {
    return Object.fromEntries(Array.from(this.#totals, ([name, totals]) => [name, { ...totals }]));
  }

  #totalsOf(name: string): Totals {
    let totals = this.#totals.get(name);
    if (!totals) this.#totals.set(name, (totals = { transfers: 0, bytes: 0, errors: 0 }));
    return totals;
  }
}
