const threeDigits = (value: number): string =>
  value.toLocaleString(
    'en-US',
    value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 },
  );

/** `4,096 blocks`, `1 block`. */
export function formatCount(count: number, noun: string): string {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}

export function formatTime(milliseconds: number): string {
  if (milliseconds < 1) return `${threeDigits(milliseconds * 1000)} µs`;
  if (milliseconds < 1000) return `${threeDigits(milliseconds)} ms`;
  return `${threeDigits(milliseconds / 1000)} s`;
}

/** `42 s`, `5 min`, `30 h`, `12 d`: the largest unit of which there are at least two. */
export function formatAge(seconds: number): string {
  const units = [
    ['d', 86400],
    ['h', 3600],
    ['min', 60],
  ] as const;
  const [unit, size] = units.find(([, size]) => seconds >= 2 * size) ?? ['s', 1];
  return `${Math.floor(seconds / size)} ${unit}`;
}

/** Formats a bandwidth in decimal units (MB/s or GB/s), as is conventional. */
export function formatRate(bytes: number, milliseconds: number): string {
  const megabytes = bytes / milliseconds / 1000;
  return megabytes < 1000
    ? `${threeDigits(megabytes)} MB/s`
    : `${threeDigits(megabytes / 1000)} GB/s`;
}

/** A bar of `width` characters, filled to a fraction from 0 to 1. */
export function bar(fraction: number, width: number): string {
  const filled = Math.round(Math.min(Math.max(fraction || 0, 0), 1) * width);
  return '█'.repeat(filled) + '░'.repeat(width - filled);
}
