/**
 * Each element type's size in bytes, and the typed array that shows it. A float that JavaScript
 * lacks shows as its bits, and a complex number as its two parts. Elements narrower than a byte
 * are packed, lowest bits first.
 */
export const dtypes = {
  bool: [1, Uint8Array],
  int8: [1, Int8Array],
  int16: [2, Int16Array],
  int32: [4, Int32Array],
  int64: [8, BigInt64Array],
  uint8: [1, Uint8Array],
  uint16: [2, Uint16Array],
  uint32: [4, Uint32Array],
  uint64: [8, BigUint64Array],
  float16: [2, Uint16Array],
  float32: [4, Float32Array],
  float64: [8, Float64Array],
  bfloat16: [2, Uint16Array],
  complex32: [4, Uint16Array],
  complex64: [8, Float32Array],
  complex128: [16, Float64Array],
  float8_e3m4: [1, Uint8Array],
  float8_e4m3: [1, Uint8Array],
  float8_e4m3b11fnuz: [1, Uint8Array],
  float8_e4m3fn: [1, Uint8Array],
  float8_e4m3fnuz: [1, Uint8Array],
  float8_e5m2: [1, Uint8Array],
  float8_e5m2fnuz: [1, Uint8Array],
  float8_e8m0fnu: [1, Uint8Array],
  float6_e2m3fn: [6 / 8, Uint8Array],
  float6_e3m2fn: [6 / 8, Uint8Array],
  float4_e2m1fn: [4 / 8, Uint8Array],
  float4_e2m1fn_x2: [1, Uint8Array],
} as const;

export type DType = keyof typeof dtypes;

/** The typed array that `Tensor.array` returns for a dtype. */
export type ArrayOf<D extends DType> = (typeof dtypes)[D][1]['prototype'];

export const dtypeNames = Object.keys(dtypes) as DType[];
