// Finds and configures libucp. A user's `UCX_*` variable overrides each of these settings.
import { existsSync, readdirSync } from 'node:fs';
import type { UcxSettings } from '@memlane/native';
import { MemlaneError, type Config } from '@memlane/topology';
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
});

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

/** Loads UCX, unless it is already loaded, and returns its minor version. */
function loadUcx({ ucxLibrary }: Config): number {
  // UCX hooks mmap to invalidate its RDMA registration cache, which TCP does not need.
  const hooks = rdmaDevices().length > 0 ? [] : ['UCX_MEM_EVENTS=n'];
  let version: readonly number[];
  try {
    version = addon.ucxLoad(ucxLibrary ?? defaultLibrary(), [...processSettings, ...hooks]);
  } catch (error) {
    const cause = (error as MemlaneError).cause as Error;
    const message = `The network needs UCX, which does not load (${cause.message}); ${cure}`;
    throw new MemlaneError('UNSUPPORTED', message, { cause });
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
