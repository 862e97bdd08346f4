// Loads a safetensors checkpoint into a tensor set.
import { fileURLToPath } from 'node:url';
import { checkFunction, checkOptions, invalidValue } from '@memlane/topology';
import type { AllocateAsyncOptions, Mapping } from '@memlane/transport';
import {
  allocateOptionNames,
  checkNotAborted,
  releaseAll,
  whileUsing,
} from '@memlane/transport/internal';
import type { Context } from '../context/context.js';
import { Memory } from '../memory/memory.js';
import { allocateAsync, checkPlacement } from '../memory/sources.js';
import { setOwning } from '../tensor-sets/sources.js';
import type { TensorSet } from '../tensor-sets/tensor-set.js';
import { readCheckpoint } from './checkpoint.js';
import { place } from './chunks.js';
import { Loader, stagingBytesFor } from './loader.js';
import { SourceFile } from './source-file.js';

declare global {
  // Lets our .d.ts files compile without the DOM's types or Node's. It merges with either one.
  interface URL {
    readonly origin: string;
  }
}

export interface LoadTensorsOptions extends AllocateAsyncOptions {
  /** Called before the first read, and as the tensors' bytes arrive. If it throws, the load fails. */
  readonly onProgress?: ((loadedBytes: number, totalBytes: number) => void) | undefined;
}

export async function loadTensors(
  context: Context,
  path: string | URL,
  options: LoadTensorsOptions = {},
): Promise<TensorSet> {
  const state = context.live();
  const text = checkPath(path);
  checkOptions('loadTensors', options, [...allocateOptionNames, 'signal', 'onProgress']);
  const { onProgress, signal, ...where } = options;
  if (onProgress !== undefined) checkFunction('onProgress', onProgress);
  checkPlacement(state, where);
  const checkWanted = (): void => {
    checkNotAborted(signal);
    state.checkNotReleased();
  };
  checkWanted();

  const { shards, metadata } = await readCheckpoint(text, checkWanted);
  const { entries, runs, byteLength, dataBytes } = place(shards);
  let loadedBytes = 0;
  const advance = (more: number): void => {
    checkWanted();
    onProgress?.((loadedBytes += more), dataBytes);
  };

  const mappings: Mapping[] = [];
  const allocate = (size: number, placement: AllocateAsyncOptions): Promise<Mapping> =>
    allocateAsync(state, size, { ...placement, signal }, (mapping) => {
      mappings.push(state.resources.add(mapping));
      return mapping;
    });
  try {
    advance(0);
    const target = await allocate(Math.max(byteLength, 1), where);
    const needsStaging = !target.isHost && byteLength > 0;
    const staging = needsStaging
      ? await allocate(stagingBytesFor(state, byteLength), {
          type: 'host',
          label: 'memlane staging',
        })
      : undefined;
    const loader = new Loader(state, target, staging);
    await whileUsing(mappings, async () => {
      for (const [i, shard] of shards.entries()) {
        await SourceFile.using(shard.path, async (file) => {
          await loader.load(file, runs[i], advance);
          await file.checkVersion(shard.version);
        });
      }
    });
    // Not awaited: unpinning waits until this process has no work on the GPU.
    staging?.release();
    checkWanted();
    return setOwning(context, { memories: [new Memory(context, target)], entries, metadata });
  } catch (error) {
    await releaseAll(mappings);
    state.checkNotReleased();
    throw error;
  }
}

function checkPath(path: unknown): string {
  if (typeof path === 'string' && path !== '') return path;
  try {
    return fileURLToPath(path as URL);
  } catch {
    throw invalidValue('path', 'a path or a file: URL', path);
  }
}
