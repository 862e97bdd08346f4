import { once } from 'node:events';
import {
  MemlaneError,
  type AllocateOptions,
  type Context,
  type TensorSet,
} from '@memlane/protocol';
import { formatCount } from '../terminal/format.js';
import { printAndFlush, printToStderr } from '../terminal/output.js';
import { withProgress } from '../terminal/progress.js';
import { interruptible } from './interruption.js';
import { describeMemory, ImporterLog, printKey } from './report.js';

/** Shares a checkpoint until SIGINT or SIGTERM, and reloads it on SIGHUP. Returns the exit status. */
export function serveTensors(
  context: Context,
  path: string,
  name: string | undefined,
  where: AllocateOptions,
): Promise<number> {
  return interruptible(async (signal) => {
    const importers = new ImporterLog(signal);
    let current: TensorSet | undefined;

    async function load(): Promise<string> {
      const set = await withProgress('Loading', 0, (onProgress) =>
        context.loadTensors(path, { ...where, onProgress, signal }),
      );
      let key: string;
      try {
        key = set.share(importers.shareOptions);
        if (name !== undefined) context.publish(name, key);
      } catch (error) {
        set.release();
        throw error;
      }
      current?.release();
      current = set;
      const what = `${formatCount(set.size, 'tensor')}, ${describeMemory(set.memories[0])}`;
      const as = name === undefined ? '' : ` as ${JSON.stringify(name)}`;
      printToStderr(
        `Sharing ${path}${as}: ${what}. Send SIGHUP to process ${process.pid} to reload, or press Ctrl-C to stop.`,
      );
      return key;
    }

    // SIGHUPs that arrive during a load cause one more load after it.
    let isReloadDue = false;
    const onHangUp = (): void => void (isReloadDue = true);
    process.on('SIGHUP', onHangUp);
    try {
      if (name !== undefined) await checkNameIsFree(context, name);
      await printKey(await load());
      while (!signal.aborted) {
        try {
          if (!(isReloadDue as boolean)) await once(process, 'SIGHUP', { signal });
          isReloadDue = false;
          await printAndFlush(await load());
        } catch (error) {
          if (!(signal.aborted as boolean))
            printToStderr(
              `The reload failed, so the old tensors stay: ${(error as Error).message}`,
            );
        }
      }
    } finally {
      process.off('SIGHUP', onHangUp);
    }
    importers.reportStop();
    return 0;
  });
}

/** Otherwise this would show only after the load, which can take minutes. */
async function checkNameIsFree(context: Context, name: string): Promise<void> {
  try {
    await context.lookup(name, { timeout: 0 });
  } catch (error) {
    if (error instanceof MemlaneError && error.code === 'TIMED_OUT') return;
    throw error;
  }
  const message = `another process has published ${JSON.stringify(name)}; stop it, or choose another name`;
  throw new MemlaneError('NAME_TAKEN', message);
}
