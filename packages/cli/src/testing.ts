// What the repository's tests and benchmarks import from inside the bundle. It is not exported.
export { listAllocations } from './ps/allocations.js';
export { parseMemfdName } from './ps/memfd-name.js';
export type { Measurement } from './perf/harness.js';
export { contiguousPlacement, PerfProcess } from './perf/perf-process.js';
export { runScenarios, type Report } from './perf/run.js';
export { scenarios } from './perf/scenarios.js';
export { copyToPeer } from './perf/scenarios/copies.js';
export { median, medianSeconds, sample } from './perf/timing.js';
export { shuffled } from './shuffled.js';
