// Builds and runs driver.cc, which times the CUDA driver and memcpy without memlane.
import { join } from 'node:path';
import type { Figures } from './figures.js';
import { fromRoot, run, scratch } from './programs.js';

const program = join(scratch, 'driver');
let compiled: Promise<string> | undefined;

/** Only the first call runs the compiler. */
export function compileDriver(): Promise<string> {
  const flags = ['-std=c++17', '-O2', '-Wall', '-Wextra', `-I${fromRoot('native/src')}`];
  return (compiled ??= run(process.env.CXX ?? 'c++', [
    ...flags,
    fromRoot('bench/driver.cc'),
    '-ldl',
    '-o',
    program,
  ]));
}

export async function measureDriver(
  where: 'host' | 'gpu',
  sizes: readonly number[],
): Promise<Figures> {
  await compileDriver();
  const output = await run(program, [where, ...new Set(sizes.map(String))]);
  return Object.fromEntries(
    [...output.matchAll(/^(\S+) (\S+)$/gm)].map(([, name, seconds]) => [
      `driver/${name}`,
      { seconds: Number(seconds) },
    ]),
  );
}
