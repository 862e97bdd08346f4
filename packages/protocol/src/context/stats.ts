import { Mapping, PackedList } from '@memlane/transport';
import { StridedList } from '@memlane/transport/internal';
import type { RouteStats } from '../diagnostics/transfer-meter.js';
import type { ContextState } from './context-state.js';

/**
 * What is alive now, and the transfers so far. Memory that was released still counts while a list
 * or a transfer holds it.
 */
export interface Stats {
  /** Memory that the context allocated or wrapped. */
  readonly allocations: number;
  readonly allocationBytes: number;
  /** Memory that it opened. */
  readonly mappings: number;
  readonly mappingBytes: number;
  /** Its mem lists, and the bytes that their elements cover. */
  readonly memLists: number;
  readonly memListBytes: number;
  /** Opens of its keys that have not been released, and the bytes that they map. */
  readonly importers: number;
  readonly importerBytes: number;
  /** Its keys that can still be opened. */
  readonly keys: number;
  /** Its transfers so far, by the name of their route. */
  readonly routes: Readonly<Record<string, RouteStats>>;
}

const sum = (numbers: readonly number[]): number => numbers.reduce((total, n) => total + n, 0);
const bytesOf = (things: readonly { byteLength: number }[]): number =>
  sum(things.map(({ byteLength }) => byteLength));

export function takeStats({ resources, keys, meter }: ContextState): Stats {
  const memory = resources.alive(Mapping);
  const own = memory.filter(({ origin }) => origin !== 'opened');
  const opened = memory.filter(({ origin }) => origin === 'opened');
  const lists = [...resources.alive(PackedList), ...resources.alive(StridedList)];
  const { offers } = keys;
  const importers = offers.map((offer) => offer.importers);
  return {
    allocations: own.length,
    allocationBytes: bytesOf(own),
    mappings: opened.length,
    mappingBytes: bytesOf(opened),
    memLists: lists.length,
    memListBytes: bytesOf(lists),
    importers: sum(importers),
    importerBytes: sum(offers.map(({ byteLength }, i) => importers[i] * byteLength)),
    keys: offers.filter(({ isWithdrawn }) => !isWithdrawn).length,
    routes: meter.snapshot(),
  };
}
