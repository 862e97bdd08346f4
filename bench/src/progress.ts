/** Prints a line on stderr, after the seconds since the benchmark started. */
export function log(message: string): void {
  console.error(`${process.uptime().toFixed(1).padStart(6)} s  ${message}`);
}

/** Prints the error of a step, and lets the benchmark go on. It will exit with 1. */
export function logFailure(name: string, message: string): void {
  log(`${name} FAILED: ${message}`);
  process.exitCode = 1;
}

/** Announces and runs a step. Returns `undefined` if it fails. */
export async function attempt<T>(name: string, step: () => Promise<T>): Promise<T | undefined> {
  log(name);
  try {
    return await step();
  } catch (error) {
    logFailure(name, (error as Error).message);
    return undefined;
  }
}
