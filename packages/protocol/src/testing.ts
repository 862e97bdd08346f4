// What the repository's tests import from inside the bundle. It is not exported.
export { formatKey, parseKey } from './keys/key-text.js';
export { dtypeNames } from './tensors/dtypes.js';
