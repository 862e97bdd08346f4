declare const kind: unique symbol;

/** Owns a native resource until it is released or garbage collected, or its thread ends. */
export interface Handle<Kind extends string = string> {
  readonly [kind]: Kind;
}

/** A handle to a resource that has an address. */
export interface Addressed<Kind extends string = string> extends Handle<Kind> {
  readonly address: bigint;
}

/** A handle whose callback is called until the handle is released. */
export type Watch = Handle<'watch'>;

/** An address. A number is cheaper to pass, and holds any address of host or CUDA memory. */
export type Address = bigint | number;

/** What the addon throws, and rejects with. */
export interface NativeError extends Error {
  readonly source:
    'argument' | 'system' | 'library' | 'cuda' | 'nvrtc' | 'ze' | 'network' | 'ucx' | 'peer';
  /** The source's error name, such as `EMFILE` or `CUDA_ERROR_OUT_OF_MEMORY`. */
  readonly code: string;
}

export interface CoreFunctions {
  /** Invalidates the handle. A slow release runs on another thread, and returns a promise. */
  release(handle: Handle): Promise<void> | undefined;
  /**
   * Calls `callback` when a driver call fails to release a resource, which may then have leaked.
   * Of several watches in a process, only the oldest is called.
   */
  watchReleaseFailures(callback: (error: NativeError) => void): Watch;
  /** Sets whether the handle's callback keeps the event loop running. By default it does not. */
  keepAlive(handle: Handle, keep: boolean): void;
  /**
   * Sets whether this thread's releases that wait for an idle GPU keep the event loop running. By
   * default they do.
   */
  keepAliveForGpuReleases(keep: boolean): void;
  /** Tells the garbage collector how many bytes outside its heap a collection could free. */
  reportExternalMemory(totalBytes: number): void;
  /** Numbers PCI bus ids from 0, in order of first use. Every thread gets the same numbers. */
  internBusId(busId: string): number;
  /** Lets any other thread that is waiting for this CPU run first. */
  yieldCpu(): void;
  /** A random number that is the same in every thread of this process. */
  processToken(): bigint;
}
