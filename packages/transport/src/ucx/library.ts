// Finds and configures libucp. A user's `UCX_*` variable overrides each of these settings.
import { existsSync, readdirSync } from 'node:fs';
import type { NativeError, UcxSettings } from '@memlane/native';
import { MemlaneError, type Config, type ErrorCode } from '@memlane/topology';
import { addon } from '../base/addon.js';

const soname = 'libucp.so.0';
const oldestMinor = 16;

const cure =
  'install it with `conda install -c conda-forge ucx`, and activate that environment or set MEMLANE_UCX_LIBRARY';

/** Variables that UCX reads once, when it is loaded. */
const processSettings = [
  // UCX must not install signal handlers, print, or serve its virtual file system.
  'UCX_ERROR_SIGNALS=',
  'UCX_HANDLE_ERRORS=none',
  'UCX_DEBUG_SIGNO=0',
  'UCX_LOG_LEVEL=fatal',
  'UCX_MEM_LOG_LEVEL=fatal',
  'UCX_VFS_ENABLE=n',
  // UCX is given only host memory, so it need not touch a GPU's driver.
  'UCX_MODULES=^cuda,rocm,ze,gda,gaudi',
  'UCX_MEMTYPE_CACHE=n',
];

/**
 * Large enough for the longest message, which UCX's default of 8 KiB would split into many sends.
 */
const tcpSegment = '272K';

const linkSettings = (): Record<string, string> => ({
  // A machine's other interfaces, such as a container bridge, may not lead to the peer.
  NET_DEVICES: ['{interface}', ...rdmaDevices()].join(','),
  TCP_AF_PRIO: '{family}',
  // On one machine memlane has its own transports. UCX's would let any process ptrace this one.
  TLS: '^sm,self',
  // UCX's TCP put writes to whatever address its sender names.
  TCP_PUT_ENABLE: 'n',
  TCP_TX_SEG_SIZE: tcpSegment,
  TCP_RX_SEG_SIZE: tcpSegment,
  // Connect without blocking, so that a firewall that drops packets cannot hang a link's thread.
  TCP_CONN_NB: 'y',
  TCP_BRIDGE_ENABLE: 'y',
  // TCP keep-alive on the key's own connection detects a dead peer, and wakes no thread.
  KEEPALIVE_INTERVAL: 'inf',
  TCP_KEEPIDLE: 'inf',
  // A thread that forks would purge the registration cache while a link's thread reads it.
  RCACHE_PURGE_ON_FORK: 'n',
});

/** The user's own `UCX_*` variables that can keep a link from connecting, as `NAME=value`. */
export const userVariables = (): string =>
  Object.entries(process.env)
    .filter(([name]) => /^UCX_(?!(MEM_)?LOG_|WARN_|DEBUG_|ERROR_|HANDLE_ERRORS)/.test(name))
    .map(([name, value = '']) => `${name}=${value.slice(0, 100)}`)
    .slice(0, 20)
    .join(' ');

function listing(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}

/** The ports of InfiniBand and RoCE adapters, as UCX names them. */
function rdmaDevices(): string[] {
  const root = '/sys/class/infiniband';
  return listing(root).flatMap((name) =>
    listing(`${root}/${name}/ports`).map((port) => `${name}:${port}`),
  );
}

/** An active conda environment goes first, since a system's UCX is often too old. */
function defaultLibrary(): string {
  const { CONDA_PREFIX } = process.env;
  const inConda = `${String(CONDA_PREFIX)}/lib/${soname}`;
  return CONDA_PREFIX && existsSync(inConda) ? inConda : soname;
}

function loadError(error: MemlaneError): MemlaneError {
  const cause = error.cause as NativeError;
  const explained = (code: ErrorCode, message: string): MemlaneError =>
    new MemlaneError(code, `The network needs ${message}`, { cause });
  if (cause.code === 'ENOENT')
    return explained('UNSUPPORTED', `/proc to guard UCX's ports (${cause.message}); mount it`);
  if (cause.source !== 'library') return error;
  // The words of glibc's dlopen when mmap or malloc fails.
  if (/failed to map segment|cannot (map|allocate)/i.test(cause.message))
    return explained('LIMIT', `address space for UCX (${cause.message}); raise \`ulimit -v\``);
  return explained('UNSUPPORTED', `UCX, which does not load (${cause.message}); ${cure}`);
}

/** Loads UCX, unless it is already loaded, and returns its minor version. */
function loadUcx({ ucxLibrary }: Config): number {
  // UCX hooks mmap to invalidate its RDMA registration cache, which TCP does not need.
  const hooks = rdmaDevices().length > 0 ? [] : ['UCX_MEM_EVENTS=n'];
  let version: readonly number[];
  try {
    version = addon.ucxLoad(ucxLibrary ?? defaultLibrary(), [...processSettings, ...hooks]);
  } catch (error) {
    throw loadError(error as MemlaneError);
  }
  const [major, minor] = version;
  if (major === 1 && minor >= oldestMinor) return minor;
  const message = `The network needs UCX 1.${oldestMinor} or a later 1.x, not ${version.join('.')}; ${cure}`;
  throw new MemlaneError('UNSUPPORTED', message);
}

/** Throws `UNSUPPORTED` if no supported version of UCX can be loaded. */
export function setUpUcx(config: Config): UcxSettings {
  const minor = loadUcx(config);
  const values = Object.entries(linkSettings())
    .filter(([name]) => process.env[`UCX_${name}`] === undefined)
    // UCX 1.16 takes a transport's settings without their prefix.
    .map(([name, value]) => `${minor === 16 ? name.replace(/^TCP_/, '') : name}=${value}`);
  return addon.ucxSettings(values, config.peerTimeout, config.spinTime);
}
