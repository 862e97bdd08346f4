import { writeSync } from 'node:fs';
import { getEnvironmentData, setEnvironmentData, threadId } from 'node:worker_threads';

import { readVariable } from './config/environment.js';
import { logLevelDeclaration, logLevels, type LogLevel } from './config/settings.js';

/** The environment-data key through which a worker thread inherits its parent's log level. */
const inheritedLevelKey = 'memlane.logLevel';

/** Every transfer asks whether `debug` is on, and `indexOf` is slow on a frozen array. */
const ranks = Object.fromEntries(logLevels.map((level, rank) => [level, rank]));

let currentLevel = getEnvironmentData(inheritedLevelKey) as LogLevel | undefined;

/**
 * Writes lines such as `memlane[4242] warn: …` to stderr. A worker adds its thread id: `[4242:1]`.
 */
export const log = {
  error: (message: string): void => write('error', message),
  warn: (message: string): void => write('warn', message),
  info: (message: string): void => write('info', message),
  debug: (message: string): void => write('debug', message),
  /** Whether `level` is logged. Check this before building an expensive message. */
  enabled,
} as const;

/** Overrides `MEMLANE_LOG_LEVEL` in this thread, and in any worker that it starts afterwards. */
export function setLogLevel(level: LogLevel): void {
  currentLevel = logLevelDeclaration.type.check('level', level);
  setEnvironmentData(inheritedLevelKey, currentLevel);
}

function enabled(level: LogLevel): boolean {
  currentLevel ??= levelFromEnvironment();
  const rank = ranks[level];
  return rank > 0 && rank <= ranks[currentLevel];
}

function levelFromEnvironment(): LogLevel {
  const { variable, type, default: fallback } = logLevelDeclaration;
  try {
    return type.parse(variable, readVariable(process.env, variable) ?? fallback);
  } catch (error) {
    print('warn', (error as Error).message);
    return type.parse(variable, fallback);
  }
}

function write(level: LogLevel, message: string): void {
  if (enabled(level)) print(level, message);
}

function print(level: LogLevel, message: string): void {
  const thread = threadId === 0 ? '' : `:${threadId}`;
  // A message may quote a path or a variable's name, which must not control the terminal.
  const text = message.replace(
    /(?!\n)\p{Cc}/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
  let line = Buffer.from(`memlane[${process.pid}${thread}] ${level}: ${text}\n`);
  try {
    // Bypasses `process.stderr`, where a closed pipe would crash the process and a worker's output
    // would wait for the main thread.
    while (line.length > 0) line = line.subarray(writeSync(2, line));
  } catch (error) {
    const isPipeFull = (error as { code?: string }).code === 'EAGAIN';
    if (isPipeFull) process.stderr.write(line);
  }
}
