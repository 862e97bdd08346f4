import { addon } from '../../base/addon.js';
import type { HostCopier } from '../../base/host-copier.js';
import { inParallel, Semaphore } from '../../base/promises.js';
import { releaseAll, Resource } from '../../base/resource.js';
import { roundUp } from '../../base/segments.js';
import { withAddress } from '../../domain/addresses.js';
import { detachedError, isView, startOf, type Side } from '../../domain/extent.js';
import { thresholds } from '../../thresholds.js';
import type { Block } from './arena.js';
import type { Gpu } from './gpu.js';
import { devicePointerOf, PinnedSlab } from './slabs.js';

/** The staging memory has 16 equal shares: 12 staging buffers, and 4 shares for small copies. */
const shares = 16;
const stageCount = 12;

/** Moves pageable host memory to and from a GPU through a bounded amount of pinned memory. */
export class Staging extends Resource {
  readonly #gpu: Gpu;
  readonly #copier: HostCopier;
  readonly #stageBytes: number;
  readonly #slots = new Semaphore(stageCount);
  readonly #idleStages: PinnedSlab[] = [];
  #smallBytesLeft: number;

  constructor(gpu: Gpu, maxBytes: number, copier: HostCopier) {
    super('staging memory');
    this.#gpu = gpu;
    this.#copier = copier;
    const share = Math.floor(maxBytes / shares / 4096) * 4096;
    this.#stageBytes = Math.min(share, thresholds.maxPieceBytes);
    this.#smallBytesLeft = share * (shares - stageCount);
    this.defer(() => releaseAll(this.#idleStages));
  }

  upload(source: Side, target: number, kernels?: boolean): Promise<void> {
    const { byteLength } = source;
    const { queues } = this.#gpu;
    if (this.#isSmall(byteLength)) {
      return this.#withBlock(byteLength, (block) => {
        addon.copyHost(isView(source) ? source : startOf(source), block.start, byteLength);
        return queues.small.batch.copy(devicePointerOf(block), target, byteLength, kernels).done;
      });
    }
    return this.#inPieces(source, async (host, stage, offset, length) => {
      await this.#copier.copyOnOneThread(host, stage, length);
      await queues.upload.batch.driverCopy(stage, target + offset, length).done;
    });
  }

  download(source: number, target: Side, kernels?: boolean): Promise<void> {
    const { byteLength } = target;
    const { queues } = this.#gpu;
    if (this.#isSmall(byteLength)) {
      return this.#withBlock(byteLength, async (block) => {
        await queues.small.batch.copy(source, devicePointerOf(block), byteLength, kernels).done;
        if (isView(target) && target.buffer.byteLength === 0) throw detachedError('target');
        addon.copyHost(block.start, isView(target) ? target : startOf(target), byteLength);
      });
    }
    return this.#inPieces(target, async (host, stage, offset, length) => {
      await queues.download.batch.driverCopy(source + offset, stage, length).done;
      await this.#copier.copyOnOneThread(stage, host, length);
    });
  }

  #isSmall(byteLength: number): boolean {
    return byteLength <= Math.min(thresholds.maxSmallStagedBytes, this.#smallBytesLeft);
  }

  async #withBlock(
    byteLength: number,
    use: (block: Block<PinnedSlab>) => Promise<void>,
  ): Promise<void> {
    const block = this.#gpu.scratch.allocate(byteLength);
    this.#smallBytesLeft -= byteLength;
    try {
      await use(block);
    } finally {
      this.#smallBytesLeft += byteLength;
      void this.#gpu.scratch.free(block);
    }
  }

  #inPieces(
    side: Side,
    move: (host: number, stage: number, offset: number, length: number) => Promise<void>,
  ): Promise<void> {
    const { byteLength } = side;
    const evenly = Math.max(roundUp(byteLength / stageCount, 4096), thresholds.minPieceBytes);
    const pieceBytes = Math.min(evenly, this.#stageBytes);
    return withAddress(side, (host) =>
      inParallel(Math.ceil(byteLength / pieceBytes), stageCount, (piece) => {
        const offset = piece * pieceBytes;
        const length = Math.min(pieceBytes, byteLength - offset);
        return this.#withStage((stage) => move(host + offset, stage, offset, length));
      }),
    );
  }

  #withStage(use: (start: number) => Promise<void>): Promise<void> {
    return this.#slots.run(async () => {
      const stage =
        this.#idleStages.pop() ??
        (await PinnedSlab.createAsync(this.#gpu.context, this.#stageBytes));
      try {
        await use(stage.start);
      } finally {
        this.#idleStages.push(stage);
      }
    });
  }
}
