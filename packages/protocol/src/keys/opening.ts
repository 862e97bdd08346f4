// The importer's side of a key.
import { checkBoolean, checkOptions, systemTopology, type SysDevice } from '@memlane/topology';
import type { Mapping, Opened } from '@memlane/transport';
import { checkNotAborted, openKey, releaseAll } from '@memlane/transport/internal';
import type { ContextState } from '../context/context-state.js';
import { parseKey } from './key-text.js';

export interface OpenOptions {
  /**
   * The GPU that will use the memory; by default, the one that it is on. Ignored across a network.
   */
  readonly device?: SysDevice | undefined;
  readonly signal?: AbortSignal | undefined;
  /**
   * Makes the `arrayBuffer` of a `'read'` key read-only instead of copy-on-write. It then always
   * shows the owner's bytes, even if it is pinned, but a store to it crashes the process.
   */
  readonly strict?: boolean | undefined;
}

/** Calls `adopt` in the same tick as the last check that the context has not been released. */
export async function open<T>(
  state: ContextState,
  key: string,
  options: OpenOptions = {},
  adopt: (opened: Opened) => T,
): Promise<T> {
  const ticket = parseKey(key);
  checkOpenOptions('open', options);
  return adoptOpened(state, openKey(state, ticket, options), options.signal, adopt);
}

export function checkOpenOptions(call: string, options: OpenOptions): void {
  checkOptions(call, options, ['device', 'signal', 'strict']);
  const { device, signal, strict } = options;
  if (strict !== undefined) checkBoolean('strict', strict);
  if (device !== undefined) systemTopology().checkDevice('device', device);
  checkNotAborted(signal);
}

/** Releases what was opened, unless `adopt` takes it. */
export async function adoptOpened<O extends Opened & { readonly members?: readonly Mapping[] }, T>(
  state: ContextState,
  opening: Promise<O>,
  signal: AbortSignal | undefined,
  adopt: (opened: O) => T,
): Promise<T> {
  let opened: O | undefined;
  try {
    opened = await opening;
    signal?.throwIfAborted();
    state.checkNotReleased();
    return adopt(opened);
  } catch (error) {
    if (opened) await releaseAll([...(opened.members ?? []), opened.mapping]);
    state.checkNotReleased();
    throw error;
  }
}
