// Keys that are found by name.
import { checkOptions } from '@memlane/topology';
import { checkName, checkNotAborted, nextKey } from '@memlane/transport/internal';
import type { SignalOptions } from '../channels/progress.js';
import type { ContextState } from '../context/context-state.js';
import type { Context } from '../context/context.js';
import { ResourceHandle } from '../context/resource-handle.js';
import { cleanKey } from '../keys/key-text.js';
import { checkWaitOptions, type WaitOptions } from '../memory/waits.js';

/** A key under a name. It lasts until it is released or replaced, even if this object is dropped. */
export class Publication extends ResourceHandle {
  readonly #name: string;

  /** @internal */
  constructor({ names, resources }: ContextState, name: string, key: string) {
    super(resources.add(names.publish(checkName(name), cleanKey(key))));
    this.#name = name;
    this.keep();
  }

  get name(): string {
    return this.#name;
  }
}

export const lookup = (state: ContextState, name: string, options?: WaitOptions): Promise<string> =>
  nextKey(state, checkName(name), checkWaitOptions('lookup', options));

export async function* watch(
  context: Context,
  name: string,
  options: SignalOptions = {},
): AsyncGenerator<string, void, undefined> {
  checkName(name);
  checkOptions('watch', options, ['signal']);
  for (let key: string | undefined; ;) {
    const signal = checkNotAborted(options.signal);
    key = await nextKey(context.live(), name, { previous: key, signal });
    yield key;
  }
}
