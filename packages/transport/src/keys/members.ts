// The key of a tensor set grants its manifest. Its allocations, the members, follow on the same
// connection. `docs/wire-format.md` has the messages.
import type { Batches, Exposure } from '@memlane/native';
import { MemlaneError } from '@memlane/topology';
import { addon } from '../base/addon.js';
import { releaseAll, type Resource } from '../base/resource.js';
import { requireOps } from '../domain/declare-ops.js';
import type { Access, Mapping } from '../domain/mapping.js';
import type { Network, Opened, Ticket } from '../domain/network.js';
import { encodeGrantJson, malformedGrant } from './messages.js';
import type { Member } from './offer.js';
import { openKey, type Opener, type OpenKeyOptions } from './open-key.js';

/** Up to this many are packed as for keys of their own, which holds fds but is quicker to open. */
const maxMembersWithFds = 8;

interface OfferedSet {
  readonly manifest: Mapping;
  readonly members: readonly Member[];
  readonly access: Access;
  /** Owns the addon's handles until the offer has been made. */
  readonly handles: Resource;
}

/** For each member, a batch with its grant and then its own batches. */
export function packMembers({ manifest, members, access, handles }: OfferedSet): Batches {
  const parts = members.flatMap(({ domain, mapping }) => {
    const sharing = requireOps(domain, 'sharing');
    const key =
      members.length > maxMembersWithFds && sharing.packMember
        ? sharing.packMember(mapping, access, manifest)
        : sharing.packKey(mapping, access);
    const grant = encodeGrantJson({ domain: domain.name, key, offset: 0 });
    return [handles.own(addon.createBatch(grant, key.descriptors)), key.batches ?? []].flat();
  });
  return handles.own(addon.joinBatches(parts));
}

/** Returns `undefined` unless the network serves every member. */
export function exposeMembers(
  { members, access, handles }: OfferedSet,
  network: Network,
  manifest: Exposure,
): Exposure | undefined {
  const exposures: Exposure[] = [];
  for (const { mapping } of members) {
    // Only the manifest's grant is sent, so these need no seal.
    const exposure = network.expose(mapping, access, new Uint8Array());
    if (!exposure) return undefined;
    exposures.push(handles.own(exposure));
  }
  return handles.own(addon.ucxJoinExposures(manifest, exposures));
}

/** What a manifest says of the members. */
interface Listing {
  readonly access: Access;
  readonly allocations: readonly Pick<Mapping, 'type' | 'byteLength'>[];
}

/** `mapping` is the manifest's. The caller releases it, and the members. */
export interface OpenedSet<Manifest> extends Opened {
  readonly manifest: Manifest;
  readonly members: readonly Mapping[];
}

export async function openSetKey<Manifest extends Listing>(
  opener: Opener,
  ticket: Ticket,
  options: OpenKeyOptions,
  readManifest: (mapping: Mapping) => Promise<Manifest>,
): Promise<OpenedSet<Manifest>> {
  const opened = await openKey(opener, ticket, options, true);
  const { mapping, openMember } = opened;
  const members: Mapping[] = [];
  const removeListener = opener.onRelease(() => mapping.release());
  try {
    if (!openMember)
      throw new MemlaneError(
        'UNSUPPORTED',
        `The ${mapping.domain.name} domain opens no tensor sets`,
      );
    const manifest = await readManifest(mapping);
    for (const { type, byteLength } of manifest.allocations) {
      opener.checkNotReleased();
      const member = await openMember({ type, byteLength, access: manifest.access });
      members.push(member);
      if (member.byteLength !== byteLength) throw malformedGrant('differs from its manifest');
    }
    return { ...opened, manifest, members };
  } catch (error) {
    await releaseAll([...members, mapping]);
    throw error;
  } finally {
    removeListener();
  }
}
