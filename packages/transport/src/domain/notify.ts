// A transfer's `notify` counter, which may be in any domain's memory.
import { MemlaneError } from '@memlane/topology';
import { asPromise, type Completion } from '../base/promises.js';
import type { TransferOptions } from './contract.js';
import { opsOf, requireOps } from './declare-ops.js';
import { checkCounter } from './extent.js';
import type { Mapping } from './mapping.js';

/** Adds 1 to the transfer's counter, if it has one, once `moved` has completed. */
export function notifyAfter(moved: Completion, { notify }: TransferOptions): Completion {
  if (!notify) return moved;
  const add = (): Completion => requireOps(notify.mapping.domain, 'counters').add(notify, 1n);
  return moved ? moved.then(add) : asPromise(add);
}

/** Checks that the transfer's counter, if it has one, can be added to. Returns its mapping. */
export function checkNotify({ notify, kernels }: TransferOptions): Mapping | undefined {
  if (!notify) return undefined;
  checkCounter(notify);
  notify.mapping.checkWritable();
  if (kernels === false && notify.mapping.type.startsWith('cuda')) {
    const message =
      'Adding to a counter in CUDA memory takes a kernel, but kernels is false; notify a counter in host memory';
    throw new MemlaneError('INVALID_PARAM', message);
  }
  opsOf(notify.mapping.domain).counters?.checkAdd?.(notify);
  return notify.mapping;
}
