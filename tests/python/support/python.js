// The Python interpreter of the tests: $TEST_PYTHON, else python3.
import { execFile, execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import '../../support/driver.js';

export const inRepository = (path) => fileURLToPath(new URL(`../../../${path}`, import.meta.url));

const survey = `
import importlib.util, json, sys
names = ["numpy", "torch", "cupy", "jax", "safetensors", "transformers", "gevent", "eventlet"]
print(json.dumps([sys.executable, [name for name in names if importlib.util.find_spec(name)]]))`;

let found;

function interpreter() {
  const command = process.env.TEST_PYTHON || 'python3';
  const [path, modules] = (found ??= JSON.parse(execFileSync(command, ['-c', survey])));
  return { path, modules };
}

export const pythonPath = () => interpreter().path;

/** The variables with which a child, or its children, find the package. */
export const pythonEnv = (more) => ({
  ...process.env,
  PYTHON: pythonPath(),
  PYTHONPATH: [inRepository('packages/python/src'), inRepository('tests/python/support')]
    .concat(process.env.PYTHONPATH || [])
    .join(':'),
  // A sanitizer looks for the C++ library as it starts, and Python would load that only later.
  ...(process.env.TEST_SANITIZER && { LD_PRELOAD: `${process.env.LD_PRELOAD} libstdc++.so.6` }),
  ...more,
});

export const hasModules = (...names) => names.every((name) => interpreter().modules.includes(name));

/** Call it with a test's `this`. In CI a missing module is a failure. */
export function needsModules(test, ...names) {
  if (hasModules(...names)) return;
  const reason = `needs ${names.join(' and ')} in ${pythonPath()}`;
  if (process.env.CI) throw new Error(`This test ${reason}; set TEST_PYTHON`);
  test.test.title += ` (skipped: ${reason})`;
  test.skip();
}

/** Runs a program to completion and returns `{ stdout, stderr }`. A failure's message has both. */
export async function runProgram(program, args, env) {
  const options = { env: pythonEnv(env), timeout: 55_000, killSignal: 'SIGKILL' };
  try {
    return await promisify(execFile)(program, args, options);
  } catch (error) {
    error.message += `\nIt ended with ${error.signal ?? error.code}, and printed:\n${error.stdout}`;
    throw error;
  }
}

export const runPython = (args, env) => runProgram(pythonPath(), args, env);
