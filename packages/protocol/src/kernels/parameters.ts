import { checkBoolean, invalidValue } from '@memlane/topology';
import type { KernelArgument as Lowered } from '@memlane/transport';
import type { Counter } from '../memory/counter.js';
import { Memory } from '../memory/memory.js';
import { View, type Region } from '../memory/region.js';
import { MemList } from '../transfers/mem-list.js';

export type KernelArgument = Memory | Region | Counter | MemList | number | bigint | boolean | null;

/** How one type of parameter is passed. */
interface ParameterCodec {
  readonly size: number;
  lower(name: string, value: unknown): Lowered;
}

function integer(bits: number, signed: boolean): ParameterCodec {
  const fit = (value: bigint): bigint =>
    signed ? BigInt.asIntN(bits, value) : BigInt.asUintN(bits, value);
  return {
    size: bits / 8,
    lower(name, value) {
      const whole =
        typeof value === 'number' && Number.isSafeInteger(value) ? BigInt(value) : value;
      if (typeof whole !== 'bigint' || fit(whole) !== whole) {
        throw invalidValue(
          name,
          `${signed ? 'a signed' : 'an unsigned'} ${bits}-bit integer`,
          value,
        );
      }
      return new Uint8Array(BigInt64Array.of(whole).buffer, 0, bits / 8);
    },
  };
}

function float(Floats: Float32ArrayConstructor | Float64ArrayConstructor): ParameterCodec {
  return {
    size: Floats.BYTES_PER_ELEMENT,
    lower(name, value) {
      if (typeof value !== 'number') throw invalidValue(name, 'a number', value);
      return new Uint8Array(Floats.of(value).buffer);
    },
  };
}

const u64 = integer(64, false);

const pointer: ParameterCodec = {
  size: 8,
  lower(name, value) {
    if (value instanceof Memory || value instanceof View) return value.extent;
    if (value === null || typeof value === 'bigint') return u64.lower(name, value ?? 0n);
    throw invalidValue(name, 'a Memory, a Region, a Counter, an address or null', value);
  },
};

const list: ParameterCodec = {
  size: 8,
  lower(name, value) {
    if (value instanceof MemList) return value.packed;
    throw invalidValue(name, 'a MemList', value);
  },
};

const bool: ParameterCodec = {
  size: 1,
  lower: (name, value) => Uint8Array.of(Number(checkBoolean(name, value))),
};

/** @internal */
export const parameterCodecs: Readonly<Record<ParameterType, ParameterCodec>> = {
  pointer,
  list,
  bool,
  i8: integer(8, true),
  u8: integer(8, false),
  i16: integer(16, true),
  u16: integer(16, false),
  i32: integer(32, true),
  u32: integer(32, false),
  i64: integer(64, true),
  u64,
  f32: float(Float32Array),
  f64: float(Float64Array),
};

/** `'list'` is `const memlane::mem_list*`, and `'pointer'` any other pointer. */
export type ParameterType =
  'pointer' | 'list' | 'bool' | `${'i' | 'u'}${8 | 16 | 32 | 64}` | 'f32' | 'f64';
