// Chooses how strided elements move. `thresholds` has the measurements behind each limit.
import { thresholds } from '../../thresholds.js';

/**
 * - `kernel`: one kernel reads the source and writes the target.
 * - `dma`: the copy engines move each piece.
 * - `staged`: one kernel gathers into GPU staging memory or scatters from it, and the copy engines
 *   move that over PCIe.
 */
export type Path = 'kernel' | 'dma' | 'staged';

/** A transfer between a GPU and pinned host memory. */
export interface PcieTransfer {
  readonly byteLength: number;
  /** The number of contiguous pieces on each side. */
  readonly gpuPieces: number;
  readonly hostPieces: number;
  /** Whether the driver has `cuMemcpyBatchAsync`. */
  readonly batchCopy: boolean;
  readonly canStage: boolean;
}

/** The driver's time for each DMA: 0.5 µs in a batch, which the thresholds assume, or 2 µs alone. */
export const dmaCost = (batchCopy: boolean): number => (batchCopy ? 1 : 4);

/**
 * A kernel that reads or writes over PCIe occupies the GPU for as long as the bytes take, so it is
 * the last choice. A gather is short, but waits for another process's time slice.
 */
export function choosePciePath(transfer: PcieTransfer): Path {
  const { byteLength, gpuPieces, hostPieces, batchCopy, canStage } = transfer;
  const { minDmaBytes, minFullSpeedDmaBytes, maxUngatheredPieces, minGatheredBytes } = thresholds;
  const directCost = dmaCost(batchCopy) * Math.max(gpuPieces, hostPieces);
  const stagedCost = dmaCost(batchCopy) * hostPieces;
  const isDmaFast = directCost * minDmaBytes <= byteLength;

  if (directCost <= thresholds.maxSmallDriverCopies) return 'dma';
  if (directCost * minFullSpeedDmaBytes <= byteLength) return 'dma';
  if (isDmaFast && directCost <= maxUngatheredPieces) return 'dma';
  const gatherHelps = 2 * stagedCost <= directCost && stagedCost * minDmaBytes <= byteLength;
  if (canStage && gatherHelps && byteLength >= minGatheredBytes) return 'staged';
  return isDmaFast ? 'dma' : 'kernel';
}
