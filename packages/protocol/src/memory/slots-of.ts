// A channel's slots share one mapping, so holding the mapping does not keep a slot from being reused.
import type { Resource } from '@memlane/transport';
import { whileUsing } from '@memlane/transport/internal';
import { Tensor } from '../tensors/tensor.js';
import { Blocks } from './blocks.js';
import { View } from './region.js';

const none: readonly Resource[] = [];

/** The slots that a region, a tensor or blocks lie in. Anything else has none. */
export function slotsOf(item: unknown): readonly Resource[] {
  if (item instanceof View || item instanceof Tensor) return item.slot ? [item.slot] : none;
  return item instanceof Blocks ? item.slots : none;
}

/** Holds the slots of `items` until an operation that has just started on them settles. */
export function holdingSlots(items: readonly unknown[], operation: Promise<void>): Promise<void> {
  let slots = none;
  for (const item of items) {
    const more = slotsOf(item);
    if (more !== none) slots = [...slots, ...more];
  }
  return slots === none ? operation : whileUsing(slots, () => operation);
}
