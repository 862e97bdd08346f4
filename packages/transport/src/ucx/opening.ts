import { lookup } from 'node:dns/promises';
import type { UcxSettings } from '@memlane/native';
import { MemlaneError } from '@memlane/topology';
import { onAbort } from '../base/abort.js';
import { Deferred } from '../base/promises.js';
import { startTimeout } from '../base/timeout.js';
import type { Ticket, Listener } from '../domain/network.js';
import type { Grant } from '../keys/messages.js';
import { formatListener } from '../keys/ticket.js';
import { Link } from './link.js';

/** Connects to the owner at `listener`, within `timeout` milliseconds. */
export async function openLink(
  settings: () => UcxSettings,
  ticket: Ticket,
  listener: Listener,
  timeout: number,
  signal?: AbortSignal,
): Promise<{ link: Link; grant: Grant }> {
  let link: Link | undefined;
  const aborted = new Deferred<never>();
  const cancelTimeout = startTimeout(timeout, () =>
    aborted.reject(timedOut(listener, timeout, link?.wasAnswered ?? false)),
  );
  const stopListening = onAbort(signal, () => aborted.reject(signal?.reason));
  try {
    const ip = await Promise.race([addressOf(listener), aborted.promise]);
    link = new Link(settings(), ticket, listener, ip);
    return { link, grant: await Promise.race([link.granted, aborted.promise]) };
  } catch (error) {
    link?.release();
    await link?.released;
    throw error;
  } finally {
    cancelTimeout();
    stopListening();
  }
}

async function addressOf({ host }: Listener): Promise<string> {
  try {
    // Prefer IPv4: a host that has both kinds of address more often listens on that one.
    return (await lookup(host, { verbatim: false })).address;
  } catch (cause) {
    const message = `This key's owner is at ${host}, which cannot be resolved here; have it set listen.advertise to a name that can`;
    throw new MemlaneError('UNREACHABLE', message, { cause });
  }
}

function timedOut(listener: Listener, timeout: number, wasAnswered: boolean): MemlaneError {
  const problem = wasAnswered
    ? `answered, but UCX did not connect in ${timeout} ms; open UCX's ports in both directions`
    : `did not answer in ${timeout} ms; check the route and the firewall`;
  const message = `The key's owner at ${formatListener(listener)} ${problem}, or raise openTimeout`;
  return new MemlaneError('TIMED_OUT', message);
}
