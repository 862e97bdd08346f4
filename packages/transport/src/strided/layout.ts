/** `count` repeats, `stride` bytes apart. */
export interface Axis {
  readonly count: number;
  readonly stride: number;
}

/** Where a tensor's bytes lie, in its row-major order, with the fewest axes that can say so. */
export class Layout {
  /** The length of each contiguous piece. */
  readonly pieceBytes: number;
  /** How the piece repeats, from the innermost axis. A contiguous tensor has none. */
  readonly axes: readonly Axis[];
  /** The bytes of all pieces. */
  readonly byteLength: number;
  /** From the first byte to the end of the last, gaps included. */
  readonly spanBytes: number;

  /** @param axes How `itemBytes` contiguous bytes repeat, from the outermost axis. */
  constructor(itemBytes: number, axes: readonly Axis[] = []) {
    const merged: Axis[] = [{ count: itemBytes, stride: 1 }];
    const isEmpty = itemBytes === 0 || axes.some(({ count }) => count === 0);
    for (const axis of isEmpty ? [] : axes.toReversed()) {
      const { count, stride } = merged[merged.length - 1];
      if (axis.count === 1) continue;
      if (axis.stride !== count * stride) merged.push(axis);
      else merged[merged.length - 1] = { count: count * axis.count, stride };
    }
    this.pieceBytes = isEmpty ? 0 : merged[0].count;
    this.axes = merged.slice(1);
    this.byteLength = this.axes.reduce((bytes, { count }) => bytes * count, this.pieceBytes);
    this.spanBytes = this.axes.reduce(
      (bytes, { count, stride }) => bytes + (count - 1) * stride,
      this.pieceBytes,
    );
  }
}
