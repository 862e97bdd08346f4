// Chooses which of several receivers gets the next message.
import type { Receiver } from './receiver.js';

/** Whether messages are spread evenly over the free receivers, or packed into few. */
export type Balance = 'spread' | 'pack';

/** `receivers` ends with the one that got the last message. `size` is the record's. */
export function chooseReceiver(
  receivers: readonly Receiver[],
  balance: Balance,
  size: number,
): Receiver | undefined {
  const latest = receivers.at(-1);
  if (balance === 'pack' && latest) {
    const load = latest.loadFor(size);
    // At 0 it is busy with all that it was given, so its batch is complete.
    if (load !== 0 && load < Infinity) return latest;
  }
  let chosen: Receiver | undefined;
  let minLoad = Infinity;
  for (const receiver of receivers) {
    const load = receiver.loadFor(size);
    if (load >= minLoad) continue;
    chosen = receiver;
    minLoad = load;
  }
  return chosen;
}
