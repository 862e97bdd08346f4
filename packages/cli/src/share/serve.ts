import { once } from 'node:events';
import type { AllocateOptions, Context } from '@memlane/protocol';
import type { Content } from '../content/content.js';
import { load } from '../content/load.js';
import { printToStderr } from '../terminal/output.js';
import { withProgress } from '../terminal/progress.js';
import { interruptible } from './interruption.js';
import { describeMemory, ImporterLog, printKey } from './report.js';

/** Loads the content, and shares it until SIGINT or SIGTERM. Returns the exit status. */
export function serve(context: Context, content: Content, where: AllocateOptions): Promise<number> {
  return interruptible(async (signal) => {
    const { name, byteLength } = content;
    const memory = context.allocate(byteLength, where);
    await withProgress('Loading', byteLength, (onProgress) =>
      load(context, content, memory, { onProgress, signal }),
    );
    signal.throwIfAborted();
    const interrupted = once(signal, 'abort');

    const importers = new ImporterLog(signal);
    const key = memory.share(importers.shareOptions);
    printToStderr(`Sharing ${name}, ${describeMemory(memory)}. Press Ctrl-C to stop.`);
    await printKey(key);
    await interrupted;
    importers.reportStop();
    return 0;
  });
}
