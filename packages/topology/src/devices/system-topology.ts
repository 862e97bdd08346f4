import { loadAddon } from '@memlane/native/internal';

import { Topology } from './topology.js';

let instance: Topology | undefined;

/**
 * This machine's topology, read from `/sys`.
 *
 * The addon assigns the ids, so a bus id has the same `id` in every thread of the process.
 * Each thread has its own `SysDevice` objects, names and user values, and its cache holds the
 * devices that it has looked up or discovered itself. The addon is loaded when the first device
 * needs an id. Nothing else in this package uses it.
 */
export function systemTopology(): Topology {
  instance ??= new Topology({ assignId: (busId) => loadAddon().internBusId(busId) });
  return instance;
}
