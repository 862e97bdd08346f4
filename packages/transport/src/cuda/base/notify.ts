import type { Completion } from '../../base/promises.js';
import type { TransferOptions } from '../../domain/contract.js';
import { startOf } from '../../domain/extent.js';
import { notifyAfter } from '../../domain/notify.js';
import { CudaMapping } from './cuda-mapping.js';
import type { Gpu } from './gpu.js';
import type { Batch } from './stream-queue.js';

/** A counter on the same GPU is incremented on the batch's stream, which saves a round trip. */
export function notifyWithin(gpu: Gpu, batch: Batch, options: TransferOptions): Completion {
  const { notify } = options;
  const mapping = notify?.mapping;
  if (!notify || !(mapping instanceof CudaMapping) || mapping.gpu !== gpu || !mapping.hasAtomics) {
    return notifyAfter(batch.done, options);
  }
  return batch.increment(startOf(notify), 1n).done.then(() => mapping.ring());
}
