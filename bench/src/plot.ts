import { blockBytes, type Figure, type Figures } from './figures.js';
import { sweepBaseline } from './rows.js';

interface Line {
  readonly label: string;
  readonly colour: string;
  /** Pairs of block size in bytes and bandwidth in bytes per second. */
  readonly points: readonly (readonly [number, number])[];
}

const [width, height] = [720, 400];
const frame = { left: 80, right: 690, top: 44, bottom: 344 };

/** Both axes are logarithmic: 256 B to 16 MiB, and 10 MB/s to 10 TB/s. */
const x = (bytes: number): number =>
  frame.left + ((Math.log2(bytes) - 8) / 16) * (frame.right - frame.left);
const y = (rate: number): number =>
  frame.bottom - ((Math.log10(rate) - 7) / 6) * (frame.bottom - frame.top);

const text = (atX: number, atY: number, content: string, attributes: string): string =>
  `<text x="${atX.toFixed(1)}" y="${atY.toFixed(1)}" ${attributes}>${content}</text>`;

function axes(): string[] {
  const sizes = [
    '256 B',
    '1 KiB',
    '4 KiB',
    '16 KiB',
    '64 KiB',
    '256 KiB',
    '1 MiB',
    '4 MiB',
    '16 MiB',
  ];
  const rates = ['10 MB/s', '100 MB/s', '1 GB/s', '10 GB/s', '100 GB/s', '1 TB/s', '10 TB/s'];
  return [
    ...sizes.map((size, i) =>
      text(x(256 * 4 ** i), frame.bottom + 20, size, 'text-anchor="middle"'),
    ),
    ...rates.flatMap((rate, i) => [
      `<path d="M${frame.left} ${y(1e7 * 10 ** i).toFixed(1)}H${frame.right}" stroke="#ddd"/>`,
      text(frame.left - 10, y(1e7 * 10 ** i) + 4, rate, 'text-anchor="end"'),
    ]),
    text((frame.left + frame.right) / 2, height - 12, 'Block size', 'text-anchor="middle"'),
  ];
}

function draw({ label, colour, points }: Line): string[] {
  const placed = points.map(([bytes, rate]) => [x(bytes).toFixed(1), y(rate).toFixed(1)]);
  const [bytes, rate] = points[Math.min(2, points.length - 1)];
  return [
    `<polyline points="${placed.join(' ')}" fill="none" stroke="${colour}" stroke-width="2"/>`,
    ...placed.map(([atX, atY]) => `<circle cx="${atX}" cy="${atY}" r="3.5" fill="${colour}"/>`),
    text(x(bytes) + 8, y(rate) + 22, label, `fill="${colour}" font-weight="bold"`),
  ];
}

/** Bandwidth against block size, as SVG. */
function plot(title: string, lines: readonly Line[]): string {
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="13" fill="#333">`,
    `<rect width="${width}" height="${height}" fill="#fff"/>`,
    text(frame.left, 24, title, 'font-size="15" font-weight="bold"'),
    ...axes(),
    ...lines.filter(({ points }) => points.length > 0).flatMap(draw),
    '</svg>\n',
  ].join('\n');
}

/** Plots a run's `gpu/sweep` scenarios beside UCX. Returns `undefined` if it has none. */
export function plotSweep(gpu: string, figures: Figures): string | undefined {
  const sweep = Object.entries(figures).flatMap(([name, figure]) =>
    figure && name.startsWith('gpu/sweep/') ? [figure] : [],
  );
  if (sweep.length === 0) return undefined;
  const points = (secondsPerBlock: (figure: Figure) => number | undefined): Line['points'] =>
    sweep.flatMap((figure) => {
      const [bytes, seconds] = [blockBytes(figure), secondsPerBlock(figure)];
      return seconds === undefined ? [] : [[bytes, bytes / seconds] as const];
    });
  return plot(`Blocks put to another process on one ${gpu}`, [
    {
      label: 'memlane put, 64 MiB scattered',
      colour: '#0b6bcb',
      points: points(({ seconds = 0, blocks = 1 }) => seconds / blocks),
    },
    {
      label: 'UCX ucp_put_bw',
      colour: '#c2570c',
      points: points((figure) => figures[sweepBaseline(figure)]?.seconds),
    },
  ]);
}
