// What `share` prints.
import type { Importer, Memory, ShareOptions } from '@memlane/protocol';
import { formatSize } from '@memlane/topology';
import { formatCount } from '../terminal/format.js';
import { printAndFlush, printToStderr } from '../terminal/output.js';

export const describeMemory = ({ byteLength, device }: Memory): string =>
  `${formatSize(byteLength)} ${device ? `on ${String(device)}` : 'in host memory'}`;

export async function printKey(key: string): Promise<void> {
  if (!(await printAndFlush(key))) throw new Error('stopped, because the key could not be written');
}

/** Reports importers on stderr as they arrive and leave, until `stopped` aborts. */
export class ImporterLog {
  readonly shareOptions: ShareOptions = {
    access: 'read',
    onOpen: (importer) => this.#report(importer, 'arrived', 1),
    onClose: (importer) => this.#report(importer, 'left', -1),
  };
  readonly #stopped: AbortSignal;
  #count = 0;

  constructor(stopped: AbortSignal) {
    this.#stopped = stopped;
  }

  reportStop(): void {
    const count = this.#count;
    const stillHeld =
      count > 0
        ? ` The memory stays allocated until its ${formatCount(count, 'importer')} release${count === 1 ? 's' : ''} it.`
        : '';
    printToStderr(`Stopped: the key can no longer be opened.${stillHeld}`);
  }

  #report({ pid }: Importer, event: string, change: number): void {
    this.#count += change;
    const who = pid === 0 ? 'A process in another container' : `Process ${pid}`;
    if (!this.#stopped.aborted)
      printToStderr(`${who} ${event} (${formatCount(this.#count, 'importer')})`);
  }
}
