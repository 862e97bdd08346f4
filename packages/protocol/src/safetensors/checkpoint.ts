// Finds the files of a checkpoint, and reads their headers.
import { readdir, realpath, stat } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, normalize } from 'node:path';
import { inParallel } from '@memlane/transport/internal';
import { isJsonObject, parseJsonObject, type JsonObject } from '../json.js';
import { checkSetLimit } from '../tensor-sets/manifest.js';
import { checkNotLookalike, maxHeaderBytes, quote, readHeader, type Header } from './header.js';
import { fileError, reading, SourceFile } from './source-file.js';

const fileSuffix = '.safetensors';
const indexSuffix = '.safetensors.index.json';

/** The headers that are read at a time. */
const headersInFlight = 4;

export interface Shard extends Header {
  readonly path: string;
  /** That of the file from which the header was read. */
  readonly version: string;
}

export interface Checkpoint {
  readonly shards: readonly Shard[];
  readonly metadata: JsonObject;
}

export async function readCheckpoint(path: string, checkWanted: () => void): Promise<Checkpoint> {
  const isFolder = (await reading(path, () => stat(path))).isDirectory();
  const file = isFolder ? join(path, await findIn(path)) : path;
  if (/\.json$/i.test(file)) return readSharded(file, checkWanted);
  const shard = await readShard(file);
  return { shards: [shard], metadata: shard.metadata };
}

/** As in `transformers`, the usual names come first. */
async function findIn(folder: string): Promise<string> {
  const all = await reading(folder, () => readdir(folder));
  // macOS leaves a "._" file beside each one that it copies.
  const names = all.filter((name) => !name.startsWith('.')).sort();
  const usual = [`model${fileSuffix}`, `model${indexSuffix}`].find((name) => names.includes(name));
  if (usual) return usual;

  const indices = names.filter((name) => name.endsWith(indexSuffix));
  const found = indices.length > 0 ? indices : names.filter((name) => name.endsWith(fileSuffix));
  if (found.length === 0)
    throw fileError(folder, `has no ${fileSuffix} file or index; name the folder that has one`);
  if (found.some((name) => Number(/-\d+-of-(\d+)\.safetensors$/.exec(name)?.[1]) > 1))
    throw fileError(folder, `has shards but no index of them; add its *${indexSuffix}`);
  if (found.length === 1) return found[0];
  const some = found.slice(0, 3).map(quote).join(', ');
  throw fileError(folder, `has ${found.length} checkpoints, such as ${some}; name one of them`);
}

const readShard = (path: string): Promise<Shard> =>
  SourceFile.using(path, async (file) => ({
    path,
    version: file.version,
    ...(await readHeader(file)),
  }));

async function readSharded(path: string, checkWanted: () => void): Promise<Checkpoint> {
  // Resolved once, so that all shards are of one version even if a link to the folder is switched.
  const folder = await reading(path, () => realpath(dirname(path)));
  const index = await SourceFile.using(join(folder, basename(path)), readIndex);
  const files = [...new Set(index.fileByName.values())].sort();
  const shards: Shard[] = [];
  const found = new Map<string, string>();

  await inParallel(files.length, headersInFlight, async (i) => {
    checkWanted();
    const shard = await readShard(join(folder, files[i]));
    // A tensor that the index does not list is loaded too, as `transformers` does.
    const tensors = shard.tensors.filter(
      ({ name }) => (index.fileByName.get(name) ?? files[i]) === files[i],
    );
    for (const { name } of tensors) {
      const other = found.get(name);
      if (other !== undefined)
        throw fileError(
          path,
          `does not say whether ${quote(name)} is the one in ${quote(other)} or in ${quote(files[i])}; list it`,
        );
      checkSetLimit('tensors', found.set(name, files[i]).size);
    }
    shards[i] = { ...shard, tensors };
  });

  for (const [name, file] of index.fileByName) {
    if (!found.has(name))
      throw fileError(
        join(folder, file),
        `lacks ${quote(name)}, which its index says it has; download both again`,
      );
  }
  const parts = [...shards, index].flatMap(({ metadata }) => Object.entries(metadata));
  return { shards, metadata: Object.fromEntries(parts) };
}

async function readIndex(
  file: SourceFile,
): Promise<{ fileByName: Map<string, string>; metadata: JsonObject }> {
  if (file.size > maxHeaderBytes)
    throw file.error(`has ${file.size} bytes, and an index has at most ${maxHeaderBytes}`, 'LIMIT');
  const bytes = await file.read(0, file.size);
  checkNotLookalike(file, bytes);
  const fields = parseJsonObject(bytes);
  if (!fields) throw file.error('is not a JSON object in UTF-8; save or download it again');
  const { weight_map: weightMap, metadata } = fields;
  if (!isJsonObject(weightMap))
    throw file.error(`has no weight_map, so it is no index of shards; name the *${indexSuffix}`);

  const fileByName = new Map<string, string>();
  for (const [name, shard] of Object.entries(weightMap)) {
    if (typeof shard !== 'string') throw file.error(`names no file for ${quote(name)}; correct it`);
    // The name is checked, and not where it leads: a Hugging Face cache links each to a blob outside.
    if (isAbsolute(shard) || shard.split('/').includes('..'))
      throw file.error(`names ${quote(shard)}, which is outside its folder; move that file in`);
    checkSetLimit('tensors', fileByName.set(name, normalize(shard)).size);
  }
  return { fileByName, metadata: isJsonObject(metadata) ? metadata : {} };
}
