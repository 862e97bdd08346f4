// Loads a checkpoint and hands it to a worker, beside safetensors and torch.multiprocessing.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Context } from '@memlane/protocol';
import type { Figure, Figures } from './figures.js';
import { scratch, Worker } from './programs.js';

export class TensorSets {
  readonly ready: Promise<void>;
  readonly #context: Context;
  readonly #folder = join(scratch, 'checkpoint');
  readonly #peer = Worker.python('tensor_sets.py');

  constructor(context: Context, isQuick: boolean) {
    this.#context = context;
    mkdirSync(this.#folder);
    // A width of 2,048 makes 8 GiB.
    this.ready = this.#peer.call('save', this.#folder, isQuick ? 128 : 2048);
  }

  async measure(): Promise<Figures> {
    await this.ready;
    const start = performance.now();
    const set = await this.#context.loadTensors(this.#folder, { type: 'cuda' });
    const seconds = (performance.now() - start) / 1000;
    try {
      return {
        'gpu/tensor-set/load/8GiB': { seconds },
        'safetensors/load': await this.#peer.call<Figure>('load'),
        // The worker also checks the bytes that were loaded.
        'gpu/tensor-set/state-dict/700-loaded': await this.#peer.call<Figure>(
          'send_key',
          set.share({ access: 'read' }),
        ),
        'gpu/tensor-set/state-dict/700-from-pytorch': await this.#peer.call<Figure>('send_shared'),
        'torch/state-dict': await this.#peer.call<Figure>('send_tensors'),
      };
    } finally {
      set.release();
      await set.released;
    }
  }

  close(): Promise<void> {
    return this.#peer.close();
  }
}
