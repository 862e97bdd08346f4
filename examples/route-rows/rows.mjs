// The constants and test data that the router and the receivers share.
export const receiverCount = 3;
export const rowCount = 4096;
export const rowWords = 256;
export const rowBytes = 4 * rowWords;

/** Offsets in an inbox: two counters, and then the rows. */
export const inbox = { done: 0, rowsReceived: 8, rows: 256 };

/** Word 0 of a row is its id, and word 1 its receiver. The other words are derived from the id. */
function makeRow(id) {
  const row = Uint32Array.from({ length: rowWords }, (_, i) => Math.imul(id + 1, 0x9e3779b1 + i));
  row.set([id, (row[0] >>> 16) % receiverCount]);
  return row;
}

export const allRows = () => Array.from({ length: rowCount }, (_, id) => makeRow(id));
export const receiverOf = (row) => row[1];
