// The importer's side of a key.
import { checkBoolean, checkOptions, systemTopology, type SysDevice } from '@memlane/topology';
import type { Mapping, Opened } from '@memlane/transport';
import { checkNotAborted, openKey, releaseAll } from '@memlane/transport/internal';
import type { ContextState } from '../context/context-state.js';
import { common, openEvents, type OpenEvent } from '../diagnostics/events.js';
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
  return adoptOpened(state, 'memory', openKey(state, ticket, options), options.signal, adopt);
}

export function checkOpenOptions(call: string, options: OpenOptions): void {
  checkOptions(call, options, ['device', 'signal', 'strict']);
  const { device, signal, strict } = options;
  if (strict !== undefined) checkBoolean('strict', strict);
  if (device !== undefined) systemTopology().checkDevice('device', device);
  checkNotAborted(signal);
}

function describeOpen(
  kind: OpenEvent['kind'],
  mappings: readonly Mapping[],
): Omit<OpenEvent, 'duration'> {
  return {
    kind,
    type: common(mappings.map(({ type }) => type)),
    byteLength: mappings.reduce((sum, { byteLength }) => sum + byteLength, 0),
    route: common(mappings.map(({ domain }) => domain.name)),
  };
}

/** Releases what was opened, unless `adopt` takes it, and publishes the outcome. */
export async function adoptOpened<
  O extends { readonly mapping: Mapping; readonly members?: readonly Mapping[] },
  T,
>(
  state: ContextState,
  kind: OpenEvent['kind'],
  opening: Promise<O>,
  signal: AbortSignal | undefined,
  adopt: (opened: O) => T,
): Promise<T> {
  const span = openEvents.start();
  let opened: O | undefined;
  try {
    opened = await opening;
    signal?.throwIfAborted();
    state.checkNotReleased();
    const adopted = adopt(opened);
    span?.end(describeOpen(kind, opened.members?.length ? opened.members : [opened.mapping]));
    return adopted;
  } catch (error) {
    span?.fail({ kind }, error);
    if (opened) await releaseAll([...(opened.members ?? []), opened.mapping]);
    state.checkNotReleased();
    throw error;
  }
}
