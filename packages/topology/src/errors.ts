/** Every code that a {@link MemlaneError} can carry. */
export const errorCodes = Object.freeze([
  'INVALID_PARAM',
  'OUT_OF_RANGE',
  'RELEASED',
  'INVALID_KEY',
  'STALE_KEY',
  'ACCESS_DENIED',
  'NO_DEVICE',
  'NO_MEMORY',
  'UNSUPPORTED',
  'UNREACHABLE',
  'PEER_GONE',
  'TIMED_OUT',
  'LIMIT',
  'DRIVER',
  'NAME_TAKEN',
] as const);

/** The kind of failure. Branch on this code; the message is only for people to read. */
export type ErrorCode = (typeof errorCodes)[number];

/** The error class of every memlane package. Its message gives the cause and how to fix it. */
export class MemlaneError extends Error {
  static {
    // Set on the prototype, as for built-in errors, because `super()` builds the stack's first line
    // before any instance field exists.
    Object.defineProperty(this.prototype, 'name', {
      value: 'MemlaneError',
      writable: true,
      configurable: true,
    });
  }

  readonly code: ErrorCode;

  /** `options.cause` holds the underlying driver or system error. */
  constructor(code: ErrorCode, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.code = code;
  }
}
