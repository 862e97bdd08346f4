// The layout of the demo's pool: an array of equal slots, followed by an 8-byte counter.
import type { Content } from '../content/content.js';
import { generatedContent } from '../content/generated.js';
import { shuffled } from '../shuffled.js';

export const blockBytes = 32 << 10;

export const kvCacheBlocks: Content = generatedContent(
  'generated KV-cache blocks',
  4096 * blockBytes,
);

export interface Layout {
  readonly byteLength: number;
  /** The slot of each block. The last block may be short. */
  readonly slots: Uint32Array;
  readonly counterOffset: number;
  readonly poolBytes: number;
}

export function shuffledLayout(byteLength: number): Layout {
  const slots = shuffled(Math.ceil(byteLength / blockBytes));
  const counterOffset = slots.length * blockBytes;
  return { byteLength, slots, counterOffset, poolBytes: counterOffset + 8 };
}
