// What a set's key grants first: JSON that lists its allocations and tensors.
// `docs/wire-format.md` has the layout.
import { MemlaneError } from '@memlane/topology';
import type { Access, Mapping } from '@memlane/transport';
import { malformedGrant } from '@memlane/transport/internal';
import { isJsonObject, parseJsonObject, type Json, type JsonObject } from '../json.js';
import { checkFootprint, type Footprint, type TensorLayout } from '../tensors/geometry.js';

const setLimits = {
  tensors: 1_000_000,
  /** Each is up to two mappings in an importer, of the 65,530 that Linux allows by default. */
  allocations: 16_384,
  manifestBytes: 256 << 20,
};

export function checkSetLimit(what: 'tensors' | 'allocations', count: number): void {
  if (count <= setLimits[what]) return;
  const message = `A tensor set has at most ${setLimits[what]} ${what}, and this one has more; split it into several sets`;
  throw new MemlaneError('LIMIT', message);
}

/** Where a tensor lies. `allocation` is an index into the set's memories. */
export interface Entry {
  readonly allocation: number;
  readonly offset: number;
  readonly layout: TensorLayout;
}

export interface Manifest {
  readonly access: Access;
  readonly metadata: JsonObject;
  readonly allocations: readonly Pick<Mapping, 'type' | 'byteLength'>[];
  readonly entries: ReadonlyMap<string, Entry>;
}

export function encodeManifest({ access, metadata, allocations, entries }: Manifest): Buffer {
  // A model has few distinct layouts, so listing each once makes a set quicker to open.
  const indices = new Map<string, number>();
  const layouts: TensorLayout[] = [];
  const tensors = Array.from(entries, ([name, { allocation, offset, layout }]) => {
    const { dtype, shape, strides } = layout;
    const id = `${dtype} ${shape.join()} ${strides.join()}`;
    if (!indices.has(id)) indices.set(id, layouts.push({ dtype, shape, strides }) - 1);
    return [name, allocation, offset, indices.get(id)];
  });
  const listed = allocations.map(({ type, byteLength }) => ({ type, byteLength }));
  const fields = { access, metadata, allocations: listed, layouts, tensors };
  const bytes = Buffer.from(JSON.stringify(fields));
  checkManifestBytes(bytes.length);
  return bytes;
}

export function checkManifestBytes(byteLength: number): void {
  if (byteLength <= setLimits.manifestBytes) return;
  const message = `A tensor set's names, shapes and metadata take at most ${setLimits.manifestBytes} bytes, not ${byteLength}; split it into several sets`;
  throw new MemlaneError('LIMIT', message);
}

const isIndex = (value: Json | undefined, limit: number): value is number =>
  Number.isSafeInteger(value) && (value as number) >= 0 && (value as number) < limit;

/** Checks what another process has said of its set. */
export function decodeManifest(bytes: Uint8Array): Manifest {
  const { access, metadata, allocations, layouts, tensors } = parseJsonObject(bytes) ?? {};
  if (
    (access !== 'read' && access !== 'read-write') ||
    !isJsonObject(metadata) ||
    !Array.isArray(allocations) ||
    !Array.isArray(layouts) ||
    !Array.isArray(tensors)
  ) {
    throw malformedGrant('does not describe a tensor set');
  }
  checkSetLimit('allocations', allocations.length);
  checkSetLimit('tensors', Math.max(tensors.length, layouts.length));
  const listed = allocations.map(decodeAllocation);
  const footprints = layouts.map(decodeLayout);
  const entries = new Map<string, Entry>();
  for (const tensor of tensors) {
    const [name, allocation, offset, index] =
      Array.isArray(tensor) && tensor.length === 4 ? tensor : [];
    if (
      typeof name !== 'string' ||
      entries.has(name) ||
      !isIndex(allocation, listed.length) ||
      !isIndex(index, footprints.length) ||
      !isIndex(offset, listed[allocation].byteLength - footprints[index].spanBytes + 1)
    ) {
      throw malformedGrant('has a tensor that is not in its set');
    }
    entries.set(name, { allocation, offset, layout: footprints[index].layout });
  }
  return { access, metadata, allocations: listed, entries };
}

function decodeAllocation(allocation: Json): Manifest['allocations'][number] {
  const { type, byteLength } = isJsonObject(allocation) ? allocation : ({} as JsonObject);
  if (typeof type === 'string' && isIndex(byteLength, Infinity) && byteLength > 0)
    return { type, byteLength };
  throw malformedGrant('does not describe the allocations of a tensor set');
}

function decodeLayout(layout: Json): Footprint {
  const { dtype, shape, strides = null } = isJsonObject(layout) ? layout : ({} as JsonObject);
  try {
    return checkFootprint(dtype, shape, strides);
  } catch (error) {
    const problem = (error as MemlaneError).message;
    throw malformedGrant(`has a tensor that cannot be read (${problem})`);
  }
}
