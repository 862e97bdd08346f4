import { invalidValue } from '@memlane/topology';

/** What `JSON.parse` returns. */
export type Json = null | boolean | number | string | Json[] | JsonObject;

export interface JsonObject {
  [name: string]: Json;
}

export const isJsonObject = (value: unknown): value is JsonObject =>
  Object.prototype.toString.call(value) === '[object Object]';

/** Returns an argument as JSON text, or throws `INVALID_PARAM`. */
export function stringify(name: string, value: unknown): string {
  let problem: string | undefined;
  try {
    const text = JSON.stringify(value) as string | undefined;
    if (text !== undefined) return text;
  } catch (error) {
    [problem] = String(error).split('\n');
  }
  throw invalidValue(name, 'a value that JSON can hold', value, problem);
}

/** Returns `undefined` unless the bytes are a JSON object in UTF-8. */
export function parseJsonObject(bytes: Uint8Array): JsonObject | undefined {
  try {
    const value: unknown = JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
    return isJsonObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}
