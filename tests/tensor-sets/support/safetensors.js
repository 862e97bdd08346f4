// Writes safetensors files, valid or not.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pattern } from '../../support/bytes.js';

/** Each dtype's bits, and memlane's name for it. */
export const storedTypes = {
  BOOL: [8, 'bool'],
  U8: [8, 'uint8'],
  U16: [16, 'uint16'],
  U32: [32, 'uint32'],
  U64: [64, 'uint64'],
  I8: [8, 'int8'],
  I16: [16, 'int16'],
  I32: [32, 'int32'],
  I64: [64, 'int64'],
  F16: [16, 'float16'],
  BF16: [16, 'bfloat16'],
  F32: [32, 'float32'],
  F64: [64, 'float64'],
  C64: [64, 'complex64'],
  F8_E4M3: [8, 'float8_e4m3fn'],
  F8_E4M3FNUZ: [8, 'float8_e4m3fnuz'],
  F8_E5M2: [8, 'float8_e5m2'],
  F8_E5M2FNUZ: [8, 'float8_e5m2fnuz'],
  F8_E8M0: [8, 'float8_e8m0fnu'],
  F6_E2M3: [6, 'float6_e2m3fn'],
  F6_E3M2: [6, 'float6_e3m2fn'],
  F4: [4, 'float4_e2m1fn'],
};

/** A tensor of random bytes. */
export function stored(name, dtype, shape) {
  const byteLength = shape.reduce((bits, length) => bits * length, storedTypes[dtype][0]) / 8;
  return { name, dtype, shape, bytes: pattern(byteLength, name) };
}

/** The entries of the header, for the tensors end to end. */
export function entriesOf(tensors) {
  let end = 0;
  return tensors.map(({ name, dtype, shape, bytes }) => [
    name,
    { dtype, shape, data_offsets: [end, (end += bytes.length)] },
  ]);
}

/** `header` is an object, or its text. */
export function fileOf(header, data = Buffer.of()) {
  const text = Buffer.from(
    typeof header === 'string' || Buffer.isBuffer(header) ? header : JSON.stringify(header),
  );
  return Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(text.length)).buffer), text, data]);
}

/** The header lists the tensors in the reverse of their order in the file. */
export function encode(tensors, metadata) {
  const header = Object.fromEntries([['__metadata__', metadata], ...entriesOf(tensors).reverse()]);
  return fileOf(header, Buffer.concat(tensors.map(({ bytes }) => bytes)));
}

export function write(folder, name, bytes) {
  writeFileSync(join(folder, name), bytes);
  return join(folder, name);
}

/** Writes `{ file: tensors }` and their index, and gives the path of that. */
export function writeShards(folder, shards, metadata) {
  for (const [file, tensors] of Object.entries(shards))
    write(folder, file, encode(tensors, { format: 'pt' }));
  const names = Object.entries(shards).flatMap(([file, tensors]) =>
    tensors.map(({ name }) => [name, file]),
  );
  const index = { metadata, weight_map: Object.fromEntries(names) };
  return write(folder, 'model.safetensors.index.json', JSON.stringify(index));
}
