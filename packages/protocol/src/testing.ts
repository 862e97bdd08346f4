// What the repository's tests import from inside the bundle. It is not exported.
export { Allocator } from './channels/allocator.js';
export { layout as ringLayout } from './channels/endpoint.js';
export { makeRecord, Ring } from './channels/ring.js';
export { formatKey, parseKey } from './keys/key-text.js';
export { decodeManifest, encodeManifest } from './tensor-sets/manifest.js';
export { dtypeNames } from './tensors/dtypes.js';
