import { yieldIfDue } from '../base/polling.js';
import { repeatInParallel } from '../base/promises.js';
import type { TransferOptions } from '../domain/contract.js';
import { opsOf } from '../domain/declare-ops.js';
import type { Mapping } from '../domain/mapping.js';
import { allowAbort, pieceOptions } from '../domain/memory-domain.js';
import { checkNotify, notifyAfter } from '../domain/notify.js';
import type { DomainOps } from '../domain/ops.js';
import { PackedList, type Run } from '../domain/packed-list.js';
import { Pairs } from '../domain/pairs.js';
import { domainFor, routeList, type Route } from '../domain/routes.js';
import { RowReader, type Cursor } from './rows.js';
import { SliceReader } from './slices.js';
import type { Block } from './strided-list.js';
import type { StridedPairs } from './strided-pairs.js';

type Copy = NonNullable<DomainOps['copyStrided']>;

interface Plan {
  readonly route: Route;
  readonly copy: Copy;
}

/** A model's layers are many mappings, and to route them anew would take longer than the copy. */
const plans = new WeakMap<readonly Mapping[], Plan>();

const copyWithoutStrides: Copy = (pairs, options) =>
  notifyAfter(copyAsPieces(SliceReader.ofPairs(pairs), options), options);

function planOf({ mappings }: StridedPairs): Plan {
  let plan = plans.get(mappings);
  if (!plan) {
    const route = domainFor(mappings);
    plan = { route, copy: (route && opsOf(route).copyStrided) ?? copyWithoutStrides };
    plans.set(mappings, plan);
  }
  return plan;
}

export const routeOfStrided = (pairs: StridedPairs): Route => planOf(pairs).route;

/** Copies through a domain that follows strides, or else as plain pieces. The caller holds `pairs`. */
export async function routeStrided(pairs: StridedPairs, options: TransferOptions): Promise<void> {
  const { copy } = planOf(pairs);
  const counter = checkNotify(options);
  counter?.beginUse();
  try {
    if (options.signal) await allowAbort(options.signal);
    await (pairs.byteLength > 0 ? copy(pairs, options) : notifyAfter(undefined, options));
  } finally {
    counter?.endUse();
  }
}

/** Bounds the memory of the plain lists. One batch is listed while another moves. */
const batch = { bytes: Infinity, pieces: 16384 };
const batchesInFlight = 2;

/** Copies with plain lists, which every domain takes. It leaves `notify` to the caller. */
export function copyAsPieces(slices: SliceReader<Block>, options: TransferOptions): Promise<void> {
  const rows = new RowReader(slices);
  return repeatInParallel(
    batchesInFlight,
    () => rows.isDone,
    async () => {
      const sources: Run[] = [];
      const targets: Run[] = [];
      rows.read(batch, (pieceBytes, count) => {
        sources.push(runAt(rows.source, pieceBytes, count));
        targets.push(runAt(rows.target, pieceBytes, count));
      });
      using source = new PackedList(sources);
      using target = new PackedList(targets);
      using pieces = new Pairs({ list: source, name: 'source' }, { list: target, name: 'target' });
      await routeList(pieces, pieceOptions(options));
      await yieldIfDue();
    },
  );
}

function runAt({ mapping, offset, stride }: Cursor, byteLength: number, count: number): Run {
  return { mapping: mapping as Mapping, offset, byteLength, stride, count };
}
