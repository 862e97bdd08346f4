import type { Addressed, Fd } from '@memlane/native';
import { addon } from '../base/addon.js';
import { Resource } from '../base/resource.js';

const pageBytes = 4096;

export const mapDoorbellPage = (fd: Fd): Addressed => addon.mapHost(fd, pageBytes, 'read-write');

/**
 * A counter in a shared host page, one for each GPU allocation. A thread cannot sleep on GPU
 * memory, so whoever adds to a counter there also rings the doorbell, which wakes the waiters in
 * every process before their next poll.
 */
export class Doorbell<Page extends Addressed = Addressed> extends Resource {
  /** The owner sends this with each key. An importer may use it only while it unpacks the key. */
  readonly fd: Fd;
  readonly address: number;
  protected readonly page: Page;

  /**
   * @param map Maps the page, which starts with the counter.
   * @param source The page that came with a key, or the name of a new page's `memfd`.
   */
  constructor(map: (fd: Fd) => Page, source?: Fd | string) {
    super('doorbell');
    this.fd =
      typeof source === 'object' ? source : this.own(addon.createSharedMemory(pageBytes, source));
    this.page = this.releaseOnError(() => this.own(map(this.fd)));
    this.address = Number(this.page.address);
  }

  /** The count after the next ring. Read it before the counters, or a ring could be missed. */
  get nextRing(): bigint {
    return BigInt.asUintN(64, addon.counterLoad(this.address) + 1n);
  }

  ring(): void {
    addon.counterAdd(this.address, 1n);
  }
}
