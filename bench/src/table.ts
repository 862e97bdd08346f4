// Formats the runs as Markdown. A cell is the median of the runs, and their range.
import type { Figures } from './figures.js';
import { headlines, type Row } from './rows.js';

/** Returns the factor and the suffix with which to show values near this one. */
type Unit = (value: number) => readonly [number, string];

const time: Unit = (seconds) => (seconds < 1e-3 ? [1e6, ' µs'] : [1e3, ' ms']);

const quantities: Record<NonNullable<Row['quantity']>, { unit: Unit; note?: string }> = {
  seconds: { unit: time },
  firstSeconds: { unit: time, note: 'the very first' },
  callSeconds: { unit: time, note: 'the call itself' },
  modelKeeps: { unit: () => [100, '%'], note: 'the model keeps' },
  heapBytes: { unit: () => [1 / 1024, ' KiB'], note: 'memory' },
  cores: { unit: () => [100, '% of a core'] },
};

/** Of an even number of runs, this is the mean of the middle two. */
function median(values: readonly number[]): number {
  const sorted = [...values].sort((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

function format(values: readonly number[], unit: Unit): string {
  if (values.length === 0) return 'not measured';
  const [factor, suffix] = unit(median(values));
  const [middle, min, max] = [median(values), Math.min(...values), Math.max(...values)].map((n) =>
    (factor * n).toLocaleString(
      'en-US',
      factor * n < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 },
    ),
  );
  return `${middle}${suffix}${values.length > 1 ? ` (${min}–${max})` : ''}`;
}

/** A row's values in each run that measured them. A ratio is taken within one run. */
function valuesOf(
  { scenario, quantity = 'seconds', baseline, repeats }: Row,
  runs: readonly Figures[],
): Record<'own' | 'peer' | 'time' | 'speed', number[]> {
  const pairs = runs.map((figures) => {
    const figure = figures[scenario];
    const peer = figure && baseline && figures[baseline(figure)]?.[quantity];
    const factor = figure && repeats ? repeats(figure) : 1;
    return { own: figure?.[quantity] ?? NaN, peer: factor * (peer ?? NaN) };
  });
  const measured = (value: (pair: (typeof pairs)[number]) => number): number[] =>
    pairs.map(value).filter((n) => !Number.isNaN(n));
  return {
    own: measured(({ own }) => own),
    peer: measured(({ peer }) => peer),
    time: measured(({ own, peer }) => own / peer),
    speed: measured(({ own, peer }) => peer / own),
  };
}

function rowCells(row: Row, runs: readonly Figures[]): string[] {
  const { scenario, quantity = 'seconds', label, target } = row;
  const { unit, note } = quantities[quantity];
  const values = valuesOf(row, runs);
  const isFaster = median(values.speed) > 1;
  const [kind, limit] = target ?? [isFaster ? 'speed' : 'time', undefined];
  const isRatio = kind === 'time' || kind === 'speed';
  const ratio = isRatio ? kind : 'time';
  const ratioUnit: Unit = () => [1, ` × ${ratio}`];

  const cells = [
    `\`${scenario}\`${note ? `, ${note}` : ''}`,
    format(values.own, unit),
    label === undefined ? '' : `${label}: ${format(values.peer, unit)}`,
    values[ratio].length > 0 && unit === time ? format(values[ratio], ratioUnit) : '',
  ];
  if (limit === undefined) return [...cells, '', ''];
  const judged = isRatio ? values[kind] : values.own;
  const isFloor = kind === 'speed' || kind === 'min';
  const isMet = isFloor ? median(judged) >= limit : median(judged) <= limit;
  return [
    ...cells,
    `${isFloor ? '≥' : '≤'} ${format([limit], isRatio ? ratioUnit : unit)}`,
    judged.length === 0 ? '' : isMet ? 'yes' : '**no**',
  ];
}

/** Each headline beside the fastest peer that does the same job, and what the model keeps. */
function headlineRows(rows: readonly Row[], runs: readonly Figures[]): Row[] {
  const peerTime = (row: Row): number => Math.min(...valuesOf(row, runs).peer);
  return headlines.flatMap((scenario) => {
    const own = rows.filter((row) => row.scenario === scenario && !row.isBound);
    const times = own.filter(({ quantity }) => quantity === undefined);
    return [
      ...times.sort((a, b) => peerTime(a) - peerTime(b)).slice(0, 1),
      ...own.filter(({ quantity }) => quantity === 'modelKeeps'),
    ];
  });
}

function table(rows: readonly Row[], runs: readonly Figures[], columns: number): string {
  const heading = ['Scenario', 'memlane', 'Peer', 'Ratio', 'Target', 'Met'];
  return [heading, heading.map(() => '---'), ...rows.map((row) => rowCells(row, runs))]
    .map((cells) => `| ${cells.slice(0, columns).join(' | ')} |\n`)
    .join('');
}

/** A table of the headlines among `rows`, if there are any, and a table of all with their targets. */
export function tables(rows: readonly Row[], runs: readonly Figures[]): string {
  const first = headlineRows(rows, runs);
  return `${first.length > 0 ? `${table(first, runs, 4)}\n` : ''}${table(rows, runs, 6)}`;
}
