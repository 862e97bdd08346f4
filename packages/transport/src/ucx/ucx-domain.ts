import type { Exposure, UcxSettings } from '@memlane/native';
import { MemlaneError, type Config, type MemoryType } from '@memlane/topology';
import { addon } from '../base/addon.js';
import type { Completion } from '../base/promises.js';
import type { Component } from '../domain/component.js';
import type { Capabilities, PackedKey, TransferOptions } from '../domain/contract.js';
import { declareOps } from '../domain/declare-ops.js';
import { isView, type Side } from '../domain/extent.js';
import type { Access, Mapping } from '../domain/mapping.js';
import { MemoryDomain, pieceOptions } from '../domain/memory-domain.js';
import type { ListedMember, Opened, Ticket } from '../domain/network.js';
import { notifyAfter } from '../domain/notify.js';
import type { Counters } from '../domain/ops.js';
import type { Pairs } from '../domain/pairs.js';
import { copyThroughHost, routeCopy } from '../domain/routes.js';
import { encodeGrant, grantVersion } from '../keys/messages.js';
import { setUpUcx, userVariables } from './library.js';
import { LinkPool } from './link-pool.js';
import { RemoteMapping } from './remote-mapping.js';
import { copyOverLink, copyPairs, copyStrided, nativeAccessTo } from './transfers.js';

const name = 'ucx';
const servedTypes: readonly MemoryType[] = ['host', 'cuda'];

export const ucxComponent: Component = {
  domains: [{ name, allocates: [], needs: ({ allocates }) => allocates.length > 0 }],
  open: (config) => [new UcxDomain(config)],
};

const remoteCounters: Counters<RemoteMapping> = {
  read: ({ mapping, offset }) => mapping.key.useCounter('read', mapping.keyOffset + offset),
  async add({ mapping, offset }, amount) {
    await mapping.key.useCounter('add', mapping.keyOffset + offset, amount);
  },
  watch: ({ mapping, offset }, atLeast, listener) =>
    mapping.key.watchCounter(mapping.keyOffset + offset, atLeast, listener),
  waitSync: ({ mapping, offset }, atLeast, timeout, waited) =>
    mapping.key.waitCounterSync(mapping.keyOffset + offset, atLeast, timeout, waited),
};

/** Memory on other machines, through UCX's active messages. UCX is loaded on first use. */
class UcxDomain extends MemoryDomain {
  readonly name = name;
  readonly capabilities: Capabilities = declareOps(this, {
    counters: { ...remoteCounters, supports: (mapping) => mapping instanceof RemoteMapping },
    copyStrided: (pairs, options) => notifyAfter(copyStrided(pairs, options), options),
    network: {
      types: servedTypes,
      expose: (mapping, access, seal, tensor) => this.#expose(mapping, access, seal, tensor),
      open: (ticket, signal) => this.#open(ticket, signal),
    },
  });
  readonly #config: Config;
  readonly #links: LinkPool;
  #settings: UcxSettings | undefined;
  /** The details of every grant. They let an importer name the settings that may be at fault. */
  #details: PackedKey['details'] = {};

  constructor(config: Config) {
    super();
    this.#config = config;
    this.#links = new LinkPool(() => this.#loaded(), config.openTimeout);
  }

  override load(): void {
    this.#loaded();
  }

  reaches(mapping: Mapping): boolean {
    return mapping instanceof RemoteMapping || nativeAccessTo(mapping) !== undefined;
  }

  protected startCopy(source: Side, target: Side, options: TransferOptions): Completion {
    return notifyAfter(
      copyOverLink(source, target, options) ??
        copyWithoutLink(source, target, pieceOptions(options)),
      options,
    );
  }

  protected override startCopyList(pairs: Pairs, options: TransferOptions): Completion {
    return notifyAfter(copyPairs(pairs, options), options);
  }

  #loaded(): UcxSettings {
    this.checkNotReleased();
    if (this.#settings) return this.#settings;
    const ucxVariables = userVariables();
    if (ucxVariables) this.#details = { ucxVariables };
    return (this.#settings = this.own(setUpUcx(this.#config)));
  }

  #expose(
    mapping: Mapping,
    access: Access,
    seal: Uint8Array,
    tensor?: unknown,
  ): Exposure | undefined {
    const { type, start, byteLength } = mapping;
    const binding = servedTypes.includes(type) && nativeAccessTo(mapping)?.open(mapping);
    if (!binding) return undefined;
    const settings = this.#loaded();
    const details = this.#details;
    const key = { type, byteLength, access, needsOwner: true, details, descriptors: [] };
    const grant = encodeGrant(seal, { domain: name, key, offset: 0, tensor });
    const { accessor, doorbell } = binding;
    const writable = access === 'read-write';
    return addon.ucxExpose(
      settings,
      grant,
      accessor,
      start,
      byteLength,
      writable,
      doorbell,
      grantVersion(tensor),
    );
  }

  async #open(ticket: Ticket, signal?: AbortSignal): Promise<Opened> {
    signal?.throwIfAborted();
    if (!ticket.listener) {
      const message =
        "This key opens only on its owner's machine, and not over ucx; have the owner pass listen to createContext";
      throw new MemlaneError('UNREACHABLE', message);
    }
    const { key, grant } = await this.#links.open(ticket, ticket.listener, signal);
    let end = grant.key.byteLength;
    const openMember = (listed: ListedMember): Promise<Mapping> => {
      end += listed.byteLength;
      return Promise.resolve(new RemoteMapping(this, key, listed, end - listed.byteLength));
    };
    return {
      mapping: new RemoteMapping(this, key, grant.key),
      tenancy: key,
      tensor: grant.tensor,
      openMember,
    };
  }
}

/** Both sides are remote, or both are local. */
async function copyWithoutLink(
  source: Side,
  target: Side,
  options: TransferOptions,
): Promise<void> {
  // Routing two extents could choose this domain again.
  if (!isView(source) && !isView(target)) return copyThroughHost(source, target, options);
  return routeCopy(source, target, options, () => {
    const message = 'The ucx domain does not copy between two views; use the shm domain';
    throw new MemlaneError('UNSUPPORTED', message);
  });
}
