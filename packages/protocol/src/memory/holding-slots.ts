import type { Resource } from '@memlane/transport';
import { whileUsing } from '@memlane/transport/internal';
import { Tensor } from '../tensors/tensor.js';
import { View } from './region.js';

/**
 * Holds the channels' slots that any of `items` lie in, until an operation that has just started on
 * them settles. Holding their mapping is not enough, since a pool's slots all share one.
 */
export function holdingSlots(items: readonly unknown[], operation: Promise<void>): Promise<void> {
  let slots: Resource[] | undefined;
  for (const item of items) {
    if ((item instanceof View || item instanceof Tensor) && item.slot)
      (slots ??= []).push(item.slot);
  }
  return slots ? whileUsing(slots, () => operation) : operation;
}
