// Checks a tensor's description, before any of its bytes can be touched.
import {
  checkChoice,
  checkOptions,
  checkSize,
  invalidValue,
  MemlaneError,
} from '@memlane/topology';
import { Layout } from '@memlane/transport/internal';
import { dtypeNames, dtypes, type DType } from './dtypes.js';

export interface TensorOptions {
  /** In bytes, from the start of the memory or the region. The default is 0. */
  readonly offset?: number | undefined;
  /** In elements, one for each axis. The default is row-major. */
  readonly strides?: readonly number[] | undefined;
}

export interface TensorLayout<D extends DType = DType> {
  readonly dtype: D;
  readonly shape: readonly number[];
  readonly strides: readonly number[];
}

export interface Geometry<D extends DType = DType> extends TensorLayout<D> {
  readonly offset: number;
}

/** A checked layout, and the bytes from its first element to the end of its last. */
export interface Footprint {
  readonly layout: TensorLayout;
  readonly spanBytes: number;
}

/** As in NumPy and PyTorch. */
const maxAxes = 64;

/** @param room The bytes of the memory or region in which the tensor must lie. */
export function checkGeometry<D extends DType>(
  room: number,
  dtype: D,
  shape: readonly number[],
  options: TensorOptions = {},
): Geometry<D> {
  const [itemBytes] = dtypes[checkChoice('dtype', dtype, dtypeNames)];
  const lengths = checkSizes('shape', shape);
  checkOptions('tensor', options, ['offset', 'strides']);
  const offset = options.offset === undefined ? 0 : checkSize('offset', options.offset);

  const rowMajor = lengths.map((_, axis) => product(lengths.slice(axis + 1)));
  const strides = options.strides === undefined ? rowMajor : checkSizes('strides', options.strides);
  if (strides.length !== lengths.length) {
    const message = `shape has ${lengths.length} axes and strides has ${strides.length}; give a stride for each axis`;
    throw new MemlaneError('INVALID_PARAM', message);
  }
  if ([product(lengths), ...strides].some((count) => count * itemBytes > Number.MAX_SAFE_INTEGER)) {
    const message = `A ${dtype} tensor of shape [${lengths.join(', ')}] overflows: its size and its strides must be below 2^53 bytes`;
    throw new MemlaneError('OUT_OF_RANGE', message);
  }

  const last = lengths.reduce((sum, length, axis) => sum + (length - 1) * strides[axis], 0);
  const end = offset + (lengths.includes(0) ? 0 : (last + 1) * itemBytes);
  if (end <= room) return { dtype, offset, shape: lengths, strides };
  throw new MemlaneError(
    'OUT_OF_RANGE',
    `A ${dtype} tensor of shape [${lengths.join(', ')}] and strides [${strides.join(', ')}] ` +
      `at offset ${offset} ends at byte ${end}, but its memory has ${room} bytes`,
  );
}

/** Checks a layout from a file or from another process. */
export function checkFootprint(dtype: unknown, shape: unknown, strides?: unknown): Footprint {
  const options = { strides } as TensorOptions;
  const layout = checkGeometry(Number.MAX_SAFE_INTEGER, dtype as DType, shape as number[], options);
  return { layout, spanBytes: byteLayoutOf(layout).spanBytes };
}

export function byteLayoutOf({ dtype, shape, strides }: TensorLayout): Layout {
  const [itemBytes] = dtypes[dtype];
  const axes = shape.map((count, axis) => ({ count, stride: strides[axis] * itemBytes }));
  const layout = new Layout(itemBytes, axes);
  checkWholeBytes(dtype, layout.pieceBytes);
  for (const { stride } of layout.axes) checkWholeBytes(dtype, stride);
  return layout;
}

export function checkWholeBytes(dtype: DType, bytes: number): number {
  if (Number.isInteger(bytes)) return bytes;
  const message = `${dtype} is packed, so each run of consecutive elements must start and end on a byte, and this view splits one`;
  throw new MemlaneError('INVALID_PARAM', message);
}

/** An empty axis counts as 1, as it does in PyTorch's strides. */
const product = (lengths: readonly number[]): number =>
  lengths.reduce((total, length) => total * Math.max(length, 1), 1);

function checkSizes(name: string, sizes: unknown): number[] {
  if (!Array.isArray(sizes)) throw invalidValue(name, 'an array of numbers', sizes);
  if (sizes.length <= maxAxes)
    return Array.from(sizes, (size, i) => checkSize(`${name}[${i}]`, size));
  const message = `A tensor has at most ${maxAxes} axes, but ${name} has ${sizes.length}`;
  throw new MemlaneError('LIMIT', message);
}
