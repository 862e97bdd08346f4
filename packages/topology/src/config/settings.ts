import { availableParallelism } from 'node:os';

import { choice, count, flag, names, path, size, time, type ValueType } from './value-types.js';

/** The settings of a context. Each is an option and a `MEMLANE_*` variable. */
export interface Config {
  /** The names of the memory domains to use; `null` for all of them. */
  readonly transports: readonly string[] | null;
  /** Whether to retain a GPU's primary CUDA context when the process has not made it active. */
  readonly retainPrimaryContext: boolean;
  /** The directory for the Unix socket that serves keys; `null` for an abstract socket. */
  readonly socketDir: string | null;
  /** The timeout for the owner's reply when opening a key, in milliseconds. */
  readonly openTimeout: number;
  /** Milliseconds without a response after which a peer on another machine is considered gone. */
  readonly peerTimeout: number;
  /** The path of `libucp.so.0`; `null` to search for it. */
  readonly ucxLibrary: string | null;
  /** Milliseconds to poll a transfer or a wait before handing it to a background thread. */
  readonly spinTime: number;
  /** The maximum pinned memory per GPU for staging pageable buffers, in bytes. */
  readonly stagingBytes: number;
  /** The maximum GPU memory per GPU for gathering scattered pieces before a DMA, in bytes. */
  readonly gpuStagingBytes: number;
  /** How many threads copy host memory. */
  readonly copyThreads: number;
}

/** The definition of a setting. `default` is text, parsed like the environment variable. */
export interface Declaration<T> {
  readonly variable: string;
  readonly type: ValueType<T>;
  readonly default: string;
  readonly help: string;
}

/** The definition of each option of {@link Config}. */
export const declarations: { readonly [Option in keyof Config]: Declaration<Config[Option]> } = {
  transports: {
    variable: 'MEMLANE_TRANSPORTS',
    type: names,
    default: 'all',
    help: 'The memory domains to use.',
  },
  retainPrimaryContext: {
    variable: 'MEMLANE_RETAIN_PRIMARY_CONTEXT',
    type: flag,
    default: 'yes',
    help: "Retain a GPU's primary CUDA context when the process has not made it active.",
  },
  socketDir: {
    variable: 'MEMLANE_SOCKET_DIR',
    type: path('folder'),
    default: 'none',
    help:
      'The directory for the Unix socket that serves keys. Set it to a shared volume to share ' +
      'memory between containers. With none, the socket is abstract: it leaves nothing on disk, ' +
      'but both processes must be in the same network namespace.',
  },
  openTimeout: {
    variable: 'MEMLANE_OPEN_TIMEOUT',
    type: time(1),
    default: '10s',
    help: 'How long to wait for the owner to reply when opening a key.',
  },
  peerTimeout: {
    variable: 'MEMLANE_PEER_TIMEOUT',
    type: time(1000),
    default: '10s',
    help: 'How long a peer on another machine may be unresponsive before it is considered gone.',
  },
  ucxLibrary: {
    variable: 'MEMLANE_UCX_LIBRARY',
    type: path('file'),
    default: 'none',
    help:
      "The path of UCX's libucp.so.0. A process loads only one copy. With none, memlane searches " +
      "the active conda environment, then the system's library path.",
  },
  spinTime: {
    variable: 'MEMLANE_SPIN_TIME',
    type: time(0),
    default: '1ms',
    help:
      'The longest that the event loop polls a transfer, a wait or an open before it sleeps. It ' +
      'polls less while the CPU is contended or the loop is busy. 0 disables this polling.',
  },
  stagingBytes: {
    variable: 'MEMLANE_STAGING_BYTES',
    type: size(1 << 20),
    default: '64MiB',
    help: 'The maximum pinned memory per GPU for staging pageable buffers.',
  },
  gpuStagingBytes: {
    variable: 'MEMLANE_GPU_STAGING_BYTES',
    type: size(0),
    default: '512MiB',
    help:
      'The maximum GPU memory per GPU in which scattered pieces are packed to cross PCIe. It is ' +
      'taken when needed, and freed after a second without use. Less than 2 MiB turns it off.',
  },
  copyThreads: {
    variable: 'MEMLANE_COPY_THREADS',
    type: count(1, 64, () => Math.min(Math.max(Math.floor(availableParallelism() / 2), 1), 8)),
    default: 'auto',
    help: 'How many threads copy host memory. auto is half of the usable CPUs, from 1 to 8.',
  },
};

/** The log levels, from the quietest. Each includes those before it. */
export const logLevels = Object.freeze(['silent', 'error', 'warn', 'info', 'debug'] as const);

/** The log's verbosity. */
export type LogLevel = (typeof logLevels)[number];

/** The log level is process-wide, so it has an environment variable but no context option. */
export const logLevelDeclaration: Declaration<LogLevel> = {
  variable: 'MEMLANE_LOG_LEVEL',
  type: choice(logLevels),
  default: 'warn',
  help: 'The verbosity of the log on stderr, for the whole process.',
};

/** The keys of {@link Config}. */
export const configOptionNames = Object.freeze(Object.keys(declarations) as (keyof Config)[]);

/** A description of a setting, for documentation and help texts. */
export interface Setting {
  /** Its key in {@link Config}; `null` for a process-wide setting. */
  readonly option: keyof Config | null;
  readonly variable: string;
  /** A short description of the values that the variable accepts. */
  readonly type: string;
  /** The default, in the syntax of the environment variable. */
  readonly default: string;
  readonly help: string;
}

function toSetting(option: Setting['option'], declaration: Declaration<unknown>): Setting {
  return Object.freeze({ option, ...declaration, type: declaration.type.syntax });
}

/** Every setting as plain data, to generate documentation and help from. */
export const settings: readonly Setting[] = Object.freeze([
  ...configOptionNames.map((option) => toSetting(option, declarations[option])),
  toSetting(null, logLevelDeclaration),
]);
