// Reads and checks the header of a safetensors file: 8 bytes of length, then that much JSON.
import { isJsonObject, parseJsonObject, type Json, type JsonObject } from '../json.js';
import { checkSetLimit } from '../tensor-sets/manifest.js';
import type { DType } from '../tensors/dtypes.js';
import { checkFootprint, type Footprint } from '../tensors/geometry.js';
import type { SourceFile } from './source-file.js';

const lengthBytes = 8;

/** The safetensors library has the same limit. */
export const maxHeaderBytes = 100_000_000;

const dtypeByName = new Map<Json | undefined, DType>([
  ['BOOL', 'bool'],
  ['U8', 'uint8'],
  ['U16', 'uint16'],
  ['U32', 'uint32'],
  ['U64', 'uint64'],
  ['I8', 'int8'],
  ['I16', 'int16'],
  ['I32', 'int32'],
  ['I64', 'int64'],
  ['F16', 'float16'],
  ['BF16', 'bfloat16'],
  ['F32', 'float32'],
  ['F64', 'float64'],
  ['C64', 'complex64'],
  ['F8_E4M3', 'float8_e4m3fn'],
  ['F8_E4M3FNUZ', 'float8_e4m3fnuz'],
  ['F8_E5M2', 'float8_e5m2'],
  ['F8_E5M2FNUZ', 'float8_e5m2fnuz'],
  ['F8_E8M0', 'float8_e8m0fnu'],
  ['F6_E2M3', 'float6_e2m3fn'],
  ['F6_E3M2', 'float6_e3m2fn'],
  ['F4', 'float4_e2m1fn'],
]);

/** Other files that are often given in place of a checkpoint, by how they start. */
const lookalikes: readonly (readonly [RegExp, string])[] = [
  [/^version https:\/\/git-lfs/, 'is a Git LFS pointer, not the weights; run `git lfs pull`'],
  [/^GGUF/, 'is a GGUF file; convert it to safetensors'],
  [/^PK.{24}/s, "is a zip archive, as PyTorch's own checkpoints are; convert it to safetensors"],
  [/^\s*<(!doctype|html|\?xml)/i, 'is a web page, not the weights; download the file itself'],
];

export interface StoredTensor {
  readonly name: string;
  readonly footprint: Footprint;
  /** Where its bytes start in the file. */
  readonly position: number;
}

export interface Header {
  readonly metadata: JsonObject;
  /** In the order of their bytes. */
  readonly tensors: readonly StoredTensor[];
}

export async function readHeader(file: SourceFile): Promise<Header> {
  const start = await file.read(0, Math.min(file.size, 64));
  const length = start.length < lengthBytes ? undefined : Number(start.readBigUInt64LE());
  if (length === undefined || length > maxHeaderBytes || lengthBytes + length > file.size) {
    checkNotLookalike(file, start);
    if (length === undefined || length <= maxHeaderBytes) throw truncated(file, 'its header');
    const problem = `starts with a header length of ${length} bytes, and the most is ${maxHeaderBytes}; check that it is a safetensors file`;
    throw file.error(problem, 'LIMIT');
  }
  const fields = parseJsonObject(await file.read(lengthBytes, length));
  if (!fields) throw malformed(file, 'is not a JSON object in UTF-8');
  return checkHeader(file, fields, lengthBytes + length);
}

export function checkNotLookalike(file: SourceFile, start: Buffer): void {
  // A byte-order mark is three bytes in UTF-8.
  const text = start.toString('latin1', 0, 64).replace(/^\xef\xbb\xbf/, '');
  const found = lookalikes.find(([pattern]) => pattern.test(text));
  if (found) throw file.error(found[1]);
}

function checkHeader(file: SourceFile, fields: JsonObject, dataStart: number): Header {
  const metadata = Object.hasOwn(fields, '__metadata__') ? (fields.__metadata__ ?? {}) : {};
  if (!isJsonObject(metadata)) throw malformed(file, 'has a __metadata__ that is not an object');
  const names = Object.keys(fields).filter((name) => name !== '__metadata__');
  checkSetLimit('tensors', names.length);

  const footprints = new Map<string, Footprint>();
  const tensors = names.map((name) => checkTensor(file, name, fields[name], dataStart, footprints));
  tensors.sort((a, b) => a.position - b.position || a.footprint.spanBytes - b.footprint.spanBytes);

  let end = dataStart;
  for (const [i, { name, position, footprint }] of tensors.entries()) {
    if (position < end)
      throw malformed(file, `has ${quote(name)} overlapping ${quote(tensors[i - 1].name)}`);
    if (position > end) throw malformed(file, `leaves a gap before ${quote(name)}`);
    end += footprint.spanBytes;
  }
  if (end > file.size) throw truncated(file, `its tensors, which end at byte ${end}`);
  if (end === file.size) return { metadata, tensors };
  throw file.error(`has ${file.size - end} bytes after its last tensor; save or download it again`);
}

/** @param footprints Those that have been checked so far. A model has few distinct ones. */
function checkTensor(
  file: SourceFile,
  name: string,
  fields: Json,
  dataStart: number,
  footprints: Map<string, Footprint>,
): StoredTensor {
  const info: JsonObject = isJsonObject(fields) ? fields : {};
  const { shape, data_offsets: offsets } = info;
  if (
    typeof info.dtype !== 'string' ||
    !isSizes(shape) ||
    !isSizes(offsets) ||
    offsets.length !== 2
  )
    throw malformed(file, `lacks a valid dtype, shape or data_offsets for ${quote(name)}`);
  const dtype = dtypeByName.get(info.dtype);
  if (!dtype) {
    const problem = `has the unknown dtype ${quote(info.dtype)} for ${quote(name)}; update memlane`;
    throw file.error(problem, 'UNSUPPORTED');
  }

  const id = `${dtype} ${shape.join()}`;
  let footprint = footprints.get(id);
  try {
    footprints.set(id, (footprint ??= checkFootprint(dtype, shape)));
  } catch (error) {
    throw file.error(`has an invalid shape for ${quote(name)}: ${(error as Error).message}`);
  }
  const [begin, end] = offsets;
  if (end - begin === footprint.spanBytes) return { name, footprint, position: dataStart + begin };
  const problem = `gives ${quote(name)} ${end - begin} bytes, and its dtype and shape need ${footprint.spanBytes}`;
  throw malformed(file, problem);
}

const isSizes = (value: Json | undefined): value is number[] =>
  Array.isArray(value) &&
  value.every((each) => Number.isSafeInteger(each) && (each as number) >= 0);

/** A name may be of any length, and may have control characters. */
export const quote = (name: string): string =>
  JSON.stringify(name.length > 200 ? `${name.slice(0, 200)}…` : name);

const malformed = (file: SourceFile, problem: string): Error =>
  file.error(`has a header that ${problem}; save or download it again`);

const truncated = (file: SourceFile, what: string): Error =>
  file.error(`is truncated: its ${file.size} bytes do not hold ${what}; save or download it again`);
