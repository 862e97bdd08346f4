// Two installed copies of memlane, or one that a test runner has loaded twice, have classes of the
// same names, and neither accepts the other's objects. A copy may be of any version, so its objects
// are recognized by shape.
import { types } from 'node:util';

/**
 * For each class that arguments are checked against: the word in a message that shows that the
 * argument may be of that class, and a member that unrelated classes of the same name lack.
 */
const checkedClasses = new Map([
  ['Blocks', { word: /\bblocks\b/i, member: 'run' }],
  ['Counter', { word: /\b(Counter|Region)\b/, member: 'waitSync' }],
  ['Mapping', { word: /\bMapping\b/, member: 'checkAlive' }],
  ['MemList', { word: /\bMemList\b/, member: 'released' }],
  ['Memory', { word: /\bMemory\b/, member: 'ownerGone' }],
  ['MemoryDomain', { word: /\bMemoryDomain\b/, member: 'checkAlive' }],
  ['PackedList', { word: /\bPackedList\b/, member: 'checkAlive' }],
  ['Pairs', { word: /\bPairs\b/, member: 'checkAlive' }],
  ['Region', { word: /\bRegion\b/, member: 'extent' }],
  ['Slot', { word: /\breserve\(\)/, member: 'fill' }],
  ['Stream', { word: /\bStream\b/, member: 'synchronize' }],
  ['SysDevice', { word: /\bSysDevice\b/, member: 'toJSON' }],
  ['Tensor', { word: /\bTensor\b/, member: 'stack' }],
]);

/** Reads an own data property. It never calls a getter or a proxy trap. */
export function ownValue(object: unknown, key: string): unknown {
  if (object === null || object === undefined || types.isProxy(object)) return undefined;
  return Object.getOwnPropertyDescriptor(object, key)?.value;
}

function prototypesOf(value: unknown): object[] {
  if (typeof value !== 'object' || value === null || types.isProxy(value)) return [];
  const prototype = Object.getPrototypeOf(value) as object | null;
  return prototype && !types.isProxy(prototype) ? [prototype, ...prototypesOf(prototype)] : [];
}

/** The hint for a rejected `value` that looks like the class that was `expected`. */
export function secondCopyHint(expected: string, value: unknown): string | undefined {
  const prototypes = prototypesOf(value);
  const looksExpected = prototypes.some((prototype) => {
    const known = checkedClasses.get(
      ownValue(ownValue(prototype, 'constructor'), 'name') as string,
    );
    return known?.word.test(expected) && prototypes.some((p) => Object.hasOwn(p, known.member));
  });
  return looksExpected
    ? 'it belongs to a second copy of memlane in this process; load only one ("npm ls memlane" lists those installed), or pass memory between them as a key'
    : undefined;
}
