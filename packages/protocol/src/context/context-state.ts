import {
  checkOptions,
  configOptionNames,
  invalidValue,
  MemlaneError,
  readConfig,
  type Config,
  type MemoryType,
  type SysDevice,
} from '@memlane/topology';
import {
  MemoryDomain,
  opsOf,
  Resource,
  type ComputeOps,
  type Network,
  type RawHandles,
} from '@memlane/transport';
import {
  BuiltInDomains,
  checkListen,
  KeyService,
  NameTable,
  type Component,
  type ListenOptions,
} from '@memlane/transport/internal';
import { TransferMeter } from '../diagnostics/transfer-meter.js';
import { allocatingDomain } from '../memory/sources.js';
import { ResourceSet } from './resource-set.js';

/** Each setting of `Config` also has a `MEMLANE_*` variable, which an option overrides. */
export interface ContextOptions extends Partial<Config> {
  /**
   * The caller's own domains, which are preferred to the built-in ones. The caller releases them.
   */
  readonly domains?: readonly MemoryDomain[] | undefined;
  /** Lets other machines open this context's keys. Without it, no TCP port is opened. */
  readonly listen?: ListenOptions | undefined;
}

/** The configuration, domains and resources behind a `Context`. */
export class ContextState extends Resource {
  readonly config: Config;
  readonly keys: KeyService;
  readonly names: NameTable;
  readonly resources = new ResourceSet();
  readonly meter = new TransferMeter();
  /** The caller's own domains that `transports` selects. */
  readonly #own: readonly MemoryDomain[];
  /** A built-in domain is left out if one of the caller's has its name. */
  readonly #ownNames: ReadonlySet<string>;
  readonly #builtIn: BuiltInDomains | undefined;
  #allDomains: readonly MemoryDomain[] | undefined;

  constructor(options: ContextOptions = {}) {
    super('context');
    checkOptions('createContext', options, [...configOptionNames, 'domains', 'listen']);
    const { domains = [], listen, ...settings } = options;
    const listenOptions = listen === undefined ? undefined : checkListen(listen);
    this.config = readConfig(settings);

    const own = checkDomains(domains);
    const isOwn = (name: string): boolean => own.some((domain) => domain.name === name);
    const named = this.config.transports;
    this.#builtIn = openBuiltIn(settings, named, isOwn);
    this.#own = own.filter(({ name }) => named?.includes(name) ?? true);
    this.#ownNames = new Set(own.map(({ name }) => name));
    this.keys = new KeyService(this.config.socketDir, this.config.spinTime);
    this.names = new NameTable(this.keys, this.config.socketDir);

    this.defer(() => this.#builtIn?.release());
    this.defer(() => {
      this.keys.release();
      return this.resources.releaseAll();
    });
    if (listenOptions)
      this.releaseOnError(() => this.keys.listen(this.#requireNetwork(), listenOptions));
  }

  /** The domains that are open so far, in order of preference. Level Zero's open on demand. */
  get openedDomains(): readonly MemoryDomain[] {
    const builtIn = this.#builtIn?.opened ?? [];
    if (this.#ownNames.size === 0) return builtIn;
    return [...this.#own, ...builtIn.filter(({ name }) => !this.#ownNames.has(name))];
  }

  /** Opens every domain, which starts Level Zero. Use it only where nothing less will do. */
  allDomains(): readonly MemoryDomain[] {
    this.#builtIn?.openIf(() => true);
    return (this.#allDomains ??= Object.freeze([...this.openedDomains]));
  }

  /** Yields the domains in order of preference, opening on the way those that `isNeeded` accepts. */
  *domainsInOrder(isNeeded: (component: Component) => boolean): Generator<MemoryDomain> {
    yield* this.#own;
    for (const domain of this.#builtIn?.inOrder(isNeeded) ?? []) {
      if (!this.#ownNames.has(domain.name)) yield domain;
    }
  }

  /** The domain that copies between two JavaScript buffers. */
  readonly hostDomain = (): MemoryDomain => allocatingDomain(this, 'host', null);

  domainNamed(name: string): MemoryDomain | undefined {
    const isNamed = (domain: { readonly name: string }): boolean => domain.name === name;
    if (!this.#ownNames.has(name)) this.#builtIn?.openIf(({ domains }) => domains.some(isNamed));
    return this.openedDomains.find(isNamed);
  }

  /** Loads the first domain that reaches other machines, or throws `UNSUPPORTED`. */
  #requireNetwork(): Network {
    for (const domain of this.openedDomains) {
      const { network } = opsOf(domain);
      if (!network) continue;
      domain.load();
      return network;
    }
    const message = 'listen needs a domain that reaches other machines; add "ucx" to transports';
    throw new MemlaneError('UNSUPPORTED', message);
  }

  /** The streams and kernels of the domain that serves `device`, or else of the first that has any. */
  computeFor(device?: SysDevice | null): ComputeOps | undefined {
    const capable = this.openedDomains.filter((domain) => opsOf(domain).compute);
    const domain =
      capable.find(({ devices }) => device && devices.includes(device)) ?? capable.at(0);
    return domain && opsOf(domain).compute;
  }

  /** As `computeFor`, but throws `NO_DEVICE` if there is none. */
  requireCompute(device?: SysDevice | null): ComputeOps {
    const compute = this.computeFor(device);
    if (compute) return compute;
    throw new MemlaneError('NO_DEVICE', `Streams and kernels need a GPU${this.whyUnavailable()}`);
  }

  requireCudaHandles(): RawHandles {
    const handles = this.openedDomains.map((domain) => opsOf(domain).cudaHandles).find(Boolean);
    if (handles) return handles;
    throw new MemlaneError('NO_DEVICE', `CUDA IPC handles need a GPU${this.whyUnavailable()}`);
  }

  /** The name of a missing domain that would allocate the type. */
  missingAllocatorOf(type: MemoryType | undefined): string | undefined {
    return this.#builtIn?.unavailable.find(({ allocates }) => type && allocates.includes(type))
      ?.name;
  }

  /**
   * The end of a message, saying why the named domain (or the first missing one) is unavailable.
   */
  whyUnavailable(name?: string): string {
    const missing = this.#builtIn?.unavailable.find(
      (domain) => name === undefined || domain.name === name,
    );
    return missing
      ? `, and ${missing.name} is unavailable: ${missing.reason}`
      : `; this context has the domains ${this.openedDomains
          .map((domain) => domain.name)
          .join(', ')}`;
  }
}

function checkDomains(domains: unknown): readonly MemoryDomain[] {
  if (!Array.isArray(domains)) throw invalidValue('domains', 'an array', domains);
  return Array.from(domains, (domain: unknown, i) => {
    if (domain instanceof MemoryDomain) return domain;
    throw invalidValue(`domains[${i}]`, 'a MemoryDomain', domain);
  });
}

/** `transports` may also name the caller's own domains, which `BuiltInDomains` would refuse. */
function openBuiltIn(
  settings: Partial<Config>,
  named: Config['transports'],
  isOwn: (name: string) => boolean,
): BuiltInDomains | undefined {
  if (!named?.some(isOwn)) return new BuiltInDomains(settings);
  const others = named.filter((name) => !isOwn(name));
  return others.length > 0 ? new BuiltInDomains({ ...settings, transports: others }) : undefined;
}
