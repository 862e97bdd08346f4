import { addon } from './addon.js';
import type { Segments } from './segments.js';

/**
 * Reads from a file to host addresses. Each segment's source is a position in the file. It runs on
 * one of memlane's own threads, since Node's pool has only four, which the whole program shares.
 *
 * @returns Whether the file had all the bytes.
 */
export async function readSegments(fd: number, segments: Segments): Promise<boolean> {
  return (await addon.readSegmentsAsync(fd, segments.view())) === segments.byteLength;
}
