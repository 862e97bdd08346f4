/** Formats 16 bytes as hexadecimal digits in groups of 8, 4, 4, 4 and 12. */
export const formatUuid = (uuid: Uint8Array): string =>
  Buffer.from(uuid)
    .toString('hex')
    .replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
